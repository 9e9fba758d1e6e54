"""Masking secrets in text that is shown. What is stored stays as it was written."""

import re
from collections.abc import Iterable, Iterator

from watchd.index.words import Span

MASK = "[masked]"
_KEY_REACH = 16 << 10
_LINE_REACH = 8 << 10
_PIECE = 256 << 10

# Every token is a long word. As a run of one byte, that is far quicker to find than any pattern.
_WORDS_AS_W = re.sub(rb"[\w.-]", b"w", bytes(range(256)))
_LONG_WORD = re.compile(b"w" * 15 + b"w*")
_TOKENS = re.compile(
    r"""(?<![A-Za-z0-9])(?:
        sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,} | [sr]k_(?:live|test)_\w{16,} | whsec_\w{20,}
      | gh[pousr]_\w{20,} | github_pat_\w{20,} | gl(?:pat|dt|rt|ptt)-[\w.-]{16,}
      | xox[a-z]-[\w-]{10,} | xapp-[\w-]{10,} | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])
      | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
      | (?:npm|hf|gsk|r8|sbp|shpat|shpss|lin_api|dop_v1|ntn)_[A-Za-z0-9]{28,}
      | (?:xai|pplx)-[A-Za-z0-9]{32,} | pypi-[\w-]{40,} | dckr_pat_[\w-]{20,} | hvs\.[\w-]{20,}
      | SG\.[\w-]{16,}\.[\w-]{16,} | AGE-SECRET-KEY-1[A-Z0-9]{20,} | tskey-[\w-]{20,}
      | eyJ[\w-]{8,8192}+\.[\w-]{8,}\.[\w-]*
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----\s*+"
    # With no end, it is as much as looks like a key.
    r"(?:((?:(?!-----).){1,16384}?)\s*-----END|((?:\\n|\s*+(?:[0-9]+[\t→])?[\w+/=]{16,})+))",
    re.DOTALL,
)
_KINDS_OF_KEY = "api access private secret signing encryption account master license auth".split()
# Every branch starts with a letter, which lets `re` skip ahead.
_LABEL = re.compile(
    "pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|authorization|cookie|"
    + "|".join(f"{kind}[_ -]?key" for kind in _KINDS_OF_KEY)
)
_AFTER_LABEL = re.compile(
    r"""(?:[_-]?(?:key|base|value|prod|production|dev|test|[0-9]+))*\\?["'`*\]]{0,2}
        (?P<sign>[ \t]*(?::\s*(?:str|string)\s*=|:=|=>|[:=](?!=))\**[ \t]*
         | [ \t]+is:?[ \t]+ | [ \t]+)
        (?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote)).){1,4096})\\?(?P=quote)
         | ["'`]?(?:(?:bearer|basic|token)[ ]+)?(?P<bare>[^\s"'`]+))""",
    re.VERBOSE | re.IGNORECASE,
)
# A cue that is quick to look for, and the pattern whose last group is the secret.
_IN_CONTEXT = [
    (cue, re.compile(pattern, re.IGNORECASE))
    for cue, pattern in (
        ("://", r"://[^\s/:@]{0,256}:([^\s/]{1,512})@"),
        ("://", r"://([A-Za-z0-9_-]{24,512})@"),
        (
            "hooks",
            r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})",
        ),
        ("=", r"[?&](?:key|sig|signature|x-amz-signature|auth)=([\w%+/=.-]{16,})"),
        ("bearer", r"\bbearer +((?=[\w.~+/-]{0,200}[0-9])[\w.~+/=-]{12,})"),
        ("curl", r"""\s(?:-u|--user|--proxy-user)[ =]*["']?[^\s:"']{0,256}:([^\s"']+)"""),
        ("mysql", r"""\bmysql\w*\b[^\n|;&]{0,300}? (?-i:-p)["']?([^\s"']+)"""),
        ("sshpass", r"""\bsshpass +-p *["']?([^\s"']+)"""),
        (
            " login",
            r"""\b(?:docker|podman|az|acr|registry) login\b[^\n|;&]{0,300}? -p +["']?([^\s"']+)""",
        ),
        ("cookie:", r"""\bcookie: *([\w.-]{1,256}=[^\n"'\\]+)"""),
        ("machine", r"\bmachine\s+\S+\s+login\s+\S+\s+password\s+(\S+)"),
        ("</", r"<[\w-]{0,40}?(?:password|secret|token|api[_-]?key)>([^<\s]{4,})</"),
        (
            "password: ",  # A plain word alone on its line, as in YAML, unless it names a type.
            r"(?m)^[ \t-]*+[\w.-]{0,40}password: +"
            r"(?!(?:string|bytes|text|true|false|none|null|required|optional|\w*pass\w*)\r?$)"
            r"((?-i:[a-z]{4,}))\r?$",
        ),
        ("redis-cli", r"""\bredis-cli\b[^\n|;]{0,300}? -a +["']?([^\s"']+)"""),
    )
]
_STAND_IN = re.compile(
    r"\$[{(]|\$[A-Za-z_]+$|\$[A-Z_][A-Z0-9_]*$|[<{%]|[*.x]+$|\[masked\]|[/~.]\S*/"
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[<].*|[A-Za-z_]\w*(?:(?:\.|::|->)[A-Za-z_]\w*)+|[(\[&!].*[)\]]"
)
_NAME = re.compile(r"[A-Za-z_-]+|[0-9.]{1,7}|[iuf](?:8|16|32|64)")
_CONSTANT = re.compile("(?i)true|false|none|null|nil|undefined|required|optional")


