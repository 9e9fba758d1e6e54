"""Putting what was read into the tables. The caller holds the transaction."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from msgspec.structs import astuple

from watchd.index.storage import schema, vectors
from watchd.index.storage.entries import identity_of
from watchd.index.storage.schema import BETWEEN, Db, Document, Role, Row, Table, carray
from watchd.index.storage.tokens import indexable

_MERGE_AT_SEGMENTS = 4
_MERGED_PAGES = 100
_COLUMNS = {
    "vacated": ("key", "role", "at", "identity", "ordinal", "first_identity"),
    Table.PROSE: ("key", "role", "at", "identity", "ordinal", "first_identity", "kept", "text"),
    Table.TOOLS: (
        "key",
        "is_call",
        "at",
        "identity",
        "ordinal",
        "checksum",
        "answers",
        "is_error",
        "locator",
    ),
}
_DOCUMENT_MARKS = ", ".join("?" * len(Document.__struct_fields__))
_DOCUMENT_VALUES = f"sources ({schema.DOCUMENT_COLUMNS}) VALUES ({_DOCUMENT_MARKS})"


@dataclass(slots=True)
class Change:
    """A document's next state. It is committed only if nobody else has changed the document."""

    document: Document
    rows: list[Row] = field(default_factory=list)
    #: All of its rows are removed first. That is only for a memory file.
    restarts: bool = False
    #: Rows to remove, because ``rows`` has others under their keys or they are ``vacated``.
    removed: list[Row] = field(default_factory=list)
    #: Rows that lose their text and keep their sequence.
    vacated: list[Row] = field(default_factory=list)
    #: Rows of which something other than the text has changed.
    amended: list[Row] = field(default_factory=list)
    #: New tombstones.
    pruned: list[int] = field(default_factory=list)
    #: Text was edited out of the transcript, so no trace of it may stay.
    erases: bool = False
    retitles: bool = False
    #: Each row's text for the full-text tables. It is made before the write lock is taken.
    words: list[bytes] = field(default_factory=list)
    #: The revision that the document had when it was read.
    based_on: int = 0

    def seal(self) -> "Change":
        self.based_on, self.document.revision = self.document.revision, new_revision()
        self.words = [indexable(row.text) for row in self.rows]
        return self

    def vacate(self, rows: Sequence[Row]) -> None:
        self.removed += rows
        self.vacated += rows

    def lose(self, rows: Sequence[Row]) -> None:
        """No file holds these any longer. Prose is kept, but a tool's text was only in the file."""
        self.vacate([row for row in rows if row.table is Table.TOOLS])
        prose = (row for row in rows if row.table is Table.PROSE and not row.kept)
        self.amended += (row._replace(kept=True) for row in prose)

    def retitle(self, pruned: frozenset[int]) -> None:
        document = self.document
        document.title, document.given_name = (
            None if title_identity(each) in pruned else each
            for each in (document.title, document.given_name)
        )
        self.retitles = True
        if text := "\n".join(dict.fromkeys(filter(None, (document.given_name, document.title)))):
            self.rows.insert(
                0, Row(document.key(schema.TITLE_SEQUENCE), Role.SYSTEM, None, 0, text)
            )


def title_identity(title: str | None) -> int:
    return identity_of("title", title)


def new_revision() -> int:
    return secrets.randbits(62)


def register(db: Db, document: Document) -> Document:
    """Give the document a number, unless another process has."""
    sql = f"INSERT OR IGNORE INTO {db.top}.{_DOCUMENT_VALUES}"
    db.execute(sql, (None, *astuple(document)[1:]))
    registered = db.document(document.provider, document.name)
    assert registered is not None
    return registered


def mark_for_rereading(db: Db, condition: str = "is_present", *values: str) -> None:
    sql = f"UPDATE {db.top}.sources SET needs_rereading = 1, revision = ? WHERE {condition}"
    db.execute(sql, (new_revision(), *values))


