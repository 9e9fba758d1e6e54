"""Reading one session onward from where the index left it."""

import os
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import msgspec
from msgspec.structs import replace

from watchd.index.entries import Said, identity_in, role_of, text_of
from watchd.index.schema import BETWEEN, Db, Role, Row, Source, Table
from watchd.index.writing import Change
from watchd.model import Compaction, Damage, Details, GapReason, ToolCall, Usage, clipped
from watchd.projects import project_of
from watchd.providers.base import Extent, Located, Provider, Reader
from watchd.tail.marks import Gap
from watchd.tail.records import scrub

_DETAILS = {
    "title": "title",
    "name": "given_name",
    "branch": "branch",
    "model": "model",
    "parent_id": "parent_id",
}
_LONGEST_DETAIL = 1000


class Harvest:
    """It can be kept, and asked again for as long as ``source`` is what the index has."""

    def __init__(self, provider: Provider, source: Source, pruned: frozenset[int]) -> None:
        self.source = source
        self.provider = provider
        self._pruned = pruned
        self._reader: Reader | None = None
        self._details = Details()
        #: Prose that the index has from a file that is gone.
        self._inherited: frozenset[int] = frozenset()

    def step(self, db: Db, extent: Extent) -> Change:
        """Raises Gap if the session goes or changes meanwhile, and OSError if it is unreadable."""
        change = Change(replace(self.source, place=os.fsencode(self.provider.place)))
        located, more = self._next(db, change)
        self._take(located, change, extent.written_at)
        assert self._reader is not None
        source = self.source = change.source
        source.position, source.written_at = self._reader.position, extent.written_at
        source.size = -1 if more else extent.size
        return change.sealed()

    def _next(self, db: Db, change: Change) -> tuple[list[Located], bool]:
        source = change.source
        try:
            if source.needs_rereading:
                self.provider.reader(source.name).verify(source.position)
                return self._restart(db, change, disowned=False)
            if self._reader is None:
                self._reader = self.provider.reader(source.name)
                if source.position:
                    self._reader.seek(source.position, with_jobs=False)
                self._details, self._inherited = self._reader.details, _inherited(db, source)
            return self._reader.scan()
        except Gap as gap:
            was_edited = source.is_present and gap.reason is not GapReason.DELETED
            return self._restart(db, change, disowned=was_edited)

    def _restart(self, db: Db, change: Change, *, disowned: bool) -> tuple[list[Located], bool]:
        """``disowned``: the file was changed in place, so what it no longer says is to go."""
        source = change.source
        self._reader, self._details = self.provider.reader(source.name), Details()
        self._inherited = _inherited(db, source)
        located, more = self._reader.scan()
        prose = set(self._prose_in(located))  # Not just its first, which a salvage may have lost.
        if not (prose or more) or not (disowned or _first_prose(db, source) in prose):
            source.floor = source.next_sequence  # Nothing takes the old prose's place.
        self._inherited = _inherited(db, source)
        if not self._inherited:
            source.floor = 1
            source.started_at = source.updated_at = source.compacted = None
            source.title = source.given_name = source.cwd = source.project = None
        source.next_sequence, source.messages = source.floor, len(self._inherited)
        source.skipped = source.input_tokens = source.output_tokens = 0
        source.is_present, source.needs_rereading, source.last_usage = True, False, None
        change.restarts = True
        return located, more

    def _prose_in(self, located: Sequence[Located]) -> Iterator[int]:
        said = _said_in(located)
        prose = (each for each in said if role_of(each) is not Role.TOOL and _is_worth_a_row(each))
        return filterfalse((self._pruned | self._inherited).__contains__, map(identity_in, prose))

    def _take(self, located: Sequence[Located], change: Change, written_at: float) -> None:
        source = change.source
        titles = source.title, source.given_name
        if written_at and _is_undated(located):  # Else no date would find them.
            source.updated_at = max(written_at, source.updated_at or 0)
        for locator, entries in located:
            for entry in entries:
                if isinstance(entry, Said):
                    self._add(entry, locator, change)
                elif isinstance(entry, Usage):
                    _spend(source, entry)
                elif isinstance(entry, Details):
                    _learn(source, entry, self._details)
                    self._details = entry
                elif isinstance(entry, Damage):
                    source.skipped += 1
        _learn(source, self.provider.beside(source.name), Details())
        if change.restarts or titles != (source.title, source.given_name):
            change.retitle(self._pruned)

    def _add(self, entry: Said, locator: bytes, change: Change) -> None:
        source, identity, role = change.source, identity_in(entry), role_of(entry)
        if identity in self._inherited or not _is_worth_a_row(entry):
            return
        sequence, source.next_sequence = source.next_sequence, source.next_sequence + 1
        if isinstance(entry, Compaction):
            source.compacted = sequence
        if identity in self._pruned:
            return
        at = entry.at or source.updated_at  # The oldest formats give no time to most records.
        if at:
            source.started_at = min(at, source.started_at or at)
            source.updated_at = max(at, source.updated_at or at)
        source.messages += role is not Role.TOOL
        where = locator if role is Role.TOOL else None
        is_call = isinstance(entry, ToolCall)
        change.rows.append(
            Row(source.key(sequence), role, at, identity, text_of(entry), where, is_call)
        )


def _said_in(located: Sequence[Located]) -> Iterator[Said]:
    return (entry for _, entries in located for entry in entries if isinstance(entry, Said))


def _is_undated(located: Sequence[Located]) -> bool:
    return any(_said_in(located)) and not any(each.at for each in _said_in(located))


def _learn(source: Source, details: Details, before: Details) -> None:
    """Only what is news: a reader that began in the middle may hold an old title."""
    for theirs, ours in _DETAILS.items():
        if (value := getattr(details, theirs)) and value != getattr(before, theirs):
            setattr(source, ours, clipped(value, _LONGEST_DETAIL))
    if details.cwd and not source.cwd:
        source.cwd, source.project = details.cwd, scrub(project_of(details.cwd))


def _is_worth_a_row(entry: Said) -> bool:
    return isinstance(entry, (ToolCall, Compaction)) or bool(
        entry.text and not entry.text.isspace()
    )


def _spend(source: Source, usage: Usage) -> None:
    last = source.last_usage and msgspec.msgpack.decode(source.last_usage, type=Usage)
    replaced = last if last and last.id == usage.id else Usage("", 0, 0)
    source.input_tokens += usage.input_tokens - replaced.input_tokens
    source.output_tokens += usage.output_tokens - replaced.output_tokens
    source.last_usage = msgspec.msgpack.encode(usage)


def _inherited(db: Db, source: Source) -> frozenset[int]:
    if source.floor == 1:
        return frozenset()
    rows = db.select("identity", Table.PROSE, BETWEEN, *source.keys(1, source.floor - 1))
    return frozenset(identity for (identity,) in rows)


def _first_prose(db: Db, source: Source) -> int | None:
    first = f"{BETWEEN} ORDER BY key LIMIT 1"
    rows = list(db.select("identity", Table.PROSE, first, *source.keys(source.floor)))
    return rows[0][0] if rows else None
