"""Changing one value in TOML, with tomlkit, and keeping the comments that it would drop."""

import re
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.items import Table

from watchd.install.files import Route
from watchd.util.text import parse_toml

_START = re.compile(r"\A(#:.*\n)*")  # Editors look for `#:schema` on the first line.


def put(text: str, route: Route, value: object) -> str:
    """Replace what is at ``route``, or add it to its container, which must exist."""
    *parents, key = route
    if isinstance(value, dict) and len(route) <= 2:
        # At the end, a new section parts no comment from its subject and captures no other key.
        section = tomlkit.dumps(reduce(lambda inner, name: {name: inner}, reversed(route), value))
        gap = "\n" if text.endswith("\n") else "\n\n" if text else ""
        with suppress(ValueError):  # Its parent is an inline table, which takes no section.
            parse_toml(appended := text + gap + section)
            return appended
    if not parents and key not in parse_toml(text):
        # Likewise at the start, for a key that must come before every section.
        return _START.sub(lambda start: start[0] + tomlkit.dumps({str(key): value}), text)
    document = tomlkit.parse(text)
    container: Any = reduce(getitem, parents, document)  # type: ignore[arg-type]
    if isinstance(key, int):
        container.append(_inline(value))
    else:
        if isinstance(container, Table) and container.is_super_table():
            container.trivia.comment = ""  # That of its first section, which keeps it.
        container[key] = _inline(value)
    return document.as_string()


def delete(text: str, route: Route) -> str:
    document = tomlkit.parse(text)
    container: Any = reduce(getitem, route[:-1], document)  # type: ignore[arg-type]
    del container[route[-1]]
    shorter = _with_comments_of(text, document.as_string())
    return shorter if text.endswith("\n\n") or not shorter.endswith("\n\n") else shorter[:-1]


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table


def _with_comments_of(old: str, new: str) -> str:
    """To tomlkit, the comment above a section belongs to the section before, and goes with it."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    kept = []
    for _, *spans in SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes():
        was, now = old_lines[spans[0] : spans[1]], new_lines[spans[2] : spans[3]]
        kept += now or [line for line in was if line.lstrip().startswith("#")]
    return "".join(kept)
