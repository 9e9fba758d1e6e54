"""Secrets that are known by the name that they are assigned to."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from string import ascii_letters, digits
from typing import NamedTuple

from watchd.masking.names import CUE, NameKind, classify_name
from watchd.masking.values import (
    ScanBudget,
    Span,
    is_code,
    is_generated,
    is_password,
    is_placeholder,
    is_words,
)


class _Syntax(Enum):
    """How a name and its value are joined, which tells how likely the value is to be code."""

    SETTING = auto()  # NAME=value, --name=value, or a part of a URL. It is never code.
    STRING = auto()  # name = "value"
    ENTRY = auto()  # name: value, as a whole line of a settings file.
    EXPRESSION = auto()  # name = value, anywhere else. It is usually code.
    BESIDE = auto()  # Only a space, a comma or a word such as "is" lies between them.


class _Value(NamedTuple):
    """Where a value lies, without its quotes."""

    start: int
    end: int
    is_quoted: bool = False


_EXAMINED = 200  # Characters of a value. If these are a secret, so is the rest.
_NAME_CHARACTERS = f"{ascii_letters}{digits}_.-"
_NAME_START = re.compile(r"(?:(?<!\\)|(?![nrt]))[\w.-]{0,60}\Z", re.ASCII)
_NAME_END = re.compile(r"[\w-]{0,60}+(?:\.[A-Za-z][\w-]{0,30}+){0,2}", re.ASCII)
_Q = r"""(?:\\{0,3}["'`])"""
_GAP = r"(?:\s|\\n){0,40}+"
# What lies between a name and its value. A `pair` gives the two in fields of their own.
_JOIN = re.compile(
    rf"""(?P<pair> (?:{_Q}(?:,|\ \{{)?|,(?=\S))?{_GAP}(?:[0-9]{{1,6}}[\t→]\ *)?(?:--|{_Q})?
                   (?:(?:parameter)?value|default|content){_Q}?\ {{0,20}}[:=]\ ?
                 | {_Q}?:?\ ?\{{(?:{_GAP}{_Q}?(?:type|sensitive|description){_Q}?\ *+[:=]
                                  [^\n{{}}]{{1,120}}?,?(?=\s|\\n|{_Q})){{0,3}}
                   {_GAP}{_Q}?(?:value|default){_Q}?\ {{0,20}}[:=]\ ?
                 | </(?:key|name)>{_GAP}<(?:string|value)> | \ --(?:value|body|secret-string)[ =] )
      | (?P<element> (?:{_Q}(?:\ [^<>\n]{{0,60}})?)?>(?:<!\[CDATA\[)?
                    (?=(?!<[/!a-zA-Z])\S[^\n]{{0,{_EXAMINED}}}?</) )
      | (?P<block> :\ *[|>][-+]?\ *\r?\n[ \t]{{1,40}} )
      | (?P<equals> (?:=|:-|%3D)(?![ \t]|>\ |=\ ) )
      | (?P<sign> {_Q}?[\]*`]{{0,2}}[ \t]{{0,40}}+
                  (?::\ ?&?(?:str|string|SecretStr)\ ?=|\ string\ =|[:?]=|=>|={{1,3}}|:(?!:)|：)
                  (?:\*\*(?=\ ))?[ \t]{{0,40}}+
                  (?:&[\w-]{{1,40}}\ (?=[^\s#]))?(?:!!\w{{1,9}}\ )?  # YAML's anchor and tag
                | (?:{_Q}[\])])?\ (?:\|\||\?\?|\?:|or)\ (?={_Q}) )
      | (?P<beside> {_Q},\ ?(?={_Q}) | (?<!_pass)\((?={_Q})
                  | (?<=password)(?:\ [\w@.'"-]{{1,40}}+){{1,5}}?(?::|\ is|\ to)\ +
                  | [*`]{{0,2}}\ (?:is|was|to)(?:\ now)?:?\ +
                  | [*`]{{0,2}}[ \t]{{1,40}}+(?:[|│][ \t]{{1,40}}+)? )""",
    re.VERBOSE | re.IGNORECASE,
)
_SCHEME = re.compile(
    r"(?i:(?:bearer|basic|token|api-?key|key|bot|oauth|ssws|digest|negotiate) +)?+"
)
_QUOTED = re.compile(
    r"""(?:[bruf@N]|Secret\w{0,6}\()?(\\{0,3}(?:"{3}|["'`]))((?:(?!\1)(?:\\.|.)){1,400}+)\1(?!\w)"""
)
_BARE = re.compile(rf"\S{{1,{_EXAMINED}}}")
_REST = re.compile(r"""[^\s"']*""")
# Where a value with no quotes ends before the next space.
_NEXT_FIELD = re.compile(
    r"""\\?["'](?:[,:]\\?["'{]|[}\]]+(?:,|$))|(?:\\r)?\\n(?:$|\\|[A-Za-z_]{3,}[=:]|-$)|</[\w:-]+>|\]\]>"""
    r"|[&;,](?:id|[a-z_]{4,}|[A-Z_]{4,}|(?:[A-Z][a-z]{2,})+|[a-z]{2,}\.[\w.]+)=|;(?:[A-Z][a-z]{3,})$|[。，、]"
)
_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\\n|\Z| #)")
_LINE_START = re.compile(r"(?:\A|\n|\\n)(?:[ \t-]*|\s*[0-9]+[\t→] *)\Z")
_NO_SECRET = re.compile(
    r"[\^~<>=v]{0,2}[0-9]+(?:\.[0-9x*]+){1,3}(?:-[\w.]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}\S*|0x[0-9a-fA-F]{1,16}"
    r"|[iuf](?:8|16|32|64)|(?:sha[0-9]+|md5)[:-].*|[\w.+-]+@[a-z0-9-]+\.[a-z.]{2,}"
)
_SECRET_WORD = re.compile("(?i)pass|pwd|secret|token|key")
# A name with one of these means a credential, where a bare `token` may be a parser's.
_EXPLICIT_NAME = re.compile("(?i)secret|api|auth|access")
_REFERENCE = re.compile(r"(?:process\.env|os|settings|self|config|secrets)\.\w")
_ENDS_IN_DIGITS = re.compile(r"(?![a-z_]+\.|pass\w*\d$).*[A-Za-z][0-9]+[!?]*")
_AFTER_OPTION_IN_PROSE = (
    "flag option argument parameter switch from with when instead value".split()
)


def find_assigned(text: str, lower: str) -> Iterator[Span]:
    at, budget = 0, ScanBudget(text)
    while cue := CUE.search(lower, at):
        floor = max(at, cue.start() - 60)
        floor += len(text[floor : cue.start()].rstrip(_NAME_CHARACTERS))
        head = _NAME_START.search(text, floor, cue.start())
        tail = _NAME_END.match(text, cue.start())
        start, at = head.start() if head else cue.start(), tail.end() if tail else cue.end()
        name, before = text[start:at], text[max(0, start - 40) : start]
        if not ((kind := classify_name(name)) and (join := _JOIN.match(text, at))):
            continue
        value = _read_value(join)
        if not budget.spend(min(value.end - value.start, _EXAMINED)):
            yield value.start, len(text)
            return
        if _is_secret(value, join, name, kind, before):
            is_cut = not value.is_quoted and value.end - value.start > _EXAMINED - 4
            rest = _REST.match(text, value.end) if is_cut else None
            yield value.start, (at := rest.end() if rest else value.end)


def _read_value(join: re.Match[str]) -> _Value:
    text = join.string
    quoted = _QUOTED.match(text, join.end())
    start = quoted.start(2) if quoted else join.end() + text.startswith(('"', "'"), join.end())
    start = scheme.end() if (scheme := _SCHEME.match(text, start)) else start
    if quoted:
        return _Value(start, quoted.end(2), is_quoted=True)
    bare = _BARE.match(text, start)
    return _Value(start, start + len(_strip_surroundings(bare[0] if bare else "")))


def _is_secret(found: _Value, join: re.Match[str], name: str, kind: NameKind, before: str) -> bool:
    value = join.string[found.start : min(found.end, found.start + _EXAMINED)]
    if len(value) < 4 or _NO_SECRET.fullmatch(value) or is_placeholder(value):
        return False
    if name in ("PWD", "PASS") and not join["equals"]:
        return False  # A directory, or the verdict on a test.
    if not found.is_quoted and (_is_call(value) or _REFERENCE.match(value)):
        return False
    syntax = _classify_syntax(join, name, before, found)
    if kind is NameKind.AMBIGUOUS:  # A random value after any other such name is left to `nearby`.
        is_variable = name.isupper() and "_" in name and "SESSION" not in name
        is_assigned = is_variable and syntax is not _Syntax.BESIDE
        return is_assigned and not re.search(r" |\[masked", value) and is_generated(value, 12)
    if kind is NameKind.SECRET:
        return _is_key(value, name, syntax)
    if syntax is _Syntax.BESIDE:
        return _is_password_beside(value, name, join[0], is_quoted=found.is_quoted)
    return _is_assigned_password(value, name, syntax)


def _classify_syntax(join: re.Match[str], name: str, before: str, value: _Value) -> _Syntax:
    if join["beside"] and not before.endswith(("ENV ", "setenv ", "setx ")):
        return _Syntax.BESIDE
    if value.is_quoted:
        return _Syntax.STRING
    is_setting = name.isupper() or name.startswith("-") or before.endswith(("?", "&", ";"))
    if not join["sign"] and (is_setting or not join["equals"]):
        return _Syntax.SETTING
    is_alone = _LINE_END.match(join.string, value.end) and _LINE_START.search(before)
    # An assignment in code is usually indented, and a colon there comes with a comma or a type.
    is_entry = is_alone and (":" in join[0] or not before.endswith((" ", "\t")))
    return _Syntax.ENTRY if is_entry else _Syntax.EXPRESSION


def _strip_surroundings(value: str) -> str:
    if field := _NEXT_FIELD.search(value, 1):
        value = value[: field.start()]
    while value:
        opening = {")": "(", "]": "[", "}": "{"}.get(last := value[-1])
        if not (last in ",;.\\\"'`" or (opening and value.count(last) > value.count(opening))):
            break
        value = value[:-1]
    return value


def _is_key(value: str, name: str, syntax: _Syntax) -> bool:
    if " " in value:
        return name.lower().endswith("mnemonic")
    if syntax is _Syntax.SETTING:
        return not value.isdigit() or len(value) > 9
    if syntax in (_Syntax.BESIDE, _Syntax.EXPRESSION):
        is_explicit = syntax is _Syntax.EXPRESSION and _EXPLICIT_NAME.search(name)
        is_drawn = is_generated(value, 12) and not is_code(value)
        return is_drawn or bool(is_explicit and is_password(value))
    # Words that a person chose count too, unless they could name a field or a variable.
    is_unquoted_code = syntax is _Syntax.ENTRY and is_code(value) and not name.isupper()
    is_name = is_unquoted_code or (value.isidentifier() and _SECRET_WORD.search(value))
    is_chosen = _EXPLICIT_NAME.search(name) and len(value) >= 8 and not is_name
    return bool(is_chosen or is_password(value)) or (is_generated(value, 8) and not is_name)


def _is_assigned_password(value: str, name: str, syntax: _Syntax) -> bool:
    if syntax is _Syntax.STRING:  # Any string is one, except a prompt or the name of a field.
        return not (_SECRET_WORD.search(value) and is_words(value) and not re.search(r"\d", value))
    if syntax is _Syntax.SETTING or not is_code(value) or _ENDS_IN_DIGITS.fullmatch(value):
        return True
    is_type = value.istitle() and value.endswith(("Field", "Type"))
    is_name = is_type or (_SECRET_WORD.search(value) and not name.isupper())
    return bool(syntax is _Syntax.ENTRY and re.fullmatch(r"[\w-]+", value) and not is_name)


def _is_password_beside(value: str, name: str, join: str, *, is_quoted: bool) -> bool:
    if name.startswith("-") or name in ("requirepass", "rootpw", "bindpw"):
        is_usage = (value.isalpha() and value.isupper()) or re.match("--?[a-z]+", value)
        return not (value in _AFTER_OPTION_IN_PROSE or (is_usage and is_words(value)))
    if is_quoted and name.isupper() and "," not in join:  # SQL
        return True
    if " " in value or len(value) < 6:
        return False
    is_mixed = re.search("[A-Za-z]", value) and re.search("[0-9]", value)
    return bool(is_mixed and (join.strip() or is_quoted)) or is_generated(value, 8)


def _is_call(value: str) -> bool:
    head = re.match(r"[A-Za-z_][\w.:]{2,}(?=[(\[])", value)
    return bool(head and is_words(head[0]) and (is_words(value) or "." in head[0]))
