"""Merging what a session's files say now with what the index has of it.

A row keeps its sequence for good. An entry that is a known row corrects it. Any other gets the next
sequence, and an ordinal if it belongs before the end. Prose that no file holds any longer is kept.
"""

import math
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import groupby

from watchd.index.ingest.matching import DraftRow, Drafts, Matcher, MergeCause, is_offset, runs_of
from watchd.index.storage.entries import identities_as_prose, identity_in
from watchd.index.storage.schema import BETWEEN, ORDER_OF, Db, Document, Role, Row, Table
from watchd.index.storage.tombstones import text_mark
from watchd.index.storage.writing import Change
from watchd.model import Compaction, Prompt, ToolResult
from watchd.providers.reading import Located

_ORDINAL_STEP = 2**-16  # Leaves room for a long run that comes in several batches.
_TICK_SECONDS = 2.0  # A file's time can be so much earlier than that of its last record.


class AbsentRows:
    """A summary of a document's kept and vacated rows, which a growing file may bring back."""

    def __init__(self, db: Db, document: Document) -> None:
        keys = document.keys(1)
        rows = [(row.identity, row.at) for row in db.vacated(BETWEEN, *keys)]
        rows += db.select("identity, at", Table.PROSE, f"kept AND {BETWEEN}", *keys)
        self._identities = {identity for identity, _ in rows}
        self._newest = max((at or 0 for _, at in rows), default=0)

    def may_include(self, drafts: Drafts, *, more: bool) -> bool:
        old = (x.identity in self._identities or (x.entry.at or 0) <= self._newest for x in drafts)
        return bool(self._identities) and (more or any(old))


def append(drafts: Drafts, change: Change, tombstones: frozenset[int]) -> None:
    """Add entries that are known to be new."""
    for draft in drafts:
        draft.is_pruned = bool(tombstones) and _has_tombstone(draft, tombstones)
        _add(draft, draft.row(_next_key(change.document)), change)


def adopt(db: Db, document: Document, rows: Sequence[Row]) -> Change:
    """Add prose that comes from elsewhere than the session's files, as kept and by its time."""
    change = Change(document)
    known = sorted(db.rows_of(document), key=ORDER_OF)
    index, order = 0, 0.0
    for row in sorted(rows, key=lambda row: (row.at or 0, row.key)):
        while index < len(known) and (known[index].at or 0) <= (row.at or 0):
            order, index = known[index].order, index + 1
        if index < len(known):
            order += min((known[index].order - order) / (len(rows) + 1), _ORDINAL_STEP)
        ordinal = order if index < len(known) else None
        change.rows.append(row._replace(key=_next_key(document), kept=True, ordinal=ordinal))
        _note_time(document, row.at)
    document.messages += len(rows)
    return change