def mask(text: str, start: int = 0, end: int | None = None) -> str:
    """A stretch of ``text``. A secret that lies partly outside it is masked too."""
    end = len(text) if end is None else end
    pieces = []
    for first, last in _merged(_secrets_between(text, start, end)):
        pieces += [text[start : max(start, first)], MASK]
        start = min(end, last)
    return "".join([*pieces, text[start:end]])


def _secrets_between(text: str, start: int, end: int) -> Iterator[Span]:
    """A piece at a time, because no other thread runs during a search. The pieces overlap."""
    for at in range(start, max(end, start + 1), _PIECE):
        yield from _secrets_near(text, at, min(end, at + _PIECE + _KEY_REACH))


def _secrets_near(text: str, start: int, end: int) -> list[Span]:
    """Those that overlap the stretch."""
    first = max(text.rfind("\n", max(0, start - _LINE_REACH), start) + 1, start - _LINE_REACH)
    last = text.find("\n", end, end + _LINE_REACH)
    last = end + _LINE_REACH if last < 0 else last
    spans = [(first + a, first + b) for a, b in _secrets_in(text[first:last])]
    if text.find("PRIVATE KEY", floor := max(0, start - _KEY_REACH), last) >= 0:
        keys = _PRIVATE_KEY.finditer(text, floor, end + _KEY_REACH)
        spans += [found.span(found.lastindex or 0) for found in keys]
    return [span for span in spans if span[0] < end and span[1] > start]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span[0] <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], span[1])
        else:
            merged.append(span)
    return merged


def _secrets_in(text: str) -> Iterator[Span]:
    plain = text.encode("ascii", "replace")  # Keeps the length.
    for word in _LONG_WORD.finditer(plain.translate(_WORDS_AS_W)):
        yield from (found.span() for found in _TOKENS.finditer(text, *word.span()))
    lower = plain.lower().decode()
    for cue, pattern in _IN_CONTEXT:
        if cue in lower:
            yield from (x.span(1) for x in pattern.finditer(text) if not _STAND_IN.match(x[1]))
    for label in _LABEL.finditer(lower):
        if (found := _AFTER_LABEL.match(text, label.end())) and (span := _value_of(label, found)):
            yield span


def _value_of(label: re.Match[str], found: re.Match[str]) -> Span | None:
    """The value that follows a label, unless it is code, prose or a stand-in."""
    text, sign, group = found.string, found["sign"], "quoted" if found["quote"] else "bare"
    start, value = found.start(group), found[group]
    before = re.split(r"[^\w-]", text[max(0, label.start() - 60) : label.start()])[-1]
    name = before + text[label.start() : label.end()]
    if label[0] in ("pass", "pwd") and not (before.endswith(("_", "-")) and sign.strip()):
        return None
    if group == "bare":
        value = re.split("&(?=[a-z_]+=)", value)[0].rstrip(",;.)}\\")
    if _STAND_IN.match(value) or _CONSTANT.fullmatch(value) or len(value) < 4:
        return None
    is_password = "pass" in label[0]
    if sign.strip() in ("", "is", "is:") and not name.startswith("--"):
        has_both = re.search("[0-9]", value) and re.search("[A-Za-z]", value)
        is_secret = bool(sign.strip() and has_both and len(value) >= (6 if is_password else 12))
    elif group == "quoted":
        is_secret = is_password or not (
            (_NAME.fullmatch(value) and len(value) < 24) or _is_prose(value)
        )
    elif _CODE.fullmatch(value) and not _is_random(value):
        is_secret = False
    else:
        is_setting = name.startswith("--") or (name.isupper() and sign == "=")
        is_secret = is_setting or not _NAME.fullmatch(value) or _is_random(value)
        is_secret = is_secret and (is_password or not value.isdigit() or len(value) > 9)
    return (start, start + len(value)) if is_secret else None


def _is_prose(value: str) -> bool:
    return " " in value and not value.lower().startswith(("bearer ", "basic ", "token "))


def _is_random(value: str) -> bool:
    """Names change case once a word, and keys all the time."""
    changes = len(re.findall("[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z]", value))
    return len(value) >= 16 and changes * 5 >= len(value) and "(" not in value
