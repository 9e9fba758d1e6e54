"""Reading one session onward from where the index left it, or again from its start."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from watchd.index.ingest.matching import Cause, Draft, draft_of
from watchd.index.ingest.merging import Absent, Merge, append
from watchd.index.storage.entries import Said
from watchd.index.storage.schema import Db, Document
from watchd.index.storage.writing import Change
from watchd.model import Compaction, Damage, Details, ToolCall, Usage, clipped
from watchd.providers.base import Located, Provider, Reader, SizeAndTime
from watchd.providers.kit.decoding import READING
from watchd.tail.marks import Gap
from watchd.tail.records import scrub
from watchd.util.projects import project_of

_DETAILS = {
    "title": "title",
    "name": "given_name",
    "branch": "branch",
    "model": "model",
    "parent_id": "parent_id",
}
_LONGEST_DETAIL = 1000


class SessionIndexer:
    """It can be kept, and asked again for as long as ``source`` is what the index has."""

    def __init__(self, provider: Provider, source: Document, pruned: frozenset[int]) -> None:
        self.source = source
        self.provider = provider
        self._pruned = pruned
        self._reader: Reader | None = None
        self._details = Details()
        self._absent: Absent | None = None
        #: It lasts until the end of the file, since the steps before that may not be committed.
        self._merge: Merge | None = None
        self._has_more = False
        #: While the session is read again: the source as it was before.
        self._before: Document | None = None

    def step(self, db: Db, extent: SizeAndTime) -> Change:
        """Raises Gap if the session goes or changes meanwhile, and OSError if it is unreadable."""
        change = Change(replace(self.source, place=os.fsencode(self.provider.place)))
        source = change.source
        located, more = self._next(db, source, extent)
        self._put(db, self._take(located, source, extent.written_at), located, change, more=more)
        if self._merge and not more:
            self._merge.finish(change)
        if self._before and not more:
            self._finish_rereading(change, self._before)
        elif (self.source.title, self.source.given_name) != (source.title, source.given_name):
            change.retitle(self._pruned)
        if not self._before:  # One that is cut short begins again, and needs these as they were.
            assert self._reader is not None
            source.position, source.written_at = self._reader.position, extent.written_at
            source.reading, source.needs_rereading = READING, False
        if self._merge and not more:
            self._pruned = self._merge.tombstones
            self._merge = self._absent = None
        source.changed_at, source.stamp = extent.changed_at, extent.stamp
        source.size = -1 if more else extent.size
        self.source, self._has_more = source, more
        return change.sealed()

    def _next(self, db: Db, source: Document, extent: SizeAndTime) -> tuple[list[Located], bool]:
        if self._has_more and self._reader:
            return self._reader.scan()
        if self._has_only_grown(extent):
            with suppress(Gap):
                if self._reader is None:
                    self._reader = self.provider.reader(source.name)
                    if source.position:
                        self._reader.seek(source.position, with_jobs=False)
                    self._details = self._reader.details
                return self._reader.scan()
        if extent.size <= source.size:
            self.provider.forget(source.name)
        self._reader, self._details = self.provider.reader(source.name), Details()
        self._before = self.source
        cause = Cause(True, source.reading != READING, _is_untouched(source, extent))
        self._merge = Merge(db, self.source, self._pruned, cause)
        source.messages = self._merge.prose_count
        source.skipped = source.input_tokens = source.output_tokens = 0
        source.started_at = source.updated_at = source.compacted = source.last_usage = None
        source.is_present = source.needs_rereading = True
        return self._reader.scan()

    def _has_only_grown(self, extent: SizeAndTime) -> bool:
        """As far as its extent tells. The reader then checks its position."""
        old = self.source
        if old.needs_rereading or (old.position and old.reading != READING):
            return False
        if not old.position or old.size < 0:
            return True
        if old.place != os.fsencode(self.provider.place) or old.stamp not in (None, extent.stamp):
            return False
        if extent.size > old.size and not extent.is_rewritten:
            # A store's position says nothing of its text, and seeking in it reads all anyway.
            return extent.seekable or self._reader is not None
        return _is_untouched(old, extent)

    def _take(self, located: Sequence[Located], source: Document, written_at: float) -> list[Draft]:
        if written_at and _is_undated(located):  # Else no date would find them.
            source.updated_at = max(written_at, source.updated_at or 0)
        drafts, latest = [], source.updated_at
        for record in located:
            for entry in record.entries:
                if isinstance(entry, Said):
                    if _is_worth_a_row(entry):
                        # The oldest formats give no time to most records.
                        drafts.append(draft_of(entry, record, self.provider, entry.at or latest))
                        latest = max(entry.at or 0, latest or 0) or None
                elif isinstance(entry, Usage):
                    _spend(source, entry)
                elif isinstance(entry, Details):
                    self._learn(source, entry, self._details)
                    self._details = entry
                elif isinstance(entry, Damage):
                    source.skipped += 1
        self._learn(source, self.provider.sidecar_details(source.name), Details())
        return drafts

    def _put(
        self, db: Db, drafts: list[Draft], located: Sequence[Located], change: Change, *, more: bool
    ) -> None:
        if self._absent is None:
            self._absent = Absent(db, self.source)
        if not (self._merge or self._has_more) and self._absent.may_include(drafts, more=more):
            self._merge = Merge(db, self.source, self._pruned, Cause())
        if self._merge:
            self._merge.take(drafts, located, change, more=more)
        else:
            append(drafts, change, self._pruned)

    def _finish_rereading(self, change: Change, before: Document) -> None:
        assert self._merge is not None and self._reader is not None
        source, details = change.source, self._reader.details
        if not self._merge.keeps_prose:  # Else the titles may be those of what was kept.
            source.title = source.title if details.title else None
            source.given_name = source.given_name if details.name else None
        change.erases |= before.title not in (None, source.title)
        change.erases |= before.given_name not in (None, source.given_name)
        change.retitle(self._pruned)
        self._before = None

    def _learn(self, source: Document, details: Details, before: Details) -> None:
        """Only what is news: a reader that began in the middle may hold an old title."""
        for theirs, ours in _DETAILS.items():
            if (value := getattr(details, theirs)) and value != getattr(before, theirs):
                setattr(source, ours, clipped(value, _LONGEST_DETAIL))
        if details.cwd and (not source.cwd or (self._before and not self._details.cwd)):
            source.cwd, source.project = details.cwd, scrub(project_of(details.cwd))


def _is_untouched(source: Document, extent: SizeAndTime) -> bool:
    is_same = (source.size, source.written_at) == extent[:2]
    return is_same and source.changed_at in (None, extent.changed_at)


def _said_in(located: Sequence[Located]) -> Iterator[Said]:
    return (entry for each in located for entry in each.entries if isinstance(entry, Said))


def _is_undated(located: Sequence[Located]) -> bool:
    return any(_said_in(located)) and not any(each.at for each in _said_in(located))


def _is_worth_a_row(entry: Said) -> bool:
    return isinstance(entry, (ToolCall, Compaction)) or bool(
        entry.text and not entry.text.isspace()
    )


def _spend(source: Document, usage: Usage) -> None:
    last = source.last_usage and msgspec.msgpack.decode(source.last_usage, type=Usage)
    replaced = last if last and last.id == usage.id else Usage("", 0, 0)
    source.input_tokens += usage.input_tokens - replaced.input_tokens
    source.output_tokens += usage.output_tokens - replaced.output_tokens
    source.last_usage = msgspec.msgpack.encode(usage)
