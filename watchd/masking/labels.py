"""Secrets that are known by the name that they are given."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from watchd.masking.names import CUE, Kind, kind_of
from watchd.masking.values import UUID, Effort, Span, is_code, is_generated, is_stand_in, is_words


class _Form(Enum):
    """How a name and its value are joined, which tells how likely the value is to be code."""

    #: NAME=value, --name=value, or a part of a URL or a connection string. Never code.
    SETTING = auto()
    #: name: value or name = value, as in settings files and in code.
    ASSIGNMENT = auto()
    #: Only a space, a comma or a word such as "is" lies between them.
    BESIDE = auto()


class _Value(NamedTuple):
    start: int
    end: int
    is_quoted: bool = False


_JUDGED = 200  # Characters of a value. The rest goes with them.
_NAME_START = re.compile(r"(?:(?<!\\)|(?![nrt]))[\w.-]{0,60}\Z", re.ASCII)
_NAME_END = re.compile(r"[\w-]{0,60}+(?:\.[A-Za-z][\w-]{0,30}+){0,2}", re.ASCII)
_QUALIFIER = re.compile(r"(?i)\b(api|access|secret|private|license) \Z")
_Q = r"""(?:\\{0,3}["'`])"""
_GAP = r"(?:\s|\\n){0,40}+"
_JOIN = re.compile(
    rf"""(?P<pair> (?:{_Q}(?:,|\ \{{)?|,(?=\S))?{_GAP}(?:[0-9]{{1,6}}[\t→]\ *)?(?:--|{_Q})?
                   (?:(?:parameter)?value|default|content){_Q}?\ {{0,20}}[:=]\ ?
                 | {_Q}?:?\ ?\{{(?:{_GAP}{_Q}?(?:type|sensitive|description){_Q}?\ *+[:=]
                                  [^\n{{}}]{{1,120}}?,?(?=\s|\\n|{_Q})){{0,3}}
                   {_GAP}{_Q}?(?:value|default){_Q}?\ {{0,20}}[:=]\ ?
                 | </(?:key|name)>{_GAP}<(?:string|value)> | \ --(?:value|body|secret-string)[ =] )
      | (?P<element> (?:{_Q}(?:\ [^<>\n]{{0,60}})?)?>(?:<!\[CDATA\[)?
                    (?=(?!<[/!a-zA-Z])\S[^\n]{{0,{_JUDGED}}}?</) )
      | (?P<block> :\ *[|>][-+]?\ *\r?\n[ \t]{{1,40}} )
      | (?P<equals> (?:=|:-|%3D)(?![ \t]|>\ |=\ ) )
      | (?P<sign> {_Q}?[\]*`]{{0,2}}[ \t]{{0,40}}+
                  (?::\ ?&?(?:str|string|SecretStr)\ ?=|\ string\ =|[:?]=|=>|={{1,3}}|:(?!:)|：)
                  (?:\*\*(?=\ ))?[ \t]{{0,40}}+
                  (?:&[\w-]{{1,40}}\ (?=[^\s#]))?(?:!!\w{{1,9}}\ )?  # YAML's anchor and tag
                | (?:{_Q}[\])])?\ (?:\|\||\?\?|\?:|or)\ (?={_Q}) )
      | (?P<beside> {_Q},\ ?(?={_Q}) | (?<!_pass)\((?={_Q})
                  | [*`]{{0,2}}(?:\ for\ \S{{1,60}})?\ (?:is|was|to)(?:\ now)?:?\ +
                  | (?<=password)(?:\ [\w@.'"-]{{1,40}}+){{1,5}}:\ +
                  | [*`]{{0,2}}[ \t]{{1,40}}+(?:[|│][ \t]{{1,40}}+)? )""",
    re.VERBOSE | re.IGNORECASE,
)
_SCHEME = re.compile(r"(?i:bearer|basic|token|api-?key|key|bot|oauth|ssws|splunk|ntlm|negotiate) +")
_ANY_SCHEME = re.compile(r"[A-Za-z][A-Za-z-]{1,20} +(?=\S{12})")
_QUOTED = re.compile(
    r"""(?:[bruf@]|Secret\w{0,6}\()?(\\{0,3}(?:"{3}|["'`]))((?:(?!\1)(?:\\.|.)){1,400}+)\1(?!\w)"""
)
_CHANGE = re.compile(r'" [-=]> "([^"\n]{4,400})"')  # As a plan shows the old value and the new.
_BARE = re.compile(rf"\S{{1,{_JUDGED}}}")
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
_ENCODED = re.compile(r"(?:base64:)?[\w+/=.~%:|-]+", re.ASCII)
_SAYS_PASSWORD = re.compile("(?i)pass|pwd|secret|token|key")
_OF_FLAGS = frozenset("flag option argument parameter switch from with when instead value".split())


def labelled_values(text: str, lower: str) -> Iterator[Span]:
    at, effort = 0, Effort(text)
    while cue := CUE.search(lower, at):
        head = _NAME_START.search(text, max(at, cue.start() - 60), cue.start())
        tail = _NAME_END.match(text, cue.start())
        start, at = head.start() if head else cue.start(), tail.end() if tail else cue.end()
        name, before = text[start:at], text[max(0, start - 40) : start]
        if name.lower() == "key" and (qualifier := _QUALIFIER.search(before)):
            name = f"{qualifier[1]}_key"
        if not ((kind := kind_of(name)) and (join := _JOIN.match(text, at))):
            continue
        value = _value_after(join, name)
        if not effort.suffices_for(min(value.end - value.start, _JUDGED)):
            yield value.start, len(text)
            return
        if _is_secret(value, join, name, kind, before):
            is_cut = not value.is_quoted and value.end - value.start > _JUDGED - 4
            rest = _REST.match(text, value.end) if is_cut else None
            yield value.start, (at := rest.end() if rest else value.end)
        new = _CHANGE.match(text, value.end)
        if new and kind is not Kind.PERHAPS and not is_stand_in(new[1]):
            yield new.span(1)


def _value_after(join: re.Match[str], name: str) -> _Value:
    text = join.string
    if quoted := _QUOTED.match(text, join.end()):
        return _Value(_after_scheme(text, quoted.start(2), name), quoted.end(2), is_quoted=True)
    start = _after_scheme(text, join.end() + text.startswith(('"', "'"), join.end()), name)
    bare = _BARE.match(text, start)
    return _Value(start, start + len(_without_surroundings(bare[0] if bare else "")))


def _is_secret(found: _Value, join: re.Match[str], name: str, kind: Kind, before: str) -> bool:
    text, form = join.string, _form_of(join, name, before)
    value = text[found.start : min(found.end, found.start + _JUDGED)]
    if len(value) < 4 or _NO_SECRET.fullmatch(value) or is_stand_in(value):
        return False
    if name in ("PWD", "PASS") and not join["equals"]:
        return False  # A directory, or the verdict on a test.
    if kind is Kind.PERHAPS:
        return _is_key(value, name, form)
    if form is _Form.BESIDE:
        return _is_secret_beside(value, name, kind, join[0], is_quoted=found.is_quoted)
    if found.is_quoted:
        return _is_secret_string(value, name, kind)
    if form is _Form.SETTING:
        return _is_secret_setting(value, kind)
    is_alone = bool(_LINE_END.match(text, found.end) and _LINE_START.search(before))
    # Code is seldom at the margin, and has colons only with commas or types.
    is_entry = is_alone and (":" in join[0] or not before.endswith((" ", "\t")))
    return _is_secret_expression(value, name, kind, is_entry=is_entry)


def _form_of(join: re.Match[str], name: str, before: str) -> _Form:
    if join["beside"]:
        return _Form.SETTING if before.endswith(("ENV ", "setenv ", "setx ")) else _Form.BESIDE
    if join["pair"] or join["element"] or join["block"]:
        return _Form.SETTING
    is_setting = name.isupper() or name.startswith("-") or before.endswith(("?", "&", ";"))
    return _Form.SETTING if join["equals"] and is_setting else _Form.ASSIGNMENT


def _after_scheme(text: str, at: int, name: str) -> int:
    scheme = _SCHEME.match(text, at)
    if scheme is None and name.lower().endswith("authorization"):
        scheme = _ANY_SCHEME.match(text, at)
    return scheme.end() if scheme else at


def _without_surroundings(value: str) -> str:
    if field := _NEXT_FIELD.search(value, 1):
        value = value[: field.start()]
    while value:
        opening = {")": "(", "]": "[", "}": "{"}.get(last := value[-1])
        if not (last in ",;.\\\"'`" or (opening and value.count(last) > value.count(opening))):
            break
        value = value[:-1]
    return value


def _is_key(value: str, name: str, form: _Form) -> bool:
    value = re.split(r"&\w+=", value)[0]  # The rest of a URL's query says nothing of it.
    is_variable = name.isupper() and "_" in name and "SESSION" not in name
    if is_variable and name.endswith("_SALT") and form is _Form.BESIDE:
        return is_generated(value, 10) or (len(value) >= 10 and bool(re.search("[0-9]", value)))
    if is_variable and form is not _Form.BESIDE:
        return is_generated(value, 12) and " " not in value and not _is_call(value)
    if UUID.match(value) or not _ENCODED.fullmatch(value) or value.isdigit():
        return False
    if name.lower().endswith("session") and form is not _Form.SETTING:
        return False  # It is a session's id far more often than a cookie.
    if form is _Form.BESIDE and name.isalpha() and name.lower() != "key":
        return False
    return is_generated(max(re.split("[.:_]", value), key=len), 12) and is_generated(value, 16)


def _is_secret_beside(value: str, name: str, kind: Kind, join: str, *, is_quoted: bool) -> bool:
    if kind is not Kind.PASSWORD:
        is_plain = _ENCODED.fullmatch(value) or name.isupper() or name.startswith("-")
        return bool(is_plain) and is_generated(value, 12) and not _is_call(value)
    if name.startswith("-") or name in ("requirepass", "rootpw", "bindpw"):
        is_placeholder = (value.isalpha() and value.isupper()) or re.match("--?[a-z]+", value)
        return not (value in _OF_FLAGS or (is_placeholder and is_words(value)))
    if is_quoted and name.isupper() and "," not in join:  # SQL
        return True
    is_mixed = re.search("[A-Za-z]", value) and re.search("[0-9]", value)
    if " " in value or _is_call(value) or len(value) < 6:
        return False
    return bool(is_mixed and (join.strip() or is_quoted)) or is_generated(value, 8)


def _is_secret_string(value: str, name: str, kind: Kind) -> bool:
    if kind is Kind.PASSWORD or name.lower().endswith("mnemonic"):
        is_about_it = _SAYS_PASSWORD.search(value) and not re.search("[0-9]", value)
        return not (is_about_it and is_words(value))  # A prompt, or the name of a field.
    if " " in value:
        return False
    return is_generated(value, 8) or (_is_explicit(name) and _is_secret_word(value))


def _is_secret_setting(value: str, kind: Kind) -> bool:
    if _is_call(value) or re.match(r"(?:process\.env|os|settings|self|config|secrets)\.\w", value):
        return False
    return kind is Kind.PASSWORD or not value.isdigit() or len(value) > 9


def _is_secret_expression(value: str, name: str, kind: Kind, *, is_entry: bool) -> bool:
    is_word = re.fullmatch(r"[\w-]+", value)
    if is_entry and name == "pass":
        return not is_code(value) or bool(re.search("[0-9]{2}", value))
    if kind is Kind.PASSWORD:
        if not is_code(value):
            return True
        if re.search("[A-Za-z][0-9]+[!?]*$", value) and not re.match(
            r"[a-z_]+\.|pass\w*\d$", value
        ):
            return True  # As people end a password.
        is_type = value.istitle() and value.endswith(("Field", "Type"))
        is_named = _SAYS_PASSWORD.search(value) and not name.isupper()
        return bool(is_entry and is_word and not (is_type or is_named))
    if is_entry and is_word and _is_explicit(name) and _is_secret_word(value):
        return not value.isidentifier() or name.isupper() or is_generated(value, 8)
    shortest = 8 if _ENCODED.fullmatch(value) and _is_explicit(name) else 12
    return is_generated(value, shortest) and not is_code(value) and not _is_call(value)


def _is_explicit(name: str) -> bool:
    """Whether it can hardly name a parser's token."""
    return bool(re.search("(?i)secret|api|auth|access", name))


def _is_secret_word(value: str) -> bool:
    """Whether words that a person chose are more than a name."""
    return len(value) >= 8 and not (value.isidentifier() and _SAYS_PASSWORD.search(value))


def _is_call(value: str) -> bool:
    head = re.match(r"[A-Za-z_][\w.:]{2,}(?=[(\[])", value)
    return bool(head and is_words(head[0]) and (is_words(value) or "." in head[0]))
