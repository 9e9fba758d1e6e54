"""Reading JSON that may have comments, and changing one value in it and no other character.

The standard library parses a copy in which comments are blanked out, so the two share offsets.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from watchd.util.text import describe_parse_error

# A string or a comment that is never closed is searched to its end only once.
_STRING = r'(?<!\\)"(?:[^"\\\n]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(,)(?=\s*[\]}}])")
_SEPARATOR = re.compile(r"[\s,:]*")
_INDENT = re.compile(r'^[ \t]+(?=")', re.MULTILINE)
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class _Container(NamedTuple):
    """An object or an array, by the offsets of its brackets."""

    opening: int
    closing: int
    members: list[_Member]

    def member(self, key: str | int) -> _Member | None:
        """Of several with one key, the last counts."""
        return next((each for each in reversed(self.members) if each.key == key), None)


def load(text: str, *, trailing_commas: bool = True) -> Any:
    """Raises ValueError, which names the line."""
    plain = _to_plain_json(text) if trailing_commas else _blank_comments(text)
    try:
        return json.loads(plain) if plain.strip(" \t\r\n") else {}
    except json.JSONDecodeError as error:
        raise ValueError(describe_parse_error(error, plain)) from None


def first_comment_line(text: str) -> int | None:
    comments = (found for found in _COMMENT.finditer(text) if found[1])
    return next((text.count("\n", 0, found.start()) + 1 for found in comments), None)


def put(text: str, route: Sequence[str | int], value: object) -> str:
    """Replace what is at ``route``, or add it to the end of its container, which must exist."""
    if not _to_plain_json(text).strip():
        text += "{}\n" if text.endswith("\n") or not text else "\n{}\n"
    container, key = _container_at(text, route[:-1]), route[-1]
    if old := container.member(key):
        formatted = _format(text, value, _indent_of(text, old.start))
        return text[: old.value_start] + formatted + text[old.end :]
    label = f"{json.dumps(key, ensure_ascii=False)}: " if isinstance(key, str) else ""
    if container.members:
        return _append_member(text, container, label, value)
    outer = _line_indent(text, container.opening)
    indent = outer + _indent_unit(text)
    comments = text[: container.closing].rstrip()
    member = label + _format(text, value, indent)
    return f"{comments}\n{indent}{member}\n{outer}{text[container.closing :]}"


def delete(text: str, route: Sequence[str | int]) -> str:
    container, code = _container_at(text, route[:-1]), _blank_comments(text)
    member = container.member(route[-1])
    assert member is not None
    before, after = text[: member.start], text[member.end :]
    if code[member.end :].lstrip().startswith(","):
        after = _without(after, code.index(",", member.end) - member.end)
    elif len(container.members) > 1:
        before = _without(before, code.rindex(",", 0, member.start))
    if after.startswith(("\n", "\r")):
        before = before.rstrip()
    elif before.endswith(("[", "{")) or _indent_of(text, member.start):
        after = after.lstrip(" ")
    else:
        before = before.rstrip(" ")
    if len(before.rstrip()) == container.opening + 1 and after.lstrip().startswith(("]", "}")):
        return before.rstrip() + after.lstrip()
    return before + after


def _append_member(text: str, container: _Container, label: str, value: object) -> str:
    last = container.members[-1]
    indent = _indent_of(text, last.start)
    member = label + _format(text, value, indent)
    if indent is None:
        return f"{text[: last.end]}, {member}{text[last.end :]}"
    # The comments that follow the last member stay with it.
    comments = text[last.end : container.closing].rstrip()
    rest = text[last.end + len(comments) :]
    if "," in _blank_comments(text)[last.end : container.closing]:
        return f"{text[: last.end]}{comments}\n{indent}{member},{rest}"
    return f"{text[: last.end]},{comments}\n{indent}{member}{rest}"


def _container_at(text: str, route: Sequence[str | int]) -> _Container:
    plain = _to_plain_json(text)
    container = _container(plain, _skip(plain, 0))
    for key in route:
        member = container.member(key)
        assert member is not None
        container = _container(plain, member.value_start)
    return container


def _container(plain: str, opening: int) -> _Container:
    members: list[_Member] = []
    start = _skip(plain, opening + 1)
    while plain[start] not in "]}":
        key, value_start = len(members), start
        if plain[opening] == "{":
            key, key_end = _DECODER.raw_decode(plain, start)
            value_start = _skip(plain, key_end)
        _, end = _DECODER.raw_decode(plain, value_start)
        members.append(_Member(key, start, value_start, end))
        start = _skip(plain, end)
    return _Container(opening, start, members)


def _skip(plain: str, offset: int) -> int:
    separator = _SEPARATOR.match(plain, offset)
    return separator.end() if separator else offset


def _format(text: str, value: object, indent: str | None) -> str:
    """On one line where its neighbours are."""
    if indent is None:
        return json.dumps(value, ensure_ascii=False)
    lines = json.dumps(value, ensure_ascii=False, indent=_indent_unit(text))
    return lines.replace("\n", f"\n{indent}")


def _indent_unit(text: str) -> str:
    found = _INDENT.search(_to_plain_json(text))
    return found[0] if found else "  "


def _line_before(text: str, offset: int) -> str:
    return text[text.rfind("\n", 0, offset) + 1 : offset]


def _line_indent(text: str, offset: int) -> str:
    line = _line_before(text, offset)
    return line.removesuffix(line.lstrip())


def _indent_of(text: str, offset: int) -> str | None:
    """None unless the line starts there."""
    line = _line_before(text, offset)
    return None if line.strip() else line


def _without(text: str, offset: int) -> str:
    return text[:offset] + text[offset + 1 :]


@lru_cache(maxsize=2)
def _blank_comments(text: str) -> str:
    return _COMMENT.sub(_blank, text)


@lru_cache(maxsize=2)
def _to_plain_json(text: str) -> str:
    return _TRAILING_COMMA.sub(_blank, _blank_comments(text))


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0]