class Merge:
    """Compares batches of entries with a document's rows. ``finish`` handles the rows left."""

    def __init__(
        self, db: Db, document: Document, tombstones: frozenset[int], cause: MergeCause
    ) -> None:
        keys = document.keys(1)
        present = db.rows_of(document)
        known = {row.key: row for row in db.vacated(BETWEEN, *keys) + present}
        self.tombstones = tombstones
        self.prose_count = sum(row.table is Table.PROSE for row in present)
        self.keeps_prose = False
        self._document, self._cause = document, cause
        self._vacant = known.keys() - {row.key for row in present}
        #: Every row that there is or was, in order.
        self._rows = sorted(known.values(), key=ORDER_OF)
        self._used = set(known)
        self._vacated_identities = {known[key].identity for key in self._vacant}
        sought = self._vacant | {row.key for row in present if row.kept or cause.from_start}
        self._matcher = Matcher(self._rows, sought, cause)
        #: The order of the last entry that was read, and the last sequence that was in its place.
        self._after = max((row.order for row in present if row.key not in sought), default=0.0)
        self._sequence = 0
        self._follows_pruned = True
        self._blanked: set[int] = set()
        # A role can rest on the records around a message, so a file that lost some misleads.
        is_whole = not any(row.kept for row in present)
        self._corrects_roles = cause.renews or (cause.is_untouched and is_whole)

    def take(
        self, drafts: Drafts, located: Sequence[Located], change: Change, *, more: bool
    ) -> None:
        self._matcher.match(drafts, self._after)
        if self.tombstones:
            self._find_pruned(drafts, change)
        if self._cause.from_start:
            self._reclaim_sequences(drafts)
        self._blanked.update(row.key for record in located for row in self._blanked_in(record))
        ordinals = [
            ordinal
            for run, low, high in runs_of(drafts, self._after)
            for ordinal in self._ordinals(run, low, high, more=more)
        ][::-1]
        for draft in drafts:
            if draft.match:
                row = self._correct(draft, draft.match, change)
            else:
                row = draft.row(_next_key(change.document), ordinals.pop())
                _add(draft, row, change)
                insort(self._rows, row._replace(text=""), key=ORDER_OF)
            self._after = row.order

    def take_from_copy(self, drafts: Drafts, located: Sequence[Located], change: Change) -> None:
        """Prose that only a shorter copy of the session has. It is placed by its time."""
        for draft in drafts:
            draft.is_kept = True
        self._after = 0.0
        self.take(drafts, located, change, more=False)

    def finish(self, change: Change) -> None:
        """A row that no entry matched was blanked out if its record is there, and else lost."""
        left = [row for row in self._matcher.unmatched.values() if row.key not in self._vacant]
        blanked = [row for row in left if row.key in self._blanked]
        lost = [row for row in left if row.key not in self._blanked]
        change.vacate(blanked)
        change.lose(lost)
        change.document.messages -= sum(row.table is Table.PROSE for row in blanked)
        change.erases |= bool(blanked)
        for row in lost:
            if row.table is Table.PROSE:
                self.keeps_prose = True
                _note_time(change.document, row.at)

    @property
    def absent_rows(self) -> Iterator[Row]:
        """Once all is read, those whose records were not found."""
        return (row for row in self._matcher.unmatched.values() if row.key not in self._blanked)

    def _blanked_in(self, record: Located) -> Iterator[Row]:
        for entry in record.entries:
            if isinstance(entry, ToolResult) and not entry.text.strip():
                yield from self._matcher.with_identity(identity_in(entry))
        for row in self._matcher.held_by(record):
            # A prompt may be yielded only with a later record, so its absence shows nothing.
            is_said = any(isinstance(entry, Prompt | Compaction) for entry in record.entries)
            if self._cause.may_decode_otherwise or is_said or row.role == Role.ASSISTANT:
                yield row

    def _correct(self, draft: DraftRow, old: Row, change: Change) -> Row:
        draft.at = draft.entry.at or old.at or draft.at
        if draft.role is not Role.TOOL and old.table is Table.PROSE:
            if draft.abridges(old.text):
                draft.text, draft.is_kept = old.text, True
            if draft.text == old.text and not self._corrects_roles:
                draft.role = old.role
        row = draft.row(old.key, old.ordinal)
        if row.table is old.table is Table.PROSE:
            first = old.first_identity or old.identity
            row = row._replace(first_identity=None if first == row.identity else first)
        if old.key in self._vacant:
            # A pruned row is remembered by the identity that its tombstone has.
            _add(draft, old if draft.is_pruned else row, change)
            return row
        is_tool = old.table is Table.TOOLS
        has_same_text = old.checksum == row.checksum if is_tool else old.text == row.text
        if has_same_text and (old.role, old.at) == (row.role, row.at) and not draft.is_pruned:
            note_row(draft, row, change.document)
            if old._replace(text=row.text) != row:
                change.amended.append(row)
            return row
        change.removed.append(old)
        change.document.messages -= not is_tool
        change.erases |= not has_same_text if is_tool else not row.text.startswith(old.text)
        _add(draft, row, change)
        return row

    def _find_pruned(self, drafts: Drafts, change: Change) -> None:
        for draft in drafts:
            draft.is_pruned = self._is_pruned(draft)
        if self._cause.renews:
            self._prune_among_pruned(drafts)
        lasting = (x.identity for x in drafts if x.is_pruned and (x.has_lasting_id or not x.match))
        change.pruned = [identity for identity in lasting if identity not in self.tombstones]
        self.tombstones = self.tombstones.union(change.pruned)

    def _is_pruned(self, draft: DraftRow) -> bool:
        old, tombstones = draft.match, self.tombstones
        if old and old.key in self._vacant and old.identity in tombstones:
            return True
        # If it is not the vacated row at its offset, the tombstone there is another entry's.
        is_anothers = is_offset(draft.entry.id) and draft.identity in self._vacated_identities
        if draft.identity in tombstones and not (is_anothers and (draft.entry.at or old)):
            return True
        if old:
            return False
        if self._cause.renews and tombstones & {*identities_as_prose(draft.record.record_id)}:
            return True
        if text_mark(draft.entry.at, draft.text) not in tombstones:
            return False
        if draft.entry.at or draft.has_lasting_id or not self._cause.from_start:
            return bool(draft.entry.at)
        # With no time, the same words are the same message only if the pruned one is unfound.
        unfound = (row for row in self._matcher.unmatched.values() if row.identity in tombstones)
        self._matcher.give(draft, (row for row in unfound if row.role == draft.role))
        return draft.match is not None

    def _prune_among_pruned(self, drafts: Drafts) -> None:
        """What newer decoders find in a pruned record, or between two, counts as pruned too."""
        records = {draft.record.locator for draft in drafts if draft.is_pruned}
        runs = [list(run) for _, run in groupby(drafts, lambda x: x.is_pruned or bool(x.match))]
        for run, following in zip(runs, [*runs[1:], None], strict=False):
            if run[0].is_pruned or run[0].match:
                self._follows_pruned = run[-1].is_pruned
                continue
            is_within = self._follows_pruned and (following[0].is_pruned if following else records)
            for draft in run:
                was_read = (draft.at or 0) <= self._document.written_at + _TICK_SECONDS
                draft.is_pruned = bool(is_within and was_read) or draft.record.locator in records

    def _reclaim_sequences(self, drafts: Drafts) -> None:
        """After a salvage or an upgrade, some rows are only gaps in the sequences. Fill those."""
        for draft in drafts:
            key = self._document.key(self._sequence + 1)
            is_gap = self._sequence + 1 < self._document.next_sequence and key not in self._used
            was_indexed = not self._cause.renews or draft.role is Role.TOOL or draft.is_pruned
            if is_gap and was_indexed and not draft.match:
                draft.match = draft.row(key)._replace(text="")
                self._used.add(key)
                self._vacant.add(key)
                insort(self._rows, draft.match, key=ORDER_OF)
            if draft.match and draft.match.ordinal is None:
                self._sequence = draft.match.sequence

    def _ordinals(
        self, run: Drafts, low: float, high: float | None, *, more: bool
    ) -> list[float | None]:
        """Place each between its neighbours in the file, and by time among absent rows there."""
        rows, index = self._rows, bisect_right(self._rows, low, key=ORDER_OF)
        end = math.inf if high is None or high <= low else high
        ordinals: list[float | None] = []
        for done, draft in enumerate(run):
            while index < len(rows) and rows[index].order < end:
                if _precedes(draft, rows[index], may_come=more and high is None):
                    break
                low, index = rows[index].order, index + 1
            if index < len(rows):
                low += min((rows[index].order - low) / (len(run) - done + 1), _ORDINAL_STEP)
            ordinals.append(low if index < len(rows) else None)
        return ordinals


