"""Rereading a session that has only been moved, copied, touched or added to.

A merge holds all of a session's rows in memory. A comparison holds only those of one batch.
"""

from operator import attrgetter

from watchd.index.ingest.matching import Drafts
from watchd.index.ingest.merging import note_row
from watchd.index.storage.schema import BETWEEN, Db, Document, Role, Row


class Differs(Exception):
    """The session does not begin with exactly its document's rows, so it has to be merged."""


class Comparison:
    """Checks that the entries are a document's rows, one for one and in their order."""

    def __init__(self, old: Document) -> None:
        self._old = old
        self._next_sequence = 1
        self._prose_count = 0

    def take(self, db: Db, drafts: Drafts, document: Document, *, more: bool) -> Drafts:
        """Returns the drafts that come after the last row. Raises ``Differs``."""
        old, first = self._old, self._next_sequence
        known = drafts[: old.next_sequence - first]
        self._next_sequence += len(known)
        span = BETWEEN, old.key(first), old.key(self._next_sequence - 1)
        rows = sorted(db.prose(*span) + db.tools(*span), key=attrgetter("key"))
        if rows != [_as_stored(x.row(old.key(n))) for n, x in enumerate(known, first)]:
            raise Differs
        self._prose_count += sum(row.role != Role.TOOL for row in rows)
        is_whole = (self._next_sequence, self._prose_count) == (old.next_sequence, old.messages)
        if not (is_whole or (more and self._next_sequence < old.next_sequence)):
            raise Differs
        for draft, row in zip(known, rows, strict=True):
            note_row(draft, row, document)
        return drafts[len(known) :]


def _as_stored(row: Row) -> Row:
    return row._replace(text="") if row.role is Role.TOOL else row
