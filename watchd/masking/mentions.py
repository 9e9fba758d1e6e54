"""Secrets that are known only because the words near them speak of one.

Any wording or layout will do, so the value itself must leave little doubt.
"""

import re
from collections.abc import Iterator

from watchd.masking.values import Span, is_code, is_random, is_stand_in, is_words

_BEFORE, _AFTER, _LONGEST = 40, 100, 400
_LINES_AFTER = 3
_CUE = re.compile(
    r"pass(?:w|phrase|code)|secret|token(?!iz|s\"?: ?[0-9]|_count)"
    r"|cred(?:ential|s\b)|jwt|sessionid|bearer"
    r"|key(?<!public.key)(?<!cache.key)(?<!host.key)(?!word|board|error|id|.id\b)|salt|pepper"
)
_PASSWORD_CUE = re.compile(
    r"pass(?:words?|phrase|code)|cred(?:ential)?s|log ?in (?:with|as)|login:|secrets:"
    r"|auth_users:|auth(?<=> auth)"
)
_IN_OTHER_SCRIPTS = re.compile(
    r"(?:密码|密碼|口令|密钥|令牌|パスワード|비밀번호|[Пп]ароль|[Cc]ontraseña|ot de passe)"
    r"[ 是为は]{0,2}[:：=]? *[`\"']?([!#-&(-_a-~]{6,200})"
)
_CALL = re.compile(
    r"(?:connect(?:ion)?|credentials?|login|authenticate|crypt)\((?=[^\n]{0,99}[\"'])"
)
_STRING = re.compile(r"""(["'])([^\n]*?)\1""")
_VARIABLE = re.compile(r"=(?<=[A-Z0-9]{2}=)[\"']?([\w+/-]{20,400}+={0,2})(?![\w.(@:])", re.ASCII)
_NAME = re.compile(r"(?<![\w+/])[A-Z][A-Z0-9_]{1,60}\Z")
_OPEN_VARIABLE = re.compile(
    r"ID|SHA|HASH|COMMIT|DIGEST|SUM|REV|REF|VERSION|PUB|FINGERPRINT|TAG|NAME|HEAD|SESSION|ADDR|BUILD"
)
# A bare "key" is too common, unless it is "the key" or the like.
_QUALIFIED_KEY = re.compile(
    r"(?:api|access|private|licen[cs]e|signing|encryption|master|auth|app|service|subscription"
    r"|recovery|unseal|deploy|admin|\b(?:the|my|your|this|new|our))[ _-]?key\Z"
)
_WORD = re.compile(r"(?<![\w+/.\\@$%~-])[\w+/][\w+/.~-]{15,}+={0,2}(?![\w(@])", re.ASCII)
_OF_SOMETHING_ELSE = re.compile(
    r"(?:commit|sha[0-9]*|md5|hash|digest|checksum|integrity|fingerprint|rev(?:ision)?|etag|nonce"
    r"|(?<![a-z])u?u?id|(?-i:Id)|session|request|trace|version|cursor|index|accessor|public.?key)"
    r"s?\W{0,6}\Z",
    re.IGNORECASE,
)
# An id that says what it is of, a name with a hash at its end, or a file.
_NO_SECRET = re.compile(r"[a-z]{2,12}_\w+|(?:[a-z]{2,}[-_/.]+)+[0-9a-z-]+|.*\.[a-z]{1,5}|.*\.\..*")
# As people choose them, and unlike `argon2id` or `test_login2`.
_CHOSEN = re.compile(r"[A-Za-z@$._-]{4,}(?:[0-9]{2,}|[0-9][!?#*])\S{0,4}")
_ALGORITHM = re.compile(
    r"(?i)sha-?[0-9]{3}|base64|aes-?[0-9]{3}|pbkdf|utf-?[0-9]|oauth|pkcs|python|int[0-9]"
)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SET_OFF = re.compile(
    r"""(?<= )(?:`(\S{6,64})`|"(\S{6,64})"|'(\S{6,64})'|\*\*(\S{6,64})\*\*)(?=[\s.,;)]|\Z)"""
    r"|(?:(?<=\w: )|(?<=\w / )|(?<= is )|(?<= to ))(\S{6,64}?)(?=[.,]?(?:\s|\Z))"
    r"|(?<=\s)(?:[a-z]{2,20}:)?(?P<plain>[^\s`\"'(\[{<]\S{7,63}?)(?=[.,]?(?:\s|\Z))"
)


