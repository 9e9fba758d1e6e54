"""Working off a backlog, in batches each of which is committed whole with its position."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

import apsw
from msgspec.structs import replace

from watchd.discovery.provider_errors import ProviderErrors
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import IndexJob, Name, problem_with
from watchd.index.ingest.session import SessionIndexer
from watchd.index.storage import writing
from watchd.index.storage.database import WriteTarget
from watchd.index.storage.schema import Document
from watchd.index.storage.writing import Change
from watchd.providers.kit.readers.jsonl import BATCH_BYTES
from watchd.system import malloc
from watchd.tail.marks import Gap

_COMMIT_AT_CHARACTERS = 6 << 20
_MOST_CHARACTERS = 2 * _COMMIT_AT_CHARACTERS
_KEPT_SESSIONS = 128  # More than are ever active at once, or each would evict the next.

#: Is told how many more bytes have been read, and which sessions are now finished.
Progress = Callable[[int, list[Name]], None]


class BatchIndexer:
    """Reads the sessions of a backlog. Calls block, and one thread at a time may make them."""

    def __init__(self, target: WriteTarget, *, bulk: bool = False) -> None:
        self.problems: dict[Name, str] = {}
        self._target, self._bulk = target, bulk
        self._faults = ProviderErrors()
        self._has_merged = False
        self._sessions: OrderedDict[Name, SessionIndexer] = OrderedDict()

    def register(self, jobs: Sequence[IndexJob]) -> None:
        with self._target.reading() as db:
            new = [job for job in jobs if db.document(*job.name) is None]
        if new:
            with self._target.writing() as db:
                for job in reversed(new):
                    writing.register(db, Document(0, *job.name, os.fsencode(job.provider.place)))

    def run(self, jobs: list[IndexJob], budget: Budget, progress: Progress | None = None) -> int:
        """Returns how many of the jobs the budget left undone."""
        self.register(jobs)
        batch, subagents = _Batch(self._target, self._bulk, progress), list[IndexJob]()
        for done, job in enumerate(jobs):
            if not self._read(job, batch, budget, subagents):
                batch.commit()
                return len(jobs) - done
        batch.commit()
        if self._has_merged:  # That held all of a session's rows.
            malloc.give_back()
            self._has_merged = False
        return self.run(subagents, budget) if subagents else 0

    def mark_deleted(self, names: Iterable[Name]) -> None:
        """A session whose transcript is gone keeps its prose."""
        for name in names:
            self.problems.pop(name, None)
            with self._target.writing() as db:
                if document := db.document(*name):
                    change = Change(replace(document, is_present=False, needs_rereading=True))
                    change.lose(db.rows_of(document))
                    writing.commit(db, [change.seal()])

    def _read(self, job: IndexJob, batch: "_Batch", budget: Budget, later: list[IndexJob]) -> bool:
        self.problems.pop(job.name, None)
        left = job.weight
        session = self._session_indexer(job)
        while session and not budget.is_spent() and (change := self._step(job, session)):
            left -= (read := min(left, BATCH_BYTES))
            batch.add(change, read)
            if change.document.size >= 0:
                self._keep(job.name, session)
                if session.was_rewritten:
                    later += _subagent_jobs(job, change.document)
                    self._has_merged = True
                break
        else:
            if budget.is_spent():
                return False
        batch.finish(job.name, left)
        return True

    def _step(self, job: IndexJob, session: SessionIndexer) -> Change | None:
        with self._target.reading() as db:
            try:
                return session.step(db, job)
            except Gap:
                pass  # It went or changed under the read, and the next round will show which.
            except OSError as error:
                self.problems[job.name] = problem_with(error)
            except apsw.Error:
                raise
            except Exception as error:
                if not self._faults.messages:  # A garbled row of the index would fail like this.
                    db.check_pages()
                self._faults.note(job.provider, error)
                self.problems[job.name] = (
                    f"{job.provider.title}'s session {job.session_id} failed with "
                    f"{type(error).__name__} (CCWATCH_DEBUG=1 shows where)"
                )
        return None

    def _session_indexer(self, job: IndexJob) -> SessionIndexer | None:
        with self._target.reading() as db:
            document = db.document(*job.name)
        kept = self._sessions.pop(job.name, None)
        if document is None:  # The index has been removed or set aside.
            return None
        if kept and kept.document.revision == document.revision and kept.provider is job.provider:
            return kept
        try:
            return SessionIndexer(job.provider, document, self._target.tombstones.of(document))
        except OSError as error:
            self.problems[job.name] = problem_with(error)
            return None

    def _keep(self, name: Name, session: SessionIndexer) -> None:
        if not self._bulk:
            self._sessions[name] = session
            if len(self._sessions) > _KEPT_SESSIONS:
                self._sessions.popitem(last=False)


def _subagent_jobs(job: IndexJob, parent: Document) -> list[IndexJob]:
    """An edit may concern the subagents in a session's file, whose extents do not show it."""
    provider = job.provider
    return [
        IndexJob([provider], each, provider.extent(each), 0, checksum=parent.stamp)
        for each in provider.embedded_subagents(job.session_id)
    ]


class _Batch:
    def __init__(self, target: WriteTarget, bulk: bool, progress: Progress | None) -> None:
        self._target, self._bulk, self._progress = target, bulk, progress
        self._changes: list[Change] = []
        self._finished: list[Name] = []
        self._characters = self._read = 0

    def add(self, change: Change, read: int) -> None:
        self._changes.append(change)
        self._read += read
        self._characters += sum(map(len, change.words))
        if self._characters < _COMMIT_AT_CHARACTERS:
            return
        # Reading on is better than waiting for another writer.
        is_taken = self._target.overlay is None and self._target.database.is_taken()
        if self._characters >= _MOST_CHARACTERS or not is_taken:
            self.commit()

    def finish(self, name: Name, read: int) -> None:
        self._finished.append(name)
        self._read += read

    def commit(self) -> None:
        if self._changes:
            with self._target.writing() as db:
                for change in self._changes:
                    if change.pruned and db.top == "main":
                        self._target.tombstones.add(change.document, change.pruned)
                writing.commit(db, self._changes, bulk=self._bulk)
        if self._progress:
            self._progress(self._read, self._finished)
        self._changes, self._finished = [], []
        self._characters = self._read = 0
