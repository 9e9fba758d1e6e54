"""Telling which of the index's rows an entry is, when a session's files have changed.

Most entries have an id that outlasts any edit. Some agents record none, so that a decoder makes one
from the entry's offset or text. Such an entry is known by its time, its text or its neighbours.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeGuard
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from watchd.index.storage import entries
from watchd.index.storage.entries import TextEntry
from watchd.index.storage.schema import ORDER_OF, Role, Row
from watchd.model import Compaction, Entry, Message, Prompt, ToolCall, ToolResult
from watchd.providers.base import Provider
from watchd.providers.reading import Located

_OFFSET_PREFIX = "@"


class DraftRow(Struct):
    """An entry on its way to being a row."""

    entry: TextEntry
    record: Located
    role: Role
    identity: int
    text: str
    #: Its own time, or else that of the last entry before it.
    at: float | None
    has_lasting_id: bool
    checksum: int
    #: What stands for the middle of its text, if its agent may leave that out.
    omission: re.Pattern[str] | None
    #: The session's main file lacks it, or has only a part of it.
    is_kept: bool = False
    #: The row that it was found to be.
    match: Row | None = None
    is_pruned: bool = False
    #: That of its row, once it has one.
    order: float = 0.0

    def row(self, key: int, ordinal: float | None = None) -> Row:
        fields = key, self.role, self.at, self.identity, self.text
        if self.role is not Role.TOOL:
            return Row(*fields, kept=self.is_kept, ordinal=ordinal)
        result = self.entry if isinstance(self.entry, ToolResult) else None
        answer = (entries.identity_of_call(result), result.is_error) if result else (None, False)
        locator, is_call = self.record.locator, result is None
        return Row(*fields, locator, is_call, False, ordinal, None, self.checksum, *answer)

    def abridges(self, whole: str) -> bool:
        """Whether its text is ``whole`` with the middle left out by its agent."""
        if not self.omission or len(whole) <= len(self.text):
            return False
        ends = self.omission.split(self.text)
        return len(ends) > 1 and whole.startswith(ends[0]) and whole.endswith(ends[-1])


Drafts = Sequence[DraftRow]


def drafts_of(located: Sequence[Located], provider: Provider, latest: float | None) -> Drafts:
    """The oldest formats give no time to most records, so those take the ``latest`` before them."""
    drafts = []
    omission, has_ids_from_text = provider.indexing.omission, provider.indexing.has_ids_from_text
    for record in located:
        for entry in record.entries:
            if _is_worth_a_row(entry):
                text, at = entries.text_of(entry), entry.at or latest
                role, identity = entries.role_of(entry), entries.identity_in(entry)
                lasts, crc = not (has_ids_from_text or is_offset(entry.id)), crc32(text.encode())
                drafts.append(
                    DraftRow(entry, record, role, identity, text, at, lasts, crc, omission)
                )
                latest = max(entry.at or 0, latest or 0) or None
    return drafts


def _is_worth_a_row(entry: Entry) -> TypeGuard[TextEntry]:
    if type(entry) is ToolResult or type(entry) is Message or type(entry) is Prompt:
        return bool(entry.text and not entry.text.isspace())
    return type(entry) in (ToolCall, Compaction)


def is_offset(entry_id: str) -> bool:
    return entry_id.startswith(_OFFSET_PREFIX)


class MergeCause(NamedTuple):
    """Why entries are compared with rows."""

    #: The session is read again, and not only what was appended to it.
    from_start: bool = False
    #: It was last read by older decoders.
    renews: bool = False
    #: Its files are as they were, so an offset names the same record.
    is_untouched: bool = False

    @property
    def may_decode_otherwise(self) -> bool:
        """An agent's settings can also change what its records mean."""
        return self.renews or self.is_untouched