def mentioned_values(text: str, lower: str) -> Iterator[Span]:
    yield from _keys(text, lower)
    yield from _passwords(text, lower)
    yield from _arguments(text, lower)
    yield from _variables(text)
    if not text.isascii():
        found = _IN_OTHER_SCRIPTS.finditer(text)
        yield from (each.span(1) for each in found if _is_password(each[1]))


def _keys(text: str, lower: str) -> Iterator[Span]:
    at = 0
    for cue in _CUE.finditer(lower):
        start = cue.start()
        if cue[0] == "key" and not _QUALIFIED_KEY.search(lower, max(0, start - 14), cue.end()):
            continue
        floor = max(at, start - _BEFORE - _LONGEST)
        at, end = max(floor, text.rfind("\n", floor, start)), _reach(text, cue.end(), _LINES_AFTER)
        for word in _WORD.finditer(text, at, end + _LONGEST):
            if word.start() >= end:
                break
            at, value = word.end(), word[0].rstrip(".")
            is_near = word.end() > start - _BEFORE and not word.start() <= start < word.end()
            if is_near and _is_key(value, text[max(0, word.start() - 24) : word.start()]):
                # A commit's hash often stands before or below a subject that speaks of tokens.
                is_after = word.start() > start and not text.startswith(" ", word.end())
                if is_after or not _COMMIT.fullmatch(value):
                    yield word.start(), word.start() + len(value)
        at = max(at, end)


def _is_key(value: str, before: str) -> bool:
    if _OF_SOMETHING_ELSE.search(before) or _NO_SECRET.fullmatch(value):
        return False
    return is_random(value) and not is_stand_in(value) and not value.startswith("//")


def _passwords(text: str, lower: str) -> Iterator[Span]:
    """In a sentence, where a password is set off by quotes or a colon."""
    at = 0
    while cue := _PASSWORD_CUE.search(lower, at):
        at = cue.end()
        if not text.startswith((" ", ": ", ",", ":\n", "\n", "'s "), at):
            continue
        is_heading = text.startswith((":\n", "\n"), at) and ":" in text[at - 1 : at + 1]
        end = _reach(text, at, int(is_heading or text.endswith("--password", 0, at)))
        for found in _SET_OFF.finditer(text, at, end + _BEFORE):
            value, before = found[group := found.lastindex or 0], text[at : found.start()]
            if found.start() >= end or ". " in before or _OF_SOMETHING_ELSE.search(before):
                break
            if _is_password(value) and (not found["plain"] or _is_password_anywhere(value)):
                yield found.span(group)
        at = max(at, end - _BEFORE)


def _arguments(text: str, lower: str) -> Iterator[Span]:
    """Of a call that logs in, where only their order tells which is the password."""
    at = 0
    while call := _CALL.search(lower, at):
        at = _reach(text, call.end(), 0)
        for found in _STRING.finditer(text, call.end(), at):
            is_in_place = text.endswith((", ", ",", "crypt("), 0, found.start())
            if is_in_place and " " not in found[2] and _is_password(found[2]):
                yield found.span(2)


def _variables(text: str) -> Iterator[Span]:
    """A random value in the environment is a secret, unless its name says what else it is."""
    for found in _VARIABLE.finditer(text):
        name = _NAME.search(text, max(0, found.start() - 61), found.start())
        is_open = not name or _OPEN_VARIABLE.search(name[0]) or _COMMIT.fullmatch(found[1])
        if not is_open and _is_key(found[1], ""):
            yield found.span(1)


def _is_password_anywhere(value: str) -> bool:
    """Whether it could not be a name in the sentence or the code around it."""
    if re.search(r"[=(\[]|\w\.[a-z_]{3}", value):
        return False
    return bool(re.search("[0-9]", value) and re.search("[a-z]", value))


def _is_password(value: str) -> bool:
    if is_stand_in(value) or re.search(
        r"://|\.[a-z]{1,4}(?::[0-9]+)?\Z|\(\)|^--|^[0-9:TZ.-]+$", value
    ):
        return False
    if len(value) < 6 or _ALGORITHM.search(value):
        return False
    if _CHOSEN.fullmatch(value):
        return True
    is_mixed = re.search("[a-z]", value) and re.search("[A-Z]", value)
    return bool(is_mixed or is_random(value)) and not (is_words(value) or is_code(value))


def _reach(text: str, at: int, lines: int) -> int:
    """Where the words at ``at`` no longer speak of what follows."""
    return at + len("\n".join(text[at : at + _AFTER].split("\n")[: lines + 1]))