def _precedes(draft: DraftRow, row: Row, *, may_come: bool) -> bool:
    """Where times do not tell, it precedes only a row that the file's next batch may have."""
    if draft.entry.at and row.at and draft.entry.at != row.at:
        return draft.entry.at < row.at
    return may_come and not row.kept


def _has_tombstone(draft: DraftRow, tombstones: frozenset[int]) -> bool:
    if draft.identity in tombstones:
        return True
    return bool(draft.entry.at) and text_mark(draft.at, draft.text) in tombstones


def _next_key(document: Document) -> int:
    document.next_sequence += 1
    return document.key(document.next_sequence - 1)


def _add(draft: DraftRow, row: Row, change: Change) -> None:
    note_row(draft, row, change.document)
    if draft.is_pruned:
        change.vacated.append(row)
    else:
        change.rows.append(row)
        change.document.messages += row.role is not Role.TOOL


def note_row(draft: DraftRow, row: Row, document: Document) -> None:
    """Gives the draft its order, and the document its times and its last compaction."""
    draft.order = row.order
    if isinstance(draft.entry, Compaction) and not draft.is_kept:
        document.compacted = row.sequence
    if not draft.is_pruned:
        _note_time(document, row.at)


def _note_time(document: Document, at: float | None) -> None:
    if at:
        if not document.started_at or at < document.started_at:
            document.started_at = at
        if not document.updated_at or at > document.updated_at:
            document.updated_at = at