def commit(db: Db, changes: Sequence[Change], *, bulk: bool = False) -> None:
    accepted = [change for change in changes if _accept(db, change)]
    # The full-text tables start a new segment whenever a key is lower than the last.
    accepted.sort(key=attrgetter("document.id"))
    pairs = {
        row.key: (row, words)
        for change in accepted
        for row, words in zip(change.rows, change.words, strict=True)
    }
    prose = [pair for pair in pairs.values() if pair[0].locator is None]
    tools = [pair for pair in pairs.values() if pair[0].locator is not None]
    _store(db, Table.PROSE, [row for row, _ in prose])
    vectors.note_written(db, [row.key for row, _ in prose])
    _store(db, Table.TOOLS, [row for row, _ in tools])
    for table, chosen in ((Table.PROSE, prose), (Table.TOOLS, tools)):
        if bulk:
            command(db, table, "automerge", 0)
        sql = f"INSERT INTO {db.top}.{table}_words (rowid, text) VALUES (?, CAST(? AS TEXT))"
        db.executemany(sql, [(row.key, words) for row, words in chosen])
        if bulk:
            command(db, table, "automerge", _MERGE_AT_SEGMENTS)


def _store(db: Db, table: str, rows: Sequence[Row]) -> None:
    columns = _COLUMNS[table]
    marks = ", ".join("?" * len(columns))
    sql = f"REPLACE INTO {db.top}.{table} ({', '.join(columns)}) VALUES ({marks})"
    db.executemany(sql, map(attrgetter(*columns), rows))


def merge_some(db: Db) -> bool:
    """A bulk load leaves many segments, and a search looks into each. False once few are left."""
    before = db.total_changes()
    for table in Table:
        command(db, table, "merge", _MERGED_PAGES)
    return db.total_changes() - before > len(Table)


def command(db: Db, table: Table, name: str, value: int | None = None) -> None:
    sql = f"INSERT INTO {db.top}.{table}_words ({table}_words, rank) VALUES (?, ?)"
    db.execute(sql, (name, value))


def remove(db: Db, table: Table, keys: Iterable[int]) -> None:
    if not (chosen := sorted(keys)):
        return
    db.executemany(f"DELETE FROM {db.top}.{table}_words WHERE rowid = ?", zip(chosen))
    db.execute(f"DELETE FROM {db.top}.{table} WHERE key IN carray(?)", (carray(chosen),))
    if table is Table.PROSE:
        vectors.note_removed(db, chosen)
    if db.top != "main":
        _hide(db, table, chosen)


def _hide(db: Db, table: Table, keys: Sequence[int]) -> None:
    """An overlay cannot delete from the file. Every query lists these ranges, so they are few."""
    sql = f"SELECT key FROM main.{table} WHERE key BETWEEN ? AND ? ORDER BY key"
    in_file = [key for (key,) in db.execute(sql, (keys[0], keys[-1]))]
    for is_hidden, run in groupby(in_file, set(keys).__contains__):
        if is_hidden:
            neighbours = list(run)
            db.hidden[table].append((neighbours[0], neighbours[-1]))


def _accept(db: Db, change: Change) -> bool:
    document = change.document
    sql = f"SELECT revision FROM {db.top}.sources WHERE id = ?"
    if db.execute(sql, (document.id,)).get != change.based_on:
        return False
    db.execute(f"REPLACE INTO {db.top}.{_DOCUMENT_VALUES}", astuple(document))
    if change.restarts or change.retitles:
        last = schema.LAST_SEQUENCE if change.restarts else schema.TITLE_SEQUENCE
        rows = db.select("key", Table.PROSE, BETWEEN, *document.keys(0, last))
        remove(db, Table.PROSE, [key for (key,) in rows])
    if change.removed or change.amended or change.vacated:
        _revise(db, change)
    if change.rows:
        sql = f"DELETE FROM {db.top}.vacated WHERE key IN carray(?)"
        db.execute(sql, (carray([row.key for row in change.rows]),))
    if change.erases:
        db.execute(f"UPDATE {db.top}.meta SET needs_scouring = 1")
    return True


def _revise(db: Db, change: Change) -> None:
    if db.top != "main":  # The file's rows cannot be changed, so they are replaced.
        change.removed += change.amended
        change.rows += change.amended
        change.words += (indexable(row.text) for row in change.amended)
        change.amended = []
    for table in Table:
        remove(db, table, (row.key for row in change.removed if row.table is table))
        _store(db, table, [row for row in change.amended if row.table is table])
    _store(db, "vacated", change.vacated)
