"""The files that give a conversation its title, directory and parent. Any may be missing."""

import codecs
import os
import re
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from watchd.model import Details
from watchd.providers.kit.decoding import count_of
from watchd.providers.kit.file_provider import decode_text, json_in, text_in
from watchd.providers.kit.json_fields import object_at, string_at
from watchd.providers.kit.mirrored.copies import directory_at
from watchd.providers.kit.readers import foreign_db
from watchd.tail.records import embedded_json

SUMMARIES = "conversation_summaries.db"
LATEST = "cache/last_conversations.json"
HISTORY = "history.jsonl"

_TITLE = re.compile(r'(?:^|\s)title:\s*"((?:[^"\\]|\\.)*)"')
_BYTES = r"(?:\\(?:[0-7]{1,3}|x[0-9a-fA-F]{2}|[nrt\"'\\]))+"
_CODE_POINT = re.compile(r"\\(?:u[0-9a-fA-F]{4}|U00[01][0-9a-fA-F]{5})")
_ESCAPE = re.compile(f"{_BYTES}|{_CODE_POINT.pattern}")


def annotation_of(root: str, session_id: str) -> str:
    return f"{root}/annotations/{session_id}.pbtxt"


def annotated_title(root: str, session_id: str) -> str | None:
    found = _TITLE.search(text_in(annotation_of(root, session_id)))
    return (found and _ESCAPE.sub(_unescape, found[1])) or None


def _unescape(escapes: re.Match[str]) -> str:
    """Text protobuf escapes a character by its code point, or its UTF-8 a byte at a time."""
    with suppress(UnicodeError):
        text = codecs.decode(escapes[0], "unicode_escape")
        return decode_text(text.encode("utf-8" if _CODE_POINT.match(escapes[0]) else "latin-1"))
    return "\ufffd"


def summary_of(root: str, session_id: str) -> Details:
    return _summaries_of(root).get(session_id, Details())


def children_of(root: str, session_id: str) -> list[str]:
    return [key for key, each in _summaries_of(root).items() if each.parent_id == session_id]


def _summaries_of(root: str) -> Mapping[str, Details]:
    path = f"{root}/{SUMMARIES}"
    return _read_summaries(path, foreign_db.stat_keys(path))


@lru_cache(maxsize=4)
def _read_summaries(path: str, _version: object) -> Mapping[str, Details]:
    with suppress(OSError):
        return foreign_db.read(path, _summaries_in)
    return {}


def _summaries_in(database: sqlite3.Connection) -> dict[str, Details]:
    found = {}
    for columns in foreign_db.named_rows(database.execute("SELECT * FROM conversation_summaries")):
        row = {name: decode_text(value) for name, value in columns.items()}
        uris = embedded_json(row.get("workspace_uris", ""))
        directories = map(directory_at, map(str, uris if isinstance(uris, list) else ()))
        found[row.get("conversation_id", "")] = Details(
            title=row.get("title") or None,
            cwd=next(filter(None, directories), None),
            parent_id=row.get("parent_conversation_id") or None,
        )
    return found


def latest_in(root: str, session_id: str) -> str | None:
    """The directory whose latest conversation it is."""
    path = f"{root}/{LATEST}"
    return _latest(path, foreign_db.stat_keys(path)).get(session_id)


@lru_cache(maxsize=4)
def _latest(path: str, _version: object) -> Mapping[str, str]:
    return {str(latest): directory for directory, latest in object_at(json_in(path)).items()}


def typed_in(root: str, prompt: str, at: float | None) -> str | None:
    """The directory in which that prompt was typed, nearest to that time."""
    path = f"{root}/{HISTORY}"
    uses = _history(path, foreign_db.stat_keys(path)).get(prompt, ())
    return min(uses, key=lambda use: abs(use[0] - (at or 0)))[1] if uses else None


@lru_cache(maxsize=2)
def _history(path: str, _version: object) -> Mapping[str, list[tuple[float, str]]]:
    uses: dict[str, list[tuple[float, str]]] = {}
    for entry in map(object_at, map(embedded_json, text_in(path).split("\n"))):
        if os.path.isabs(directory := string_at(entry, "workspace")):
            at = count_of(entry, "timestamp") / 1000
            uses.setdefault(string_at(entry, "display").strip(), []).append((at, directory))
    return uses
