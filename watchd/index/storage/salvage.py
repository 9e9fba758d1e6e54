"""A damaged index is set aside, never deleted, and what only it holds goes into a new one."""

import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw
from msgspec import ValidationError, convert
from msgspec.structs import replace

from watchd.agents import AGENTS
from watchd.index.storage import schema, writing
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.pages import PageRecord, Pages
from watchd.index.storage.schema import SEQUENCE_BITS, Db, Document, Role, Row
from watchd.index.storage.tombstones import Tombstones
from watchd.index.storage.writing import Change
from watchd.system import kernel
from watchd.tail.records import scrub

_UNSALVAGED = "unsalvaged"
_SUFFIXES = ("", "-wal", "-shm")
_PAGE_COUNT_AT = 28  # In SQLite's header. Zero leaves it to the file's size.
_PROSE_COLUMNS = ["key", "role", "at", "identity", "text", "kept", "ordinal", "first_identity"]
_UNREADABLE = (apsw.Error, ValueError)
_ROLES = frozenset(Role)


class RecoveredRows:
    """What a scan of every page found, since in SQL one bad page can hide a whole table.

    ``db`` is a sound index, which tells the columns.
    """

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
        root = provider in AGENTS and kernel.real_path(Path.home() / AGENTS[provider].default_root)
        document = Document(number, provider, name, os.fsencode(root or ""), bool(is_memory), -1)
        document.cwd, document.project, document.next_sequence = cwd, project, schema.LAST_SEQUENCE
        return document


def damaged_indexes(database: IndexDatabase) -> list[Path]:
    return sorted(database.folder.glob("damaged-*/index.db"))


def salvage(database: IndexDatabase, inode: int | None) -> str | None:
    """Returns a note for the user, or None if the file has been replaced meanwhile."""
    with database.write_lock():
        if database.inode() != inode:
            return None
        database.close()
        label = time.strftime("damaged-%Y%m%d-%H%M%S-")
        aside = Path(tempfile.mkdtemp(prefix=label, dir=database.folder)) / database.path.name
        (aside.parent / _UNSALVAGED).touch()
        for suffix in reversed(_SUFFIXES):
            with suppress(FileNotFoundError):
                Path(f"{database.path}{suffix}").rename(f"{aside}{suffix}")
    return finish_salvage(database)


def finish_salvage(database: IndexDatabase) -> str | None:
    """Copy the prose out of each file that was set aside, also after a crash."""
    note = None
    for marker in list(database.folder.glob(f"damaged-*/{_UNSALVAGED}")):
        aside = marker.with_name(database.path.name)
        with database.write_lock(), database.writer() as db:
            if marker.exists() and aside.exists():
                count = _copy_prose(aside, db)
                note = (
                    f"The index was damaged. It was set aside as {aside}, and {count} messages "
                    "were salvaged from it. Transcripts that still exist are read again."
                )
            marker.unlink(missing_ok=True)
    return note


def _copy_prose(aside: Path, db: Db) -> int:
    count = 0
    with tempfile.TemporaryDirectory(dir=aside.parent) as folder, db.transaction():
        copy = Path(folder, aside.name)  # Opening the original could change it.
        for suffix in _SUFFIXES[:2]:
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{aside}{suffix}", f"{copy}{suffix}")
        with closing(_open(copy) or _with_new_header(copy, db) or Db(":memory:")) as old:
            with suppress(*_UNREADABLE):
                old.wal_checkpoint()  # Pages are read from the main file alone.
            with copy.open("rb") as file:
                recovered = RecoveredRows(Pages(file, db.pragma("page_size")), db)
                tombstones = Tombstones(aside.parents[1])
                for document in [*_documents_in(old), *recovered.documents()]:
                    if not (document.is_memory or db.document(document.provider, document.name)):
                        pruned: frozenset[int] = frozenset()
                        with suppress(OSError):  # A finished prune left nothing in the old file.
                            pruned = tombstones.of(document)
                        count += _copy_document(old, recovered, db, document, pruned)
    return count


def _open(path: Path) -> Db | None:
    old = Db(str(path))
    try:
        old.pragma("writable_schema", True)  # Lets a file that was cut short open.
        old.execute("SELECT 1 FROM sources, prose LIMIT 0")
    except _UNREADABLE:
        old.close(force=True)
        return None
    return old


def _with_new_header(path: Path, db: Db) -> Db | None:
    """The first page holds only the schema, which is the same in every index."""
    page = bytearray(db.serialize("main")[: db.pragma("page_size")])
    page[_PAGE_COUNT_AT : _PAGE_COUNT_AT + 4] = bytes(4)
    with path.open("r+b") as file:
        file.write(page)
    return _open(path)


def _documents_in(old: Db) -> Iterator[Document]:
    sources = old.table("main", "sources")
    sql = f"SELECT {schema.DOCUMENT_COLUMNS} FROM {sources} WHERE id BETWEEN ? AND ?"
    for values in _readable(old, sql, 1, 1 << 20):
        with suppress(ValidationError):
            fields = dict(zip(Document.__struct_fields__, values, strict=True))
            yield convert(fields, Document, strict=False)


def _copy_document(
    old: Db, recovered: RecoveredRows, db: Db, document: Document, pruned: frozenset[int]
) -> int:
    new = writing.register(db, replace(document, needs_rereading=True))
    sql = f"""SELECT {", ".join(_PROSE_COLUMNS)}
              FROM {old.table("main", "prose")} WHERE key BETWEEN ? AND ?"""
    rows = []
    found = {values[0]: values for values in recovered.prose(document, _PROSE_COLUMNS)}
    last = max(found, default=0) if document.revision < 0 else document.key(document.next_sequence)
    found |= {values[0]: values for values in _readable(old, sql, document.key(0), last)}
    for values in (each for each in found.values() if each[3] not in pruned):
        with suppress(ValidationError):
            key, role, at, identity, text = convert(values[:5], tuple[int, Role, Any, int, str])
            kept, ordinal, first = convert(values[5:], tuple[int | None, float | None, int | None])
            row = Row(new.key(key - document.key(0)), role, at, identity, scrub(text))
            rows.append(row._replace(kept=bool(kept), ordinal=ordinal, first_identity=first))
    change = Change(new, sorted(rows))
    new.messages = sum(row.sequence > 0 for row in rows)
    if document.revision < 0:
        _complete(change)
    writing.commit(db, [change.seal()], bulk=True)
    return new.messages


def _readable(old: Db, sql: str, first: int, last: int) -> Iterator[Any]:
    """The rows whose keys lie between the two, in order, stepping over what cannot be read."""
    missed = 0
    while first <= last:
        try:
            for values in old.execute(sql, (first, last)):
                if isinstance(values[0], int) and first <= values[0] <= last:
                    first, missed = values[0] + 1, 0
                    yield values
            return
        except _UNREADABLE:
            stride = 1 + missed // 64  # One by one at first, and faster across a wide hole.
            first, missed = first + stride, missed + stride


def _complete(change: Change) -> None:
    """Give a document whose own row was lost the title, times and next sequence of its rows."""
    document, rows = change.document, [row for row in change.rows if row.sequence]
    times = [row.at for row in rows if row.at]
    document.next_sequence = rows[-1].sequence + 1 if rows else 1
    document.started_at, document.updated_at = min(times, default=None), max(times, default=None)
    titles = (row.text.partition("\n")[0] for row in change.rows if not row.sequence)
    document.title = next(titles, None)
