"""What a value looks like: a stand-in, words, code, or something generated."""

import re

MASK = "[masked]"

Span = tuple[int, int]

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_WORD = re.compile(r"(?=.*[aeiouy])(?!.*[^aeiouy]{5})(?!.*q[^ul])[a-z]{3,}", re.IGNORECASE)
_SHORT_WORDS = frozenset(
    "a an as at by db do id if in io is it js me my no of ok on or os to ui up "
    "cfg cmd ctx html http https jwt npm pwd src ssh ssl str tls tmp txt xml".split()
)
_STAND_IN = re.compile(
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


class Effort:
    """How much more may be judged. Only a text that is made of overlapping cues uses it all up.

    The rest of such a text is masked unread, so that it is neither slow nor a way around the rules.
    """

    def __init__(self, text: str) -> None:
        self._left = 2 * len(text) + 5000

    def suffices_for(self, characters: int) -> bool:
        self._left -= characters
        return self._left >= 0


def is_words(value: str) -> bool:
    """Whether it is mostly made of what could be words, as names are."""
    runs = _RUN.findall(value)
    in_words = sum(len(run) for run in runs if run.lower() in _SHORT_WORDS or _WORD.fullmatch(run))
    letters = sum(map(len, runs))
    return in_words * 4 >= letters * 3 and len(runs) * 3 <= letters + 1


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


def is_stand_in(value: str) -> bool:
    """Whether it only says where the secret is, or that there is none."""
    if _BLANK.fullmatch(value) or _CONSTANT.fullmatch(value) or _VARIABLE.fullmatch(value):
        return True
    if value.startswith(MASK[:-1]) and len(value) <= len(MASK):
        return True
    if _STAND_IN.fullmatch(value):
        return len(value) < 6 or is_words(value)
    return bool(_PATH.fullmatch(value)) and (is_words(value) or value.startswith(_ROOTS))


def is_code(value: str) -> bool:
    """Whether it could be a name or the start of an expression."""
    if not _CODE.fullmatch(value):
        return False
    return is_words(value) or (len(value) < 16 and bool(re.fullmatch(r"[a-z_.,()\[\]]+", value)))
