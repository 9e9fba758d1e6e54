"""One session's items. Each snapshot reads only the rows that were still open at the last."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from watchd.model import Details, GapReason
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.readers import foreign_db
from watchd.providers.kit.readers.snapshots import Item, Snapshot
from watchd.providers.opencode.records import MessageRow, Record, asides_of, items_of
from watchd.providers.opencode.tables import Order, RawMessage, SessionRow, Tables
from watchd.tail.marks import Gap
from watchd.tail.records import object_in
from watchd.util.times import parse_milliseconds


class _Sealed(NamedTuple):
    """The last of the rows that will not change, and how many items they gave."""

    table: str = ""
    order: Order | None = None
    items: int = 0


@dataclass
class RowSource:
    """A source for ``SnapshotReader``."""

    session_id: str
    locate: Callable[[], str]
    #: Cursors count items, so only the index's readers have those of shell and skill rows.
    with_asides: bool = False
    details: Details = field(default_factory=Details)
    _items: list[Item[Record]] = field(default_factory=list)
    _sealed: _Sealed = field(default_factory=_Sealed)

    def __call__(self) -> Snapshot[Record]:
        path = self.locate()
        try:
            head, self._sealed, stored = foreign_db.read(path, self._ask)
        except (FileNotFoundError, NotADirectoryError):
            raise Gap(GapReason.DELETED) from None
        self.details = head.details
        # A fork's copies keep their times, and nothing else marks them in 1.x.
        self._take([each for each in stored if each.created >= head.created])
        written_at = parse_milliseconds(max([head.updated, *(each.updated for each in stored)]))
        return Snapshot(self._items, written_at or 0.0, frozenset(foreign_db.files_of(path)))

    def _ask(self, db: sqlite3.Connection) -> tuple[SessionRow, _Sealed, list[RawMessage]]:
        tables, sealed = Tables(db), self._sealed
        if (head := tables.head(self.session_id)) is None:
            raise Gap(GapReason.DELETED)
        table = tables.message_table(self.session_id)
        # An undo deletes rows from the end, so it takes that row or all that follow it.
        holds = table == sealed.table and sealed.order and tables.has_row(table, sealed.order)
        if holds and (stored := tables.messages(table, self.session_id, sealed.order)):
            return head, sealed, stored
        return head, _Sealed(table), tables.messages(table, self.session_id, None)

    def _take(self, stored: list[RawMessage]) -> None:
        rows = list(map(_parse, stored))
        work = [index for index, row in enumerate(rows) if row.kind in ("assistant", "idle")]
        del self._items[self._sealed.items :]
        may_seal = True
        for index, row in enumerate(rows):
            followed, overtaken = index + 1 < len(rows), bool(work) and index < work[-1]
            items, is_whole = items_of(row, followed=followed, overtaken=overtaken)
            self._items += items
            if self.with_asides:
                self._items += asides_of(row)
                # A command prints its output later, and the session may go on meanwhile.
                may_seal &= dig(row.data, "status") != "running"
            if not is_whole:  # A prompt that was queued behind it has to wait.
                break
            if followed and may_seal:
                self._sealed = _Sealed(self._sealed.table, stored[index].order, len(self._items))


def _parse(stored: RawMessage) -> MessageRow:
    data = object_in(stored.data or b"")
    parts = [object_in(part or b"") for part in stored.parts]
    if isinstance(content := dig(data, "content"), list):
        parts = [part for part in content if isinstance(part, dict)]
    kind = stored.kind or text_of(dig(data, "role"))
    at = parse_milliseconds(stored.created)
    return MessageRow(stored.order[1], kind, at, data, parts, stored.is_old)
