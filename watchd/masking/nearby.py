"""Secrets that look random, or like a password, and have a word such as "token" nearby.

Any syntax may lie between the word and the value, so the value itself must leave little doubt.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from watchd.masking.values import UUID, Span, is_password, is_random

# How far before and after a value a cue still counts.
_CHARACTERS_BEFORE, _LINES_BEFORE, _CHARACTERS_AFTER = 120, 3, 40

_SECRET_CUE = (
    r"pass(?:w|phrase|code)|secret|cred(?:ential|s\b)|jwt|bearer|sessionid|login[ =]"
    r"|a(?:pi|ccess).?key|token(?!iz|s\"?: ?[0-9]|_count)"
)
_KEY_CUE = re.compile(
    rf"{_SECRET_CUE}|login|auth(?!or(?!iz))|salt|pepper|hmac|crypt(?!o)|cookie|\bpat\b|sig(?:nature)?="
    r"|key(?<!public.key)(?<!cache.key)(?<!host.key)(?!word|board|error|id|.id\b)"
    r"|s(?:ess)?id=|sess=|appid|akia|[?&]code="
)
# A cue names a value if only signs and words such as "value" lie between them.
_DIRECTLY = r"[\w-]*+(?:[\W0-9]++(?:value|default|string|body|is|to|now|instead))*+[\W0-9]*+\Z"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_CUE}){_DIRECTLY}")
_KEY_NAME = re.compile(rf"(?:{_KEY_CUE.pattern})(?:{_DIRECTLY}|[^\n\"]{{0,40}}[:=>']\W*\Z)")
_ID_NAME = re.compile(
    r"(?:commit|blob|tree|parent|sha-?[0-9]*|md5|h1|hash|digest|sum|integrity|fingerprint|etag"
    r"|rev(?:ision)?|ref|nonce|(?<![a-z])u?u?id|(?-i:Id|(?<!APP)(?<!SESS)(?<!SESSION)ID)"
    r"|session|request|trace|version|cursor|index|accessor|pub(?:lic|lishable)?.?key"
    r"|(?:page|next).?token|ssh-\w+|base64,|tag|head)(?:s?[^\w,]{0,6}| is \W?)\Z",
    re.IGNORECASE,
)
# A random value keeps changing between digits and letters, or between cases.
_ALTERNATION = re.compile(r"[0-9](?:[A-Za-z]{1,9}[0-9]|[a-z][A-Z])|[a-z][A-Z]{2}|[A-Z][a-z][A-Z]")
_WORD = re.compile(r"(?:\\[nrt])?+([\w+/][\w+/.~%-]{15,}(?<!\.)={0,2})", re.ASCII)
# A file, a path, a name with a hash at its end, or one of ccwatch's cursors.
_NO_KEY = re.compile(
    r".*\.[a-z]{1,5}|.*\.\..*|(?=.*/)(?:.*[._-].*|[^A-Z]*)|(?:[A-Z]?[a-z]{2,}[-_.]+)+[0-9a-z-]+"
    r"|cw[0-9]_.*|0x.*"
)
# Most of these are ids, so a cue must name them: `toolu_…`, a commit's hash, a UUID.
_LIKE_AN_ID = re.compile(rf"[a-z]{{2,12}}_[\w-]+|[0-9a-f]{{40}}|{UUID.pattern}")
_CHECKSUM_LINE = re.compile(r"(?:[0-9a-f]{32}){1,4} [ *]\S")
_VARIABLE = re.compile(r"(?<![\w+/])([A-Z][A-Z0-9_]{1,60})=[\"']?\Z")
_PUBLIC_VARIABLE = re.compile(r"ID|SHA|HASH|COMMIT|SUM|REV|VERSION|PUB|NAME|SESSION|ADDR|BUILD")
_CREDENTIAL_POSITION = re.compile(r"""(?:\w(?:\(| = )b?["']| -[A-Za-z] ["']?|\A\s*)\Z""")

_PASSWORD_CUE = re.compile(
    r"pass(?:w|phrase|code|(?<=[_.-]pass)|[:=])|pw(?<![a-z]pw)d?\b|secret|cred(?:ential|s\b)"
    r"|log ?in|sign in|auth(?!or)|api key|admin |connect(?:ion)?\(|crypt\("
)
_PASSWORD_CUE_IN_OTHER_SCRIPTS = re.compile(
    r"密码|密碼|口令|密钥|令牌|パスワード|비밀번호|[Пп]ароль|[Cc]ontraseña|ot de passe"
)
# What lies between spaces or quotes, after a name that may lead it: `user:`, `--name=`, `<tag>`.
_IN_PASSWORD = r"[!#-&(-\[\]-_a-~]"
_PASSWORD_CANDIDATE = re.compile(
    rf"(?<!{_IN_PASSWORD})(?<!\\)(?![a-z_.]++(?!{_IN_PASSWORD}))"
    r"(?:\*\*|:|[A-Z_]{4,40}=|(?:--?|<)?[a-z][a-z_.-]{1,30}[:=>])*+"
    rf"({_IN_PASSWORD}{{6,70}}?)(?:\*\*|</\w+>)?[.,;)]{{0,2}}(?!{_IN_PASSWORD})"
)
_LINE_END = re.compile(r"""["'`,; \r]{0,4}(?:\n|\Z)""")


def find_keys(text: str, lower: str, words: Iterable[Span]) -> Iterator[Span]:
    """Random values among the text's long words, where their surroundings suggest a secret."""
    for start, end in words:
        if not _ALTERNATION.search(text, start, end):
            continue
        for found in _WORD.finditer(text, start - text.endswith("\\", 0, start), end + 1):
            if _is_key(text, lower, *found.span(1)):
                yield found.span(1)


def _is_key(text: str, lower: str, start: int, end: int) -> bool:
    value, before = text[start : min(end, start + 400)], text[max(0, start - 64) : start]
    lines = lower[max(0, start - _CHARACTERS_BEFORE) : start].rsplit("\n", _LINES_BEFORE + 1)
    context = "\n".join(lines[-_LINES_BEFORE - 1 :])
    if _LIKE_AN_ID.fullmatch(value):
        name = _SECRET_NAME if UUID.match(value) else _KEY_NAME
        is_named = (lines[-1].strip() or ":\n" in context) and name.search(context)
        is_drawn = is_named and (UUID.match(value) or is_random(value))
        return bool(is_drawn) and not _is_id(text, start)
    if text.startswith(("(", "@"), end) or _is_id(text, start):
        return False
    after = lower[end : end + _CHARACTERS_AFTER].partition("\n")[0]
    is_suggested = (
        _KEY_CUE.search(context)
        or _KEY_CUE.search(after)
        or _is_in_credential_position(value, before, text[end : end + 2])
    )
    return bool(is_suggested and not _NO_KEY.fullmatch(value) and is_random(value))


def _is_id(text: str, at: int) -> bool:
    """Whether the word before it, or the layout of its line, says that it is an id or a hash."""
    return bool(_CHECKSUM_LINE.match(text, at) or _ID_NAME.search(text, max(0, at - 24), at))


def _is_in_credential_position(value: str, before: str, after: str) -> bool:
    """Whether it is a variable's value, an argument, a constant, or all that a message says."""
    if variable := _VARIABLE.search(before):
        return len(value) >= 20 and not _PUBLIC_VARIABLE.search(variable[1])
    # With no name to go by, a value in one case is more likely a hash.
    if not 24 <= len(value) <= 100 or value.islower() or value.isupper():
        return False
    return bool(_CREDENTIAL_POSITION.search(before) and (before.strip() or not after.strip()))


def find_passwords(text: str, lower: str) -> Iterator[Span]:
    """What looks like a password, on the line of a word such as "login" or just below it."""
    cues: Iterable[re.Match[str]] = _PASSWORD_CUE.finditer(lower)
    if not text.isascii():
        others = _PASSWORD_CUE_IN_OTHER_SCRIPTS.finditer(text)
        cues = sorted(chain(cues, others), key=re.Match.start)
    at = 0
    for cue in cues:
        if cue.end() + _CHARACTERS_AFTER < at:
            continue  # The cue before it has covered what follows.
        floor = max(at, cue.start() - _CHARACTERS_AFTER)
        start = max(floor, text.rfind("\n", floor, cue.start()))
        lines = text[cue.end() : cue.end() + _CHARACTERS_BEFORE].split("\n")[:_LINES_BEFORE]
        at, end = cue.end() + len(lines[0]), cue.end() + len("\n".join(lines))
        for found in _PASSWORD_CANDIDATE.finditer(text, start, end + 80):
            # On a later line, only the last word counts.
            is_near = found.start() < (end if _LINE_END.match(text, found.end()) else at)
            if is_near and is_password(found[1]) and not _is_id(text, found.start(1)):
                yield found.span(1)
