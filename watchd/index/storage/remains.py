"""The documents and prose of a damaged index, found by trying each of its pages in turn.

SQL finds a row through the pages above it, so one bad page can hide a whole table.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import ValidationError, convert

from watchd.agents import AGENTS
from watchd.index.storage.pages import PageRecord, Pages
from watchd.index.storage.schema import LAST_SEQUENCE, SEQUENCE_BITS, Db, Document, Role
from watchd.index.storage.writing import Change

_ROLES = frozenset(Role)


class RecoveredRows:
    """What a scan of every page found. ``db`` is a sound index, which tells the columns."""

    def __init__(self, pages: Pages, db: Db) -> None:
        self._pages = pages
        self._columns = {
            table: [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
            for table in ("sources", "prose")
        }
        self._prose_pages: dict[int, set[int]] = defaultdict(set)
        self._documents: dict[int, Document] = {}
        # The SQL indexes of `sources` repeat some of its columns.
        self._names: dict[int, tuple[str, str]] = {}
        self._directories: dict[int, tuple[int, str | None, str | None]] = {}
        for number in pages.in_use():
            for record in pages.records(number):
                if not self._take(record, number):
                    break

    def documents(self) -> list[Document]:
        """One whose own row is lost has only its name and directory, and a negative revision."""
        lost = self._names.keys() & self._prose_pages.keys() - self._documents.keys()
        return [*self._documents.values(), *map(self._stand_in, sorted(lost))]

    def prose(self, document: Document, columns: list[str]) -> Iterator[tuple[Any, ...]]:
        for number in sorted(self._prose_pages[document.id]):
            for key, values in self._pages.records(number):
                if key and key >> SEQUENCE_BITS == document.id:
                    fields = dict(zip(self._columns["prose"], [key, *values[1:]], strict=False))
                    yield tuple(map(fields.get, columns))

    def _take(self, record: PageRecord, page: int) -> bool:
        """False if the record, and so its page, is of another table."""
        match record:
            case int(key), [None, str(role), _, int(), str(), *_] if role in _ROLES:
                self._prose_pages[key >> SEQUENCE_BITS].add(page)
            case int(number), [None, str(), str(), bytes(), *_] as values:
                fields = dict(zip(self._columns["sources"], [number, *values[1:]], strict=False))
                with suppress(ValidationError):
                    self._documents[number] = convert(fields, Document, strict=False)
            case None, [str(name), str(provider), int(number)]:
                self._names[number] = provider, name
            case None, [0 | 1 as memory, str() | None as cwd, str() | None as project, int(number)]:
                self._directories[number] = memory, cwd, project
            case _:
                return False
        return True

    def _stand_in(self, number: int) -> Document:
        provider, name = self._names[number]
        is_memory, cwd, project = self._directories.get(number, (name.startswith("/"), None, None))
        root = provider in AGENTS and os.path.realpath(Path.home() / AGENTS[provider].default_root)
        document = Document(number, provider, name, os.fsencode(root or ""), bool(is_memory), -1)
        document.cwd, document.project, document.next_sequence = cwd, project, LAST_SEQUENCE
        return document


def complete(change: Change) -> None:
    """Give a document whose own row was lost the title, times and next sequence of its rows."""
    document, rows = change.document, [row for row in change.rows if row.sequence]
    times = [row.at for row in rows if row.at]
    document.next_sequence = rows[-1].sequence + 1 if rows else 1
    document.started_at, document.updated_at = min(times, default=None), max(times, default=None)
    document.title = next(
        (row.text.partition("\n")[0] for row in change.rows if not row.sequence), None
    )
