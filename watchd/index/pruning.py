"""Removing entries for good: they are not indexed again, and no file of the index holds them."""

import os
from collections import defaultdict
from dataclasses import dataclass, field

import apsw

from watchd.index.query.filters import Filters
from watchd.index.query.queries import Query
from watchd.index.query.ranking import Ranker
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic import tables
from watchd.index.storage import writing
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.salvage import damaged_indexes
from watchd.index.storage.schema import (
    BETWEEN,
    TITLE_SEQUENCE,
    Db,
    Document,
    Role,
    Row,
    Table,
    carray,
)
from watchd.index.storage.tombstones import Tombstones, marks_of
from watchd.index.storage.writing import Change, title_identity


@dataclass(slots=True)
class PruneSelection:
    document: Document
    keys: dict[Table, list[int]] = field(default_factory=lambda: defaultdict(list))
    with_title: bool = False
    #: Those that no file holds now, and that a restored one would bring back.
    lost_tools: list[Row] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(map(len, self.keys.values()))


def select(
    snapshot: IndexSnapshot, filters: Filters, matching: Query | None
) -> list[PruneSelection]:
    """A title goes if it matches, or if all that it is the title of does."""
    ranker = Ranker(snapshot, matching or Query(), filters, None)
    found: dict[int, PruneSelection] = {}
    for table in Table:
        for document in snapshot.documents(ranker.documents(table)).values():
            if keys := ranker.within(table, document):
                found.setdefault(document.id, PruneSelection(document)).keys[table] = keys
    for each in found.values():
        title, prose = each.document.key(TITLE_SEQUENCE), each.keys[Table.PROSE]
        each.with_title = title in prose or len(prose) >= each.document.messages
        each.keys[Table.PROSE] = [key for key in prose if key != title]
        if matching is None and filters.role in (None, Role.TOOL):
            dates, values = filters.on_rows(Table.TOOLS)
            lost = f"{BETWEEN} AND role = '{Role.TOOL}' AND {dates or 1}"
            each.lost_tools = snapshot.db.vacated(lost, *each.document.keys(1), *values)
    return sorted(found.values(), key=lambda each: each.document.updated_at or 0, reverse=True)


def remove(database: IndexDatabase, db: Db, chosen: list[PruneSelection]) -> None:
    """Within the transaction in which they were chosen."""
    tombstones = Tombstones(database.folder)
    for each in chosen:
        document, titles = each.document, (each.document.title, each.document.given_name)
        identities = [title_identity(title) for title in titles if title and each.with_title]
        change = Change(document)
        for table, keys in each.keys.items():
            rows_of = db.prose if table is Table.PROSE else db.tools
            change.vacate(rows_of("key IN carray(?)", carray(keys)))
        identities += (mark for row in change.vacated + each.lost_tools for mark in marks_of(row))
        tombstones.add(document, identities)
        [(document.messages, document.started_at)] = db.select(
            "count(*), min(at)",
            Table.PROSE,
            f"{BETWEEN} AND key NOT IN carray(?)",
            *document.keys(1),
            carray(each.keys[Table.PROSE]),
        )
        if each.with_title:
            change.retitle(frozenset(identities))
        writing.commit(db, [change.seal()])
    tables.sweep(db)


def vacuum_if_edited(database: IndexDatabase) -> None:
    """What was edited out of a transcript goes as thoroughly as what is pruned."""
    with database.reading() as db:
        is_due = db.execute(f"SELECT needs_scouring FROM {db.table('main', 'meta')}").get
    if is_due:
        with database.write_lock(), database.writer() as db:
            with db.transaction():
                tables.sweep(db)
            vacuum(database, db)


def vacuum(database: IndexDatabase, db: Db) -> list[str]:
    """Deleted rows linger in full-text segments, free pages and the log. Returns warnings."""
    for table in Table:
        writing.command(db, table, "optimize")
    db.pragma("temp_store", "file")  # The copy may be larger than memory.
    db.execute("VACUUM")
    warnings = [
        f"{os.fsdecode(path.parent)} is a damaged index that was set aside, and may still hold "
        "this text. Delete it if you no longer need it."
        for path in damaged_indexes(database)
    ]
    try:
        db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)
        db.execute("UPDATE meta SET needs_scouring = 0 WHERE needs_scouring")
    except apsw.BusyError:
        warnings.append(
            "A search was still reading, so the text may be left in the index's log. "
            "Run the same `prune` again."
        )
    database.close_writer()  # The next one has its temporary tables in memory again.
    return warnings
