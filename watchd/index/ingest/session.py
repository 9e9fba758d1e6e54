"""Reading one session onward from where the index left it, or again from its start."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from watchd.index.ingest.matching import DraftRow, MergeCause, draft_of
from watchd.index.ingest.merging import AbsentRows, Merge, append
from watchd.index.storage.entries import TextEntry
from watchd.index.storage.schema import Db, Document
from watchd.index.storage.writing import Change
from watchd.model import Compaction, Damage, Details, ToolCall, Usage, clip
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import READING
from watchd.providers.reading import Located, Reader, SizeAndTime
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

    def __init__(self, provider: Provider, document: Document, pruned: frozenset[int]) -> None:
        self.document = document
        self.provider = provider
        self._pruned = pruned
        self._reader: Reader | None = None
        self._details = Details()
        self._absent: AbsentRows | None = None
        #: It lasts until the end of the file, since the steps before that may not be committed.
        self._merge: Merge | None = None
        self._has_more = False
        #: While the session is read again: the source as it was before.
        self._before: Document | None = None

    def step(self, db: Db, extent: SizeAndTime) -> Change:
        """Raises Gap if the session goes or changes meanwhile, and OSError if it is unreadable."""
        change = Change(replace(self.document, place=os.fsencode(self.provider.place)))
        document = change.document
        located, more = self._next(db, document, extent)
        self._put(db, self._take(located, document, extent.written_at), located, change, more=more)
        if self._merge and not more:
            self._merge.finish(change)
        if self._before and not more:
            self._finish_rereading(change, self._before)
        elif (self.document.title, self.document.given_name) != (
            document.title,
            document.given_name,
        ):
            change.retitle(self._pruned)
        if not self._before:  # One that is cut short begins again, and needs these as they were.
            assert self._reader is not None
            document.position, document.written_at = self._reader.position, extent.written_at
            document.reading, document.needs_rereading = READING, False
        if self._merge and not more:
            self._pruned = self._merge.tombstones
            self._merge = self._absent = None
        document.changed_at, document.stamp = extent.changed_at, extent.stamp
        document.size = -1 if more else extent.size
        self.document, self._has_more = document, more
        return change.seal()

    def _next(self, db: Db, document: Document, extent: SizeAndTime) -> tuple[list[Located], bool]:
        if self._has_more and self._reader:
            return self._reader.scan()
        if self._has_only_grown(extent):
            with suppress(Gap):
                if self._reader is None:
                    self._reader = self.provider.reader(document.name)
                    if document.position:
                        self._reader.seek(document.position, with_jobs=False)
                    self._details = self._reader.details
                return self._reader.scan()
        if extent.size <= document.size:
            self.provider.forget(document.name)
        self._reader, self._details = self.provider.reader(document.name), Details()
        self._before = self.document
        cause = MergeCause(True, document.reading != READING, _is_untouched(document, extent))
        self._merge = Merge(db, self.document, self._pruned, cause)
        document.messages = self._merge.prose_count
        document.skipped = document.input_tokens = document.output_tokens = 0
        document.started_at = document.updated_at = document.compacted = document.last_usage = None
        document.is_present = document.needs_rereading = True
        return self._reader.scan()

    def _has_only_grown(self, extent: SizeAndTime) -> bool:
        """As far as its extent tells. The reader then checks its position."""
        old = self.document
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

    def _take(
        self, located: Sequence[Located], document: Document, written_at: float
    ) -> list[DraftRow]:
        if written_at and _is_undated(located):  # Else no date would find them.
            document.updated_at = max(written_at, document.updated_at or 0)
        drafts, latest = [], document.updated_at
        for record in located:
            for entry in record.entries:
                if isinstance(entry, TextEntry):
                    if _is_worth_a_row(entry):
                        # The oldest formats give no time to most records.
                        drafts.append(draft_of(entry, record, self.provider, entry.at or latest))
                        latest = max(entry.at or 0, latest or 0) or None
                elif isinstance(entry, Usage):
                    _add_usage(document, entry)
                elif isinstance(entry, Details):
                    self._apply_details(document, entry, self._details)
                    self._details = entry
                elif isinstance(entry, Damage):
                    document.skipped += 1
        self._apply_details(document, self.provider.sidecar_details(document.name), Details())
        return drafts

    def _put(
        self,
        db: Db,
        drafts: list[DraftRow],
        located: Sequence[Located],
        change: Change,
        *,
        more: bool,
    ) -> None:
        if self._absent is None:
            self._absent = AbsentRows(db, self.document)
        if not (self._merge or self._has_more) and self._absent.may_include(drafts, more=more):
            self._merge = Merge(db, self.document, self._pruned, MergeCause())
        if self._merge:
            self._merge.take(drafts, located, change, more=more)
        else:
            append(drafts, change, self._pruned)

    def _finish_rereading(self, change: Change, before: Document) -> None:
        assert self._merge is not None and self._reader is not None
        document, details = change.document, self._reader.details
        if not self._merge.keeps_prose:  # Else the titles may be those of what was kept.
            document.title = document.title if details.title else None
            document.given_name = document.given_name if details.name else None
        change.erases |= before.title not in (None, document.title)
        change.erases |= before.given_name not in (None, document.given_name)
        change.retitle(self._pruned)
        self._before = None

    def _apply_details(self, document: Document, details: Details, before: Details) -> None:
        """Only what is news: a reader that began in the middle may hold an old title."""
        for theirs, ours in _DETAILS.items():
            if (value := getattr(details, theirs)) and value != getattr(before, theirs):
                setattr(document, ours, clip(value, _LONGEST_DETAIL))
        if details.cwd and (not document.cwd or (self._before and not self._details.cwd)):
            document.cwd, document.project = details.cwd, scrub(project_of(details.cwd))


def _is_untouched(document: Document, extent: SizeAndTime) -> bool:
    is_same = (document.size, document.written_at) == extent[:2]
    return is_same and document.changed_at in (None, extent.changed_at)


def _said_in(located: Sequence[Located]) -> Iterator[TextEntry]:
    return (entry for each in located for entry in each.entries if isinstance(entry, TextEntry))


def _is_undated(located: Sequence[Located]) -> bool:
    return any(_said_in(located)) and not any(each.at for each in _said_in(located))


def _is_worth_a_row(entry: TextEntry) -> bool:
    return isinstance(entry, (ToolCall, Compaction)) or bool(
        entry.text and not entry.text.isspace()
    )


def _add_usage(document: Document, usage: Usage) -> None:
    last = document.last_usage and msgspec.msgpack.decode(document.last_usage, type=Usage)
    replaced = last if last and last.id == usage.id else Usage("", 0, 0)
    document.input_tokens += usage.input_tokens - replaced.input_tokens
    document.output_tokens += usage.output_tokens - replaced.output_tokens
    document.last_usage = msgspec.msgpack.encode(usage)