class Matcher:
    """Finds the row that each entry is. No row is given to two entries."""

    def __init__(self, rows: Sequence[Row], sought: Collection[int], cause: MergeCause) -> None:
        """``rows`` are in order. Only those whose keys are ``sought`` can match."""
        self.unmatched = {row.key: row for row in rows if row.key in sought}
        self._rows = list(self.unmatched.values())
        self._cause = cause
        self._by_identity = _grouped(self._rows, attrgetter("identity"))

    # As a rule every entry is found by its id, and these two are never made.
    @cached_property
    def _by_text(self) -> dict[Hashable, list[Row]]:
        return _grouped((row for row in self._rows if row.text), attrgetter("text"))

    @cached_property
    def _by_time(self) -> dict[Hashable, list[Row]]:
        return _grouped(self._rows, attrgetter("role", "at"))

    def match(self, drafts: Drafts, after: float) -> None:
        """The surest evidence is used first. ``after`` is the order of the entry before them."""
        for candidates in (self._same_id, self._other_kind, self._same_text, self._same_time):
            for draft in drafts:
                if draft.match is None:
                    self.give(draft, candidates(draft))
        for run, low, high in runs_of(drafts, after):
            if undated := [each for each in run if not (each.has_lasting_id or each.entry.at)]:
                self._match_between(undated, low, high)

    def with_identity(self, identity: int) -> Sequence[Row]:
        return self._by_identity.get(identity, ())

    def held_by(self, record: Located) -> Iterator[Row]:
        """The prose that was read from this record, unless an entry has turned out to be it."""
        for identity in entries.identities_as_prose(record.record_id):
            for row in self.with_identity(identity):
                is_same = not is_offset(record.record_id) or self._is_in_place(row, record.at)
                if is_same and row.key in self.unmatched:
                    yield row

    def _is_in_place(self, row: Row, at: float | None) -> bool:
        """Whether the row is still the record at its offset, and the file not another one."""
        if self._cause.is_untouched and not row.kept and (row.text or row.locator):
            return True
        return bool(at) and at == row.at

    def give(self, draft: DraftRow, candidates: Iterable[Row]) -> None:
        if row := next((row for row in candidates if row.key in self.unmatched), None):
            draft.match = self.unmatched.pop(row.key)

    def _same_id(self, draft: DraftRow) -> Iterable[Row]:
        rows = self.with_identity(draft.identity)
        if draft.has_lasting_id:
            return rows
        at, texts = draft.entry.at, () if draft.entry.at else ("", draft.text)
        if not is_offset(draft.entry.id):  # Another reply to the same prompt can have the same id.
            return (x for x in rows if self._is_in_place(x, at) or not x.text or _alike(x, draft))
        return (row for row in rows if self._is_in_place(row, at) or row.text in texts)

    def _other_kind(self, draft: DraftRow) -> Iterable[Row]:
        if not self._cause.may_decode_otherwise:
            return ()
        return self.held_by(replace(draft.record, record_id=draft.entry.id, at=draft.entry.at))

    def _same_text(self, draft: DraftRow) -> Iterable[Row]:
        rows = self._left(self._by_text.get(draft.text)) if self.unmatched else ()
        if draft.entry.at:
            return (row for row in rows if row.at == draft.at)
        return () if draft.has_lasting_id else (row for row in rows if row.role == draft.role)

    def _same_time(self, draft: DraftRow) -> Iterable[Row]:
        if draft.has_lasting_id or not (draft.entry.at and self.unmatched):
            return ()
        return self._left(self._by_time.get((draft.role, draft.at)))

    def _left(self, rows: list[Row] | None) -> Iterable[Row]:
        """A text may recur thousands of times, so those that are taken are not passed again."""
        while rows and rows[0].key not in self.unmatched:
            del rows[0]
        return rows or ()

    def _match_between(self, drafts: Drafts, low: float, high: float | None) -> None:
        """Messages count as edited if they stand where as many rows stood, or resemble those."""
        first = bisect_right(self._rows, low, key=ORDER_OF)
        last = None if high is None else bisect_left(self._rows, high, key=ORDER_OF)
        rows = [row for row in self._rows[first:last] if row.key in self.unmatched]
        for role in Role:
            new = [draft for draft in drafts if draft.role is role]
            old = [row for row in rows if row.role == role]
            # One shared message after them does not show two files to have the same start.
            is_enclosed = high is not None and len(new) == len(old) and (low or len(rows) == 1)
            for draft, row in zip(new, old, strict=False):
                if is_enclosed or _alike(row, draft):
                    self.give(draft, [row])


def runs_of(drafts: Drafts, after: float) -> list[tuple[Drafts, float, float | None]]:
    """Each run of entries with no match, and the orders of the matches on either side of it."""
    runs: list[tuple[Drafts, float, float | None]] = []
    run: list[DraftRow] = []
    for draft in drafts:
        if draft.match is None:
            run.append(draft)
            continue
        if run:
            runs.append((run, after, draft.match.order))
        run, after = [], draft.match.order
    return [*runs, (run, after, None)] if run else runs


def _alike(row: Row, draft: DraftRow) -> bool:
    old = row.text
    before, after = set(old.split()), set(draft.text.split())
    is_grown = bool(old) and draft.text.startswith(old)
    return is_grown or draft.abridges(old) or 2 * len(before & after) > max(len(before), len(after))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> dict[Hashable, list[Row]]:
    groups = defaultdict[Hashable, list[Row]](list)
    for row in rows:
        groups[key(row)].append(row)
    return groups
