"""Removing entries for good: they are not indexed again, and no file of the index holds them."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import apsw

from watchd.api.admin.maintenance import PruneResult
from watchd.discovery.registry import ProviderRegistry
from watchd.index.budget import Budget
from watchd.index.query.filters import Filters
from watchd.index.query.queries import Query
from watchd.index.query.ranking import Ranker
from watchd.index.query.results import describe
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage import schema, vectors, writing
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.notes import Notes, reason_identity
from watchd.index.storage.salvage import damaged_indexes
from watchd.index.storage.schema import BETWEEN, Db, Document, Role, Row, Table, carray
from watchd.index.storage.tombstones import Tombstones, marks_of
from watchd.index.storage.writing import Change, title_identity

_SESSIONS_SHOWN = 100


@dataclass(slots=True)
class _Selection:
    document: Document
    keys: dict[Table, list[int]] = field(default_factory=lambda: defaultdict(list))
    with_title: bool = False
    #: Tool rows that no file holds now, and that a restored one would bring back.
    lost_tools: list[Row] = field(default_factory=list)
    #: Why its turns failed, where that matches.
    reasons: set[str] = field(default_factory=set)

    @property
    def count(self) -> int:
        return sum(map(len, self.keys.values())) + len(self.reasons)


def prune(
    embedding: Embedding,
    registry: ProviderRegistry,
    filters: Filters,
    matching: Query | None,
    removes: bool,
) -> tuple[PruneResult, list[Document]]:
    """Unless it ``removes``, it only says what would go."""
    database = embedding.database
    with database.write_lock(), database.writer() as db:
        snapshot = IndexSnapshot(db, registry, Budget())
        with db.transaction():
            chosen = _select(snapshot, filters, matching)
            result: PruneResult = {
                "session_count": len(chosen),
                "entry_count": sum(each.count for each in chosen),
                "sessions": [
                    {**describe(snapshot, each.document), "entry_count": each.count}
                    for each in chosen[:_SESSIONS_SHOWN]
                ],
                "removed": removes,
                "warnings": list(snapshot.faults.messages.values()),
            }
            if removes:
                _remove(database, db, chosen)
        if removes:
            embedding.kill()
            result["warnings"] += _vacuum(database, db)
    return result, [each.document for each in chosen]


def _select(snapshot: IndexSnapshot, filters: Filters, matching: Query | None) -> list[_Selection]:
    """A title goes if it matches, or if all of its session's prose does."""
    filters = replace(filters, memory=matching is not None)
    if session := filters.session:
        subagents = snapshot.db.documents("parent_id = ?", session.id)
        filters = filters.narrowed_to([snapshot.document_of(session), *subagents])
    ranker = Ranker(snapshot, matching or Query(), filters, None)
    found: dict[int, _Selection] = {}
    for table in Table:
        for document in snapshot.documents(ranker.documents(table)).values():
            if keys := ranker.within(table, document):
                found.setdefault(document.id, _Selection(document)).keys[table] = keys
    for document, reason in _reasons(snapshot.db, filters) if matching else ():
        if matching and matching.count_in(reason, snapshot, 1):
            found.setdefault(document.id, _Selection(document)).reasons.add(reason)
    for each in found.values():
        title, prose = each.document.key(schema.TITLE_SEQUENCE), each.keys[Table.PROSE]
        each.with_title = title in prose or len(prose) >= each.document.messages
        each.keys[Table.PROSE] = [key for key in prose if key != title]
        if matching is None and filters.role in (None, Role.TOOL):
            dates, values = filters.on_rows(Table.TOOLS)
            lost = f"{BETWEEN} AND role = '{Role.TOOL}' AND {dates or 1}"
            each.lost_tools = snapshot.db.vacated(lost, *each.document.keys(1), *values)
    return sorted(found.values(), key=lambda each: each.document.updated_at or 0, reverse=True)


def _reasons(db: Db, filters: Filters) -> Iterator[tuple[Document, str]]:
    """Why turns failed, which no row holds."""
    admitted = carray(number for number, *_ in filters.admitted(db))
    for document in db.documents("notes NOT NULL AND id IN carray(?)", admitted):
        for end in Notes.unpack(document.notes).explained:
            if (filters.after or 0) <= (end.at or 0) < (filters.before or math.inf):
                yield document, end.reason


def _remove(database: IndexDatabase, db: Db, chosen: list[_Selection]) -> None:
    """The caller holds the transaction in which they were chosen."""
    tombstones, prose = Tombstones(database.folder), Table.PROSE
    for each in chosen:
        document, titles = each.document, (each.document.title, each.document.given_name)
        identities = [title_identity(title) for title in titles if title and each.with_title]
        change = Change(document)
        for table, keys in each.keys.items():
            change.vacate(db.rows(table, keys))
        identities += (mark for row in change.vacated + each.lost_tools for mark in marks_of(row))
        rest = f"{BETWEEN} AND key NOT IN carray(?)", *document.keys(1), carray(each.keys[prose])
        [(document.messages, document.started_at)] = db.select("count(*), min(at)", prose, *rest)
        identities += _remove_ends(document, change.vacated, each.reasons)
        tombstones.add(document, identities)
        if each.with_title:
            change.retitle(frozenset(identities))
        writing.commit(db, [change.seal()])
    vectors.sweep(db)


def _remove_ends(document: Document, removed: list[Row], reasons: set[str]) -> list[int]:
    """A turn's end goes with the row that it follows. Returns the reasons' tombstones."""
    notes, orders = Notes.unpack(document.notes), {row.order for row in removed}
    reasons = reasons if document.messages else notes.reasons
    notes.ends = [end for end in notes.ends if end.after not in orders]
    if not document.messages or (notes.proposed and notes.proposed.after in orders):
        notes.is_open, notes.proposed = False, None
    notes.forget_reasons(identities := frozenset(map(reason_identity, reasons)))
    document.notes = notes.pack()
    return list(identities)


def vacuum_if_edited(database: IndexDatabase) -> None:
    """What was edited out of a transcript goes as thoroughly as what is pruned."""
    with database.reading() as db:
        is_due = db.execute(f"SELECT needs_scouring FROM {db.table('main', 'meta')}").get
    if is_due:
        with database.write_lock(), database.writer() as db:
            with db.transaction():
                vectors.sweep(db)
            _vacuum(database, db)


def _vacuum(database: IndexDatabase, db: Db) -> list[str]:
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
