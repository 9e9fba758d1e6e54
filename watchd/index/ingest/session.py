"""Reading one session onward from where the index left it, or again from its start."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from watchd.index.ingest.backlog import IndexJob, has_grown, is_untouched
from watchd.index.ingest.comparing import Comparison, Differs
from watchd.index.ingest.duplicates import CopyFilter, RepeatFilter
from watchd.index.ingest.edits import LogCheck
from watchd.index.ingest.matching import DraftRow, Drafts, MergeCause, drafts_of
from watchd.index.ingest.merging import AbsentRows, Merge, append
from watchd.index.ingest.noting import NoteTaker
from watchd.index.storage.notes import Notes
from watchd.index.storage.schema import Db, Document, Role
from watchd.index.storage.writing import Change
from watchd.model import Damage, Details, Prompt, Usage
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import READING
from watchd.providers.reading import Located, Reader
from watchd.tail.marks import Gap
from watchd.tail.records import scrub
from watchd.util.projects import project_of
from watchd.util.text import clip

_DETAILS = {"name": "given_name"} | {x: x for x in ("title", "branch", "model", "parent_id")}
_LONGEST_DETAIL = 1000


class SessionIndexer:
    """Turns a session into changes, a batch at a time.

    It keeps its reader, and can be used again while ``document`` is what the index has.
    """

    def __init__(self, provider: Provider, document: Document, pruned: frozenset[int]) -> None:
        self.document = document
        self.provider = provider
        #: The last job read the session again, because its files had changed otherwise than grown.
        self.was_rewritten = False
        self._pruned = pruned
        self._log_check = LogCheck(provider)
        self._reader: Reader | None = None
        self._details = Details()
        self._notes = NoteTaker(document, from_start=not document.position)
        self._missed_rewind = False
        self._absent: AbsentRows | None = None
        self._has_more = False
        # The rest lasts for one job, whose earlier steps may not be committed yet.
        self._repeats = RepeatFilter(document, pruned, from_start=False)
        self._comparison: Comparison | None = None
        self._merge: Merge | None = None
        #: While the session is read again: the document as it was before.
        self._before: Document | None = None
        #: The readers of its shorter copies, whose turn comes after the main one's.
        self._copies: deque[Reader] = deque()
        self._copy_filter: CopyFilter | None = None

    def step(self, db: Db, job: IndexJob) -> Change:
        """Raises Gap if the session goes or changes meanwhile, and OSError if it is unreadable."""
        old = self.document
        change = Change(document := replace(old, place=os.fsencode(self.provider.place)))
        if self._copies and not self._has_more:
            self._read_copy(change)
        else:
            self._read_main(db, job, change)
        is_done = not (self._has_more or self._copies)
        if is_done and self._merge:
            self._finish_merge(self._merge, change)
        if is_done and self._before:
            self._finish_rereading(self._before, change)
        if is_done:
            self._merge = self._comparison = self._before = self._copy_filter = None
        if not change.retitles and _titles(old) != _titles(document):
            change.retitle(self._pruned)
        if not self._before:  # Rereading that is cut short begins again, and needs the old values.
            assert self._reader is not None
            document.position, document.written_at = self._reader.position, job.extent.written_at
            document.reading, document.needs_rereading = READING, self._missed_rewind
            self._write_notes(self._reader, change)
        document.size = job.extent.size if is_done else -1
        self.document = document
        if is_done:
            self._repeats = RepeatFilter(document, self._pruned, from_start=False)
        return change.seal()

    def _read_main(self, db: Db, job: IndexJob, change: Change) -> None:
        document = change.document
        try:
            self._take(db, job, change, *self._scan(db, job, document))
        except Differs:
            assert self._before is not None
            batch = self._reread(db, job, document, self._before, may_compare=False)
            self._take(db, job, change, *batch)

    def _take(
        self, db: Db, job: IndexJob, change: Change, located: list[Located], more: bool
    ) -> None:
        document, is_first, self._has_more = change.document, not self._has_more, more
        drafts = drafts_of(located, self.provider, document.updated_at)
        if drafts and job.extent.written_at and not any(each.entry.at for each in drafts):
            # With no time at all, no search by date would find them.
            document.updated_at = max(job.extent.written_at, document.updated_at or 0)
            drafts = drafts_of(located, self.provider, document.updated_at)
        drafts, records = self._repeats.take(db, drafts, located)
        self._take_details(records, document)
        _attribute_to_parent(drafts, document)
        if self._copy_filter:
            self._copy_filter.take(drafts, located)
        if is_first and not self._before:
            self._absent = self._absent or AbsentRows(db, self.document)
            if self._absent.may_include(drafts, more=self._has_more):
                self._merge = Merge(db, self.document, self._pruned, MergeCause())
        if self._merge:
            self._merge.take(drafts, located, change, more=self._has_more)
        elif self._comparison:
            append(self._comparison.take(db, drafts, document, more=more), change, self._pruned)
        else:
            append(drafts, change, self._pruned)
        self._missed_rewind |= not self._notes.can_take(records)
        self._notes.take(records, drafts)

    def _write_notes(self, reader: Reader, change: Change) -> None:
        document, old = change.document, change.document.notes
        document.notes = self._notes.pack(reader.details, reader.turns, self._pruned)
        if self.was_rewritten and old != document.notes:
            change.erases |= not Notes.unpack(old).reasons <= Notes.unpack(document.notes).reasons

    def _read_copy(self, change: Change) -> None:
        """Its prose is stored as kept. A tool's text could be fetched only from the main file."""
        assert self._merge is not None and self._copy_filter is not None
        reader, more = self._copies.popleft(), True
        self._copy_filter.next_copy()
        prose: list[DraftRow] = []
        records: list[Located] = []
        with suppress(Gap, OSError):  # What the index has of an unreadable copy stays kept.
            while more:
                located, more = reader.scan()
                drafts = self._copy_filter.take(drafts_of(located, self.provider, None), located)
                prose += (each for each in drafts if each.role is not Role.TOOL)
                records += filter(self._copy_filter.is_new, located)
        _attribute_to_parent(prose, change.document)
        self._merge.take_from_copy(prose, records, change)

    def _scan(self, db: Db, job: IndexJob, document: Document) -> tuple[list[Located], bool]:
        if self._has_more and self._reader:
            return self._reader.scan()
        old, self.was_rewritten = self.document, False
        if self._can_go_on(job, document):
            with suppress(Gap):
                if self._reader is None:
                    self._reader = next(self.provider.indexing.text_readers(old.name))
                    if old.position:
                        self._reader.seek(old.position, with_jobs=False)
                    self._details = self._reader.details
                located, more = self._reader.scan()
                if self._notes.can_take(located):
                    return located, more
        self.provider.indexing.forget(old.name)
        return self._reread(db, job, document, old, may_compare=True)

    def _reread(
        self, db: Db, job: IndexJob, document: Document, old: Document, *, may_compare: bool
    ) -> tuple[list[Located], bool]:
        self._reader, *copies = _readers_of(job)
        self._copies, self._copy_filter = deque(copies), CopyFilter() if copies else None
        self._before, self._details = old, Details()
        self._notes, self._missed_rewind = NoteTaker(old, from_start=True), False
        self._repeats = RepeatFilter(old, self._pruned, from_start=True)
        cause = MergeCause(True, old.reading != READING, is_untouched(old, job.extent))
        self.was_rewritten = not cause.may_decode_otherwise
        if may_compare and not (copies or self._pruned or cause.renews):
            self._comparison = Comparison(old)
        else:
            self._comparison, self._merge = None, Merge(db, old, self._pruned, cause)
            document.messages = self._merge.prose_count
        document.skipped = document.input_tokens = document.output_tokens = 0
        document.started_at = document.updated_at = document.compacted = document.last_usage = None
        document.is_present = document.needs_rereading = True
        return self._reader.scan()

    def _can_go_on(self, job: IndexJob, document: Document) -> bool:
        """Whether all that was read still stands. It also gives ``document`` its new stamp."""
        old, extent = self.document, job.extent
        is_unchanged = is_untouched(old, extent) and job.checksum in (None, old.stamp)
        document.changed_at = extent.changed_at
        if is_unchanged:
            has_same_past = True
        elif extent.stamp is not None and extent.seekable:
            has_same_past = self._log_check.update(document, extent, extent.stamp)
        else:
            document.stamp = extent.stamp if job.checksum is None else job.checksum
            # A position in a store says nothing of its text, and seeking reads it all anyway.
            can_resume = extent.seekable or (self._reader is not None and not extent.is_rewritten)
            has_same_past = can_resume and document.stamp in (None, old.stamp)
        if old.needs_rereading or (old.position and old.reading != READING):
            return False
        if not old.position or old.size < 0:  # It is new, or its first reading was cut short.
            return len(_readers_of(job)) == 1
        is_same_place = old.place == document.place
        return is_same_place and has_same_past and (is_unchanged or has_grown(old, extent))

    def _take_details(self, located: Sequence[Located], document: Document) -> None:
        usages = []
        for entry in chain.from_iterable(map(attrgetter("entries"), located)):
            if type(entry) is Usage:
                usages.append(entry)
            elif type(entry) is Details:
                self._apply_details(document, entry, self._details)
                self._details = entry
            elif type(entry) is Damage:
                document.skipped += 1
        if usages:
            _add_usages(document, usages)
        self._apply_details(document, self.provider.sidecar_details(document.name), Details())

    def _apply_details(self, document: Document, details: Details, before: Details) -> None:
        """Only those that have changed: a reader that began in the middle may hold an old title."""
        for theirs, ours in _DETAILS.items():
            if (value := getattr(details, theirs)) and value != getattr(before, theirs):
                setattr(document, ours, clip(value, _LONGEST_DETAIL))
        if details.cwd and (not document.cwd or (self._before and not self._details.cwd)):
            document.cwd, document.project = details.cwd, scrub(project_of(details.cwd))

    def _finish_merge(self, merge: Merge, change: Change) -> None:
        merge.finish(change)
        self._notes.keep_those_of(merge.absent_rows)
        self._pruned, self._absent = merge.tombstones, None

    def _finish_rereading(self, before: Document, change: Change) -> None:
        assert self._reader is not None
        document, details = change.document, self._reader.details
        if not (self._merge and self._merge.keeps_prose):  # Else they may be of what was kept.
            document.title = document.title if details.title else None
            document.given_name = document.given_name if details.name else None
        titles = zip(_titles(before), _titles(document), strict=True)
        change.erases |= any(old not in (None, new) for old, new in titles)
        change.retitle(self._pruned)


def _readers_of(job: IndexJob) -> list[Reader]:
    return [
        reader for each in job.providers for reader in each.indexing.text_readers(job.session_id)
    ]


def _attribute_to_parent(drafts: Drafts, document: Document) -> None:
    """A subagent is given its instructions in the user's role."""
    for draft in drafts if document.parent_id else ():
        if isinstance(draft.entry, Prompt) and not draft.entry.is_typed:
            draft.role = Role.SYSTEM


def _titles(document: Document) -> tuple[str | None, str | None]:
    return document.title, document.given_name


def _add_usages(document: Document, usages: Sequence[Usage]) -> None:
    """A reply's usage may be written several times, and the last one counts."""
    last = document.last_usage and msgspec.msgpack.decode(document.last_usage, type=Usage)
    for usage in usages:
        if last and last.id == usage.id:
            document.input_tokens -= last.input_tokens
            document.output_tokens -= last.output_tokens
        document.input_tokens += usage.input_tokens
        document.output_tokens += usage.output_tokens
        last = usage
    document.last_usage = msgspec.msgpack.encode(last)
