"""Kingfisher's catalogue of token formats. Run as a module, it rewrites the list of prefixes."""

import re
import string
from functools import cache
from re import _parser as parser

from kingfisher_sdk import Rules

from watchd.masking.tokens import PREFIXES_FILE

HEADING = (
    "# How tokens begin, and the fewest characters that follow. `make prefixes` reads these off\n"
    "# the rules of Kingfisher (https://github.com/mongodb/kingfisher). Do not edit.\n"
)
CLASSES = {"[:alnum:]": "A-Za-z0-9", "[:alpha:]": "A-Za-z", "[:xdigit:]": "0-9a-fA-F", r"\z": r"\Z"}
CATEGORIES = {
    parser.CATEGORY_DIGIT: string.digits,
    parser.CATEGORY_WORD: string.ascii_letters + string.digits + "_",
}
SHORTEST_BODY = 14
# Words that a rule looks for before its secret, and JWTs, which have rules of their own.
NO_PREFIX = re.compile(r"curl|hooks|pat|[a-z]+:|eyJ.?|eyJhbG.*|ZXlK.*")


@cache
def rules():
    return Rules(confidence="low", cache=False)


def formats():
    """Each rule for a secret, as a tree. Those that Python cannot parse are left out."""
    for rule in rules().metadata():
        pattern = rules().detail(rule["id"])["pattern"]
        for theirs, ours in CLASSES.items():
            pattern = pattern.replace(theirs, ours)
        if "(?i)" in pattern:
            pattern = "(?i)" + pattern.replace("(?i)", "")
        try:
            if rule["visible"]:
                yield rule["id"], parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
        except re.error:
            continue


def beginnings(nodes, so_far=""):
    """Each way in which the text can begin, with the fewest characters that follow."""
    if not nodes:
        yield so_far, 0
        return
    (kind, value), *rest = nodes
    if kind is parser.LITERAL:
        yield from beginnings(rest, so_far + chr(value))
    elif kind is parser.AT:
        yield from beginnings(rest, so_far)
    elif kind is parser.SUBPATTERN:
        yield from beginnings([*value[3], *rest], so_far)
    elif kind is parser.BRANCH:
        for branch in value[1]:
            yield from beginnings([*branch, *rest], so_far)
    elif kind is parser.IN and len(value) < 7 and all(k is parser.LITERAL for k, _ in value):
        for choice in value:
            yield from beginnings([choice, *rest], so_far)
    elif kind is parser.MAX_REPEAT and value[:2] == (0, 1):
        yield from beginnings(rest, so_far)
        yield from beginnings([*value[2], *rest], so_far)
    else:
        yield so_far, parser.SubPattern(parser.State(), nodes).getwidth()[0]


def prefixes():
    fewest = {}
    for _, tree in formats():
        groups = [at for at, (kind, it) in enumerate(tree) if kind is parser.SUBPATTERN and it[0]]
        secret, context = (tree[groups[0] :][:1], tree[: groups[0]]) if groups else (tree, None)
        if groups and all(kind in (parser.AT, parser.LITERAL) for kind, _ in context):
            secret, context = tree[: groups[0] + 1], None
        if not groups or (context is None and secret.getwidth()[0] < SHORTEST_BODY):
            secret = tree
        # What counts only beside its vendor's name needs a longer prefix to count alone.
        shortest = 5 if context and context.getwidth()[0] > 1 else 3
        for prefix, count in beginnings(list(secret)):
            is_usable = re.fullmatch(r"[A-Za-z0-9][\w.+:~-]*", prefix) and len(prefix) >= shortest
            is_long = count >= (SHORTEST_BODY if len(prefix) < 8 else 8)
            if is_usable and is_long and not NO_PREFIX.fullmatch(prefix):
                fewest[prefix] = min(count, fewest.get(prefix, count))
    return HEADING + "".join(f"{prefix} {count}\n" for prefix, count in sorted(fewest.items()))


def example(nodes, rng):
    """A random text that the tree matches."""
    text = ""
    for kind, value in nodes:
        if kind is parser.LITERAL:
            text += chr(value)
        elif kind is parser.RANGE:
            text += "".join(map(chr, range(value[0], value[1] + 1)))
        elif kind is parser.CATEGORY:
            text += CATEGORIES.get(value, " ")
        elif kind is parser.IN:
            text += " " if value[0][0] is parser.NEGATE else rng.choice(example(value, rng))
        elif kind is parser.SUBPATTERN:
            text += example(value[3], rng)
        elif kind is parser.BRANCH:
            text += example(rng.choice(value[1]), rng)
        elif kind in (parser.MAX_REPEAT, parser.MIN_REPEAT):
            count = rng.randint(value[0], min(value[1], value[0] + 8))
            text += "".join(example(value[2], rng) for _ in range(count))
        elif kind in (parser.ANY, parser.NOT_LITERAL):
            text += " "
    return text


def bare_tokens(rng, count):
    """Examples of each format that is one word, and needs no name or address around it."""
    for _, tree in formats():
        groups = [at for at, (kind, it) in enumerate(tree) if kind is parser.SUBPATTERN and it[0]]
        if groups and tree[: groups[0]].getwidth()[0] > 1:
            continue
        secret = tree[groups[0] : groups[0] + 1] if groups else tree
        examples = (example(secret, rng) for _ in range(count))
        yield from (each for each in examples if not re.search(r"[\s\\;]|://", each))


if __name__ == "__main__":
    PREFIXES_FILE.write_text(prefixes())
