"""Putting what was read into the tables. The caller holds the transaction."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from msgspec.structs import astuple

from watchd.index.entries import identity_of
from watchd.index.meaning import ledger
from watchd.index.schema import SOURCE_COLUMNS, TITLE_SEQUENCE, Db, Role, Row, Source, Table, among
from watchd.index.words import indexable

_MERGE_AT_SEGMENTS = 4
_MERGED_PAGES = 100
_A_SOURCE = f"sources ({SOURCE_COLUMNS}) VALUES ({', '.join('?' * len(Source.__struct_fields__))})"


@dataclass(slots=True)
class Change:
    """A source's next state, which holds only if nobody else has changed it since it was read."""

    source: Source
    rows: list[Row] = field(default_factory=list)
    #: Its tool rows go first, and its prose from the floor up.
    restarts: bool = False
    retitles: bool = False
    #: What the full-text tables get for each row. Making it must not wait for the turn to write.
    words: list[str] = field(default_factory=list)
    based_on: int = 0

    def sealed(self) -> "Change":
        self.based_on, self.source.revision = self.source.revision, new_revision()
        self.words = [indexable(row.text) for row in self.rows]
        return self

    def retitle(self, pruned: frozenset[int]) -> None:
        source = self.source
        source.title, source.given_name = (
            None if title_identity(each) in pruned else each
            for each in (source.title, source.given_name)
        )
        self.retitles = True
        if text := "\n".join(dict.fromkeys(filter(None, (source.given_name, source.title)))):
            self.rows.insert(0, Row(source.key(TITLE_SEQUENCE), Role.SYSTEM, None, 0, text))


def title_identity(title: str | None) -> int:
    return identity_of("title", title)


def new_revision() -> int:
    return secrets.randbits(62)


def enrol(db: Db, source: Source) -> Source:
    """Give it a number, unless another process has."""
    sql = f"INSERT OR IGNORE INTO {db.top}.{_A_SOURCE}"
    db.execute(sql, (None, *astuple(source)[1:]))
    enrolled = db.source(source.provider, source.name)
    assert enrolled is not None
    return enrolled


def save(db: Db, source: Source) -> None:
    db.execute(f"REPLACE INTO {db.top}.{_A_SOURCE}", astuple(source))


def commit(db: Db, changes: Sequence[Change], *, bulk: bool = False) -> None:
    accepted = [change for change in changes if _accept(db, change)]
    # The full-text tables start a new segment whenever a key is lower than the last.
    accepted.sort(key=attrgetter("source.id"))
    pairs = {
        row.key: (row, words)
        for change in accepted
        for row, words in zip(change.rows, change.words, strict=True)
    }
    prose = [pair for pair in pairs.values() if pair[0].locator is None]
    tools = [pair for pair in pairs.values() if pair[0].locator is not None]
    db.executemany(
        f"REPLACE INTO {db.top}.prose (key, role, at, identity, text) VALUES (?, ?, ?, ?, ?)",
        [(row.key, row.role.value, row.at, row.identity, row.text) for row, _ in prose],
    )
    ledger.note_written(db, [row.key for row, _ in prose])
    db.executemany(
        f"REPLACE INTO {db.top}.tools (key, is_call, at, identity, locator) VALUES (?, ?, ?, ?, ?)",
        [(row.key, row.is_call, row.at, row.identity, row.locator) for row, _ in tools],
    )
    for table, chosen in ((Table.PROSE, prose), (Table.TOOLS, tools)):
        if bulk:
            command(db, table, "automerge", 0)
        sql = f"INSERT INTO {db.top}.{table}_words (rowid, text) VALUES (?, ?)"
        db.executemany(sql, [(row.key, words) for row, words in chosen])
        if bulk:
            command(db, table, "automerge", _MERGE_AT_SEGMENTS)


def merge_some(db: Db) -> bool:
    """A bulk load leaves many segments, and a search looks into each. False once few are left."""
    before = db.total_changes()
    for table in Table:
        command(db, table, "merge", _MERGED_PAGES)
    return db.total_changes() - before > len(Table)


def command(db: Db, table: Table, name: str, value: int | None = None) -> None:
    db.execute(
        f"INSERT INTO {db.top}.{table}_words ({table}_words, rank) VALUES (?, ?)", (name, value)
    )


def remove(db: Db, table: Table, keys: Iterable[int]) -> None:
    chosen = sorted(keys)
    db.executemany(f"DELETE FROM {db.top}.{table}_words WHERE rowid = ?", zip(chosen))
    db.execute(f"DELETE FROM {db.top}.{table} WHERE key IN carray(?)", (among(chosen),))
    if table is Table.PROSE:
        ledger.note_removed(db, chosen)


def _accept(db: Db, change: Change) -> bool:
    source = change.source
    sql = f"SELECT revision FROM {db.top}.sources WHERE id = ?"
    if db.execute(sql, (source.id,)).get != change.based_on:
        return False
    save(db, source)
    if change.restarts:
        remove_between(db, Table.TOOLS, *source.keys())
        remove_between(db, Table.PROSE, *source.keys(source.floor))
    if change.retitles:
        remove_between(db, Table.PROSE, *source.keys(TITLE_SEQUENCE, TITLE_SEQUENCE))
    return True


def remove_between(db: Db, table: Table, first: int, last: int) -> None:
    rows = db.execute(f"SELECT key FROM {db.top}.{table} WHERE key BETWEEN ? AND ?", (first, last))
    if keys := [key for (key,) in rows]:
        remove(db, table, keys)
    in_file = f"SELECT 1 FROM main.{table} WHERE key BETWEEN ? AND ? LIMIT 1"
    if (
        db.top != "main" and db.execute(in_file, (first, last)).get
    ):  # It cannot go, so it is hidden.
        db.hidden[table].append((first, last))
