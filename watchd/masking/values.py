"""What a value looks like: a placeholder, words, code, or something generated."""

import re
from functools import lru_cache
from itertools import pairwise

MASK = "[masked]"

#: A start and an end in a text.
Span = tuple[int, int]

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
# The pairs of letters that are common in code and its comments: a letter, and what may follow it.
_FOLLOWERS = """
    a:abcdgiklmnprstuvxy b:aceijlorsuy c:acefhiklmorstu d:abdeilorstu e:abcdefgilmnpqrstvwxy
    f:aefgilorsu g:aehilnrsu h:aeimort i:abcdefglmnoprstvxz j:s k:eis l:adefilostuy m:abeilmopsu
    n:acdefgiklnostuv o:abcdfgiklmnoprstuvw p:aeiloprstuwy q:u r:acdefgiklmnoprstuy
    s:acehilopstuwy t:acdefhilmoprstuy u:abcefilmnprst v:aei w:adehior x:ceipt y:pst z:e
""".split()
_COMMON_PAIRS = frozenset(entry[0] + second for entry in _FOLLOWERS for second in entry[2:])
_PLACEHOLDER = re.compile(
    r"""\$\{[^}]*\}*+ | \$\(.* | \{\{.* | <%.* | \#?\{[\w.\[\]'"()]*\}
      | <[\w .:/|-]+>? | \[[\w -]+\]?
      | \$(?:env:)?[A-Za-z_][\w.>-]* | %\w+% | %\(\w+\)s | @\w+@ | __\w+__
      | (?i:your|my)[_-][\w-]*(?i:key|token|secret|password|here)""",
    re.VERBOSE,
)
_BLANK = re.compile(r"[\w-]{0,12}?(?:[*•…]+|\.{3,}|[xX]{4,})|\$[0-9]|%[sr]|\W{0,3}")
_VARIABLE = re.compile(r"\$\{?[A-Z_]++[0-9]?(?:_[A-Z0-9]++)*+(?:\}|:[?-]\}?)?")
_CONSTANT = re.compile(
    r"true|false|yes|none|null|nil|undefined|required|optional|redacted|hidden|string|bytes|text"
    r"|bool(?:ean)?|number|empty|unset|enabled|disabled|include|same-origin|omit|inherit|read|write",
    re.IGNORECASE,
)
_PATH = re.compile(
    r"(?:~|\.{1,2}|[A-Z]:|\$\w+|\$\{\w+\})?(?:[/\\]+[\w.@-]+)+[/\\]?|https?://[^@\s]*"
)
_ROOTS = ("http", "~/", "./", "../", "/tmp/", "/etc/", "/var/", "/run/", "/home/", "/Users/")
_CODE = re.compile(
    r"""[-!&*(\[{:@]*(?:[A-Za-z_$][\w$]*|(?=["']))
        (?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*+ (?:!?[(\[<,)\]].*|["'].*|[?!:;]*)""",
    re.VERBOSE,
)
# Passwords as people choose them, unlike `argon2id`, `issue4675` or `h11.CLIENT`.
_CHOSEN = re.compile(
    r"[A-Z](?=.*[a-z])[A-Za-z@$._-]{3,18}[0-9]+[!?#*]*|[a-z]{4,}[0-9]{2,3}"
    r"|(?=.*[0-9])(?=.*[a-z])(?:[\w@$.-]+[!?#*]+|(?=.*[A-Z])\w+(?:[!@#$%^&*]\w+)+)"
)
_NO_PASSWORD = re.compile(
    r"//|\[masked|\.[a-z]{1,4}(?::[0-9]+|>)?\Z|\(\)|^--|^(?:0x)?[0-9a-fA-F:TZ.+-]+$|^[a-z]{2,12}[0-9]?_"
    r"|(?i:(?:pass|pwd|secret|token|key)\w*[:=]|sha-?[0-9]{3}|base64|aes-?[0-9]{3}|pbkdf|utf-?[0-9]"
    r"|oauth|pkcs|python|(?:int|float|time)[0-9]|25519|rfc-?[0-9])"
)
# Once every character of a word is a "w", the search is for a literal, which is far quicker.
_WORDS_AS_W = re.sub(rb"[\w.+/=~:!|%-]", b"w", bytes(range(256)))
_LONG_WORD = re.compile(b"w" * 16 + b"w*")
_UNLIKE_A_NAME = re.compile(r"[0-9]|[A-Z][a-z]?[A-Z]|[a-z]{30}")


class ScanBudget:
    """How many more characters a rule may examine. Only a text of overlapping cues uses them up.

    The rest of such a text is masked unread, so that it is neither slow nor a way around the rules.
    """

    def __init__(self, text: str) -> None:
        self._left = 2 * len(text) + 5000

    def spend(self, characters: int) -> bool:
        """Returns whether the budget covered them."""
        self._left -= characters
        return self._left >= 0


def find_long_words(text: str) -> list[Span]:
    """The runs of 16 or more characters that could hold a key. Most names are left out."""
    words = _LONG_WORD.finditer(text.encode("ascii", "replace").translate(_WORDS_AS_W))
    return [word.span() for word in words if _UNLIKE_A_NAME.search(text, *word.span())]


def is_words(value: str, margin: int = 0) -> bool:
    """Whether it is mostly made of words, as names are. A ``margin`` makes that more likely."""
    return sum(map(_score_run, _RUN.findall(value))) + margin >= 0


@lru_cache(4096)
def _score_run(run: str) -> int:
    """A common pair of letters speaks for words. A rare pair, and each new run, speaks against."""
    pairs = [] if run.isdigit() else map("".join, pairwise(run.lower()))
    return sum(1 if pair in _COMMON_PAIRS else -2 for pair in pairs) - 1


def is_generated(value: str, shortest: int) -> bool:
    """Whether it could have been drawn at random."""
    return len(value) >= shortest and not is_words(value) and any(map(str.isalnum, value))


def is_random(value: str) -> bool:
    """Whether it can hardly be anything but drawn at random. A UUID is taken for an id."""
    if UUID.search(value) or not is_generated(value, 16):
        return False
    longest = max(re.split("[-_./]", value), key=len)
    runs = len(_RUN.findall(value))
    return len(longest) >= 8 and runs >= 5 and runs * 5 >= min(len(value), 40)


@lru_cache(4096)
def is_password(value: str) -> bool:
    """Whether it looks like a password, whether a person chose it or a program."""
    if len(value) < 6 or " " in value or _NO_PASSWORD.search(value) or is_placeholder(value):
        return False
    if _CHOSEN.fullmatch(value):
        return True
    is_mixed = len(value) >= 8 and value.lower() != value != value.upper()
    return (is_mixed and not is_words(value, margin=3)) or is_random(value)


def is_placeholder(value: str) -> bool:
    """Whether it only says where the secret is, or that there is none."""
    if _BLANK.fullmatch(value) or _CONSTANT.fullmatch(value) or _VARIABLE.fullmatch(value):
        return True
    if value.startswith(MASK[:-1]) and len(value) <= len(MASK):
        return True
    if _PLACEHOLDER.fullmatch(value):
        return len(value) < 6 or is_words(value)
    return bool(_PATH.fullmatch(value)) and (is_words(value) or value.startswith(_ROOTS))


def is_code(value: str) -> bool:
    """Whether it could be a name or the start of an expression."""
    if not _CODE.fullmatch(value):
        return False
    is_short_and_lower = len(value) < 16 and re.fullmatch(r"[a-z_.,()\[\]]+", value)
    return bool(is_short_and_lower) or is_words(value, margin=0 if value.isalnum() else 3)
