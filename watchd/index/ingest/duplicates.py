"""Leaving out entries that were read already, from the same file or from another copy of it."""

import math
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from zlib import crc32

from watchd.index.ingest.matching import DraftRow, Drafts, is_offset
from watchd.index.storage.schema import BETWEEN, Db, Document
from watchd.providers.reading import Located


class RepeatFilter:
    """Finds entries that a file holds twice, as one does that was appended to itself.

    A repeat has an earlier entry's time and text, and its id unless that is made from an offset.
    It also comes after the file's time has gone back, which tells it from the same words said
    twice within one tick of a coarse clock.
    """

    def __init__(self, document: Document, pruned: frozenset[int], *, from_start: bool) -> None:
        self._document, self._pruned = document, pruned
        self._newest = 0.0 if from_start else document.updated_at or 0.0
        #: All entries from this time on are in ``_seen``. Earlier ones are loaded when needed.
        self._seen_since = -math.inf if from_start else math.inf
        self._seen: set[tuple[float | None, int | None, int | None]] = set()
        self._has_gone_back = self._is_repeating = False

    def take(
        self, db: Db, drafts: Drafts, located: Sequence[Located]
    ) -> tuple[Drafts, list[Located]]:
        """The drafts that are no repeats, and the records that lie among those."""
        pending, new, records = deque(drafts), [], []
        for record in located:
            if record.at and record.at != self._newest:
                self._has_gone_back = record.at < self._newest
                self._is_repeating &= self._has_gone_back
                self._newest = max(record.at, self._newest)
            while pending and pending[0].record is record:
                self._is_repeating = self._is_repeat(db, draft := pending.popleft())
                if not self._is_repeating:
                    new.append(draft)
            if not self._is_repeating:
                records.append(record)
        return new, records

    def _is_repeat(self, db: Db, draft: DraftRow) -> bool:
        at = draft.entry.at
        key = at, None if is_offset(draft.entry.id) else draft.identity, draft.checksum
        if at and self._has_gone_back:
            if at < self._seen_since:
                self._load_since(db, at)
            if key in self._seen or (*key[:2], None) in self._seen:
                return True
        self._seen.add(key)
        return False

    def _load_since(self, db: Db, at: float) -> None:
        """A kept row's entry is welcome back. A pruned row has no text to compare."""
        span = f"{BETWEEN} AND at >= ? AND at < ?", *self._document.keys(1), at, self._seen_since
        present = (row for row in db.prose(*span) + db.tools(*span) if not row.kept)
        rows = [(row, row.checksum or crc32(row.text.encode())) for row in present]
        pruned = [(row, None) for row in db.vacated(*span) if row.identity in self._pruned]
        for row, checksum in (*rows, *pruned):
            self._seen.update((row.at, identity, checksum) for identity in (row.identity, None))
        self._seen_since = at


class CopyFilter:
    """Finds the prose that a shorter copy of a session has, and the copies before it lack."""

    def __init__(self) -> None:
        self._earlier: set[Hashable] = set()
        self._current: set[Hashable] = set()

    def next_copy(self) -> None:
        self._earlier |= self._current

    def take(self, drafts: Drafts, located: Sequence[Located]) -> list[DraftRow]:
        # A record counts even if it is blank, or else a copy would undo the blanking.
        self._current.update(key for record in located for key in _record_keys(record))
        self._current.update(map(_entry_key, drafts))
        new = (draft for draft in drafts if self.is_new(draft.record))
        return [draft for draft in new if _entry_key(draft) not in self._earlier]

    def is_new(self, record: Located) -> bool:
        return self._earlier.isdisjoint(_record_keys(record))


def _record_keys(record: Located) -> Iterator[Hashable]:
    if record.record_id and not is_offset(record.record_id):
        yield record.record_id
    elif record.record_id and record.at:
        yield record.record_id, record.at


def _entry_key(draft: DraftRow) -> Hashable:
    return draft.identity if draft.has_lasting_id else (draft.role, draft.entry.at or draft.text)
