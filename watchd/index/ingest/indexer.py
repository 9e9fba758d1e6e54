"""Keeps the index fresh: by itself in the daemon, and before any request reads it."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

from watchd.discovery.changes import ChangeWatcher
from watchd.errors import ReadOnly, WatchError
from watchd.index.budget import Budget, Throttle
from watchd.index.ingest.backlog import (
    Backlog,
    ChangedSessions,
    Hints,
    IndexJob,
    Name,
    find_backlog,
)
from watchd.index.ingest.batches import BatchIndexer
from watchd.index.ingest.bulk import BulkIndexer
from watchd.index.ingest.edits import DatabaseCheck, check_side_files
from watchd.index.ingest.memory import MemoryIndexer
from watchd.index.pruning import vacuum_if_edited
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage.database import FAULTS, IndexDatabase, WriteTarget, is_damage
from watchd.index.storage.salvage import finish_salvage, salvage
from watchd.index.storage.schema import Db
from watchd.index.storage.writing import mark_for_rereading, merge_some
from watchd.providers.base import Provider
from watchd.settings.paths import Home
from watchd.tail.notify import Notifier
from watchd.util.log import log

T = TypeVar("T")
_ListProviders = Callable[[], Awaitable[Sequence[Provider]]]

BULK_BYTES = 12 << 20
_START_SECONDS = 2.0  # Whoever started the daemon is served first.
_SETTLE_SECONDS = 1.0  # Between rounds. A request starts one at once, so nobody waits for it.
_MERGE_PAUSE_SECONDS = 0.01
_RETRY_SECONDS = 15.0
_NEWS_SECONDS = 600.0  # For so long after a salvage, results warn of it.
_VACUUM_SHARE_OF_TIME = 0.05


class Indexer:
    """Brings the index up to date in rounds, of which one runs at a time."""

    def __init__(self, home: Home, notifier: Notifier, tasks: TaskGroup) -> None:
        self.database = IndexDatabase(home)
        self.bulk: BulkIndexer | None = None
        self.embedding = Embedding(self.database, tasks, self.try_repair)
        #: Why the last round could not write.
        self.failure: WatchError | None = None
        self.memory = MemoryIndexer(WriteTarget(self.database))
        self.checked_at: float | None = None
        #: Is called when transcripts may have changed.
        self.after_round: Callable[[], None] = lambda: None
        #: The sessions that this process may have written to the index.
        self.changes = ChangedSessions()
        #: Held by whatever writes.
        self.lock = anyio.Lock(fast_acquire=True)
        self._notifier, self._tasks = notifier, tasks
        self._threads = anyio.CapacityLimiter(8)
        self._batches = BatchIndexer(WriteTarget(self.database))
        self._budget = Budget()
        self._watchers: dict[Provider, ChangeWatcher | None] = {}
        self._is_daemon = False
        self._hints = Hints(everything=True)
        self._tokens: dict[Provider, object] = {}
        self._hinted = anyio.Event()
        self._folder_problems: dict[str, list[str]] = {}
        self._inode: int | None = None
        self._retry_at = 0.0
        self._vacuuming = Throttle(_VACUUM_SHARE_OF_TIME)
        self._salvage: tuple[float, str] | None = None

    @property
    def recent_salvage(self) -> str | None:
        at, note = self._salvage or (0.0, None)
        return note if time.time() - at < _NEWS_SECONDS else None

    @property
    def is_busy(self) -> bool:
        return self.bulk is not None or self.embedding.is_busy

    @property
    def problems(self) -> list[str]:
        return [*chain(*self._folder_problems.values()), *self._batches.problems.values()]

    async def serve(self, providers: _ListProviders | None, task_status: TaskStatus[None]) -> None:
        """The daemon's task. Without ``providers`` it indexes only when a request asks."""
        self._is_daemon = True
        task_status.started()
        await anyio.sleep(_START_SECONDS)
        while providers:
            await self.catch_up(await providers()).wait()
            self._hinted = anyio.Event()
            if not self._hints:
                await self._hinted.wait()
            await anyio.sleep(_RETRY_SECONDS if self.failure else _SETTLE_SECONDS)

    def catch_up(
        self, providers: Sequence[Provider], *, memory: bool = False, force: bool = False
    ) -> anyio.Event:
        """The event is set when all that was written until now is indexed, or left to ``bulk``."""
        self._follow(providers)
        now, done = time.monotonic(), anyio.Event()
        if force or self.database.inode() != self._inode:
            self._hints.everything = True
            self._hints.is_forced |= force
        backing_off = self.failure and now < self._retry_at and not force
        if not backing_off and (memory or self._hints or self.lock.locked()):
            self._tasks.start_soon(partial(self._round, done, memory=memory))
        else:
            done.set()
        return done

    def lacks_memory(self, db: Db) -> bool:
        """Whether memory files may have changed, which no hint tells. Blocks."""
        return self.memory.is_behind(db, list(self._watchers))

    def mark_for_rereading(self) -> None:
        """It also looks for damage that no search has met yet. Blocks."""
        with self.database.writing() as db:
            db.check_pages()
            mark_for_rereading(db)

    async def write(self, work: Callable[[], T]) -> T:
        """Run ``work`` in a thread, while nothing else of this process writes."""
        try:
            async with self.lock:
                return await self._repairing(lambda: anyio.to_thread.run_sync(work))
        except FAULTS as error:
            raise self.database.translate_error(error) from error
        finally:
            self.changes.note(None)

    async def try_repair(self, inode: int | None) -> bool:
        with suppress(*FAULTS, WatchError):
            async with self.lock:
                await self._repair(inode)
            return True
        return False

    async def in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        """Waits use other threads. Cancelling leaves the work to finish by itself."""
        return await anyio.to_thread.run_sync(
            work, *arguments, abandon_on_cancel=True, limiter=self._threads
        )

    def close(self) -> None:
        self._budget.cancel()
        self.embedding.close()
        self.database.close()
        if self.checked_at:
            self.database.flush()

    def _follow(self, providers: Sequence[Provider]) -> None:
        for retired in [each for each in self._watchers if each.is_retired]:
            self._folder_problems.pop(retired.name, None)
            if old := self._watchers.pop(retired):
                old.end()
        for provider in providers:
            if self._watchers.setdefault(provider, None) is None and self._is_daemon:
                watcher = ChangeWatcher(
                    provider,
                    self._notifier,
                    partial(self._note, provider),
                    peers=self._watchers.keys(),
                    on_side_file=partial(self._note_side_file, provider),
                )
                self._watchers[provider] = watcher
                self._tasks.start_soon(watcher.run)
        for provider, known in self._watchers.items():
            if known:
                known.flush()
            else:
                self._note(provider, None)

    def _note(self, provider: Provider, sessions: set[str] | None) -> None:
        self._hints.add(provider, sessions)
        self._hinted.set()

    def _note_side_file(self, provider: Provider, path: str) -> None:
        self._hints.side_files.setdefault(provider, set()).add(path)
        self._note(provider, set())

    async def _round(self, done: anyio.Event, *, memory: bool) -> None:
        async with self.lock:
            try:
                await self._repairing(partial(self._index_changes, memory=memory))
            except Exception as error:  # No fault of the index may end a wait.
                log.warning("Cannot index", exc_info=not isinstance(error, WatchError))
                self._fail(self.database.translate_error(error))
            else:
                self.failure, self._inode = None, self.database.inode()
                if self._is_daemon and not self.bulk:
                    self.embedding.start()
        done.set()
        self.after_round()

    async def _repairing(self, work: Callable[[], Awaitable[T]]) -> T:
        """If ``work`` meets damage, it is tried again on a repaired file."""
        inode = self.database.inode()
        try:
            return await work()
        except FAULTS as error:
            if not is_damage(error):
                raise
        await self._repair(inode)
        return await work()

    async def _repair(self, inode: int | None) -> None:
        """Replace the file that was found damaged. The caller holds ``lock``."""
        self._hints.everything = True
        if self.bulk:
            self.bulk.scope.cancel()
        self._note_salvage(await self.in_thread(salvage, self.database, inode))

    def _note_salvage(self, note: str | None) -> None:
        self._salvage = (time.time(), note) if note else self._salvage

    def _fail(self, failure: WatchError) -> None:
        self.failure, self._hints.everything = failure, True
        self._retry_at = time.monotonic() + (0 if isinstance(failure, ReadOnly) else _RETRY_SECONDS)

    async def _index_changes(self, *, memory: bool) -> None:
        began_at = time.time()
        for running in filter(None, tuple(self._watchers.values())):
            await running.settle()
        hints, self._hints = self._hints, Hints()
        for provider, watcher in self._watchers.items():
            if watcher and watcher.files_moved and provider in hints.sessions:
                hints.moved.add(provider.name)
                watcher.files_moved = False
        taken = frozenset(self.bulk.pending) if self.bulk else None
        heavy = await self.in_thread(self._read, list(self._watchers), hints, taken, memory)
        if heavy and not self.bulk:
            self.bulk = BulkIndexer(self.database.home, heavy)
            self._tasks.start_soon(self._run_bulk, self.bulk, self.database.inode())
        self.checked_at = began_at

    def _read(
        self, providers: list[Provider], hints: Hints, taken: frozenset[Name] | None, memory: bool
    ) -> list[IndexJob]:
        """Blocks. Returns the jobs to leave to workers, which already have those ``taken``."""
        if hints.everything:
            self._note_salvage(finish_salvage(self.database))
        heavy: list[IndexJob] = []
        if hints:
            self._check_side_files(providers, hints)
            backlog, checks = self._find_backlog(providers, hints)
            jobs = [job for job in backlog.jobs if job.name not in (taken or ())]
            if jobs or backlog.gone:
                self.database.check_writable()  # Before anything is read in vain.
            self._batches.register(jobs)
            self._batches.mark_deleted(backlog.gone)
            # What could not be read stays in the backlog, and would start workers without end.
            failed = self._batches.problems.keys()
            untried = [job for job in jobs if job.name not in failed]
            if sum(job.weight for job in untried) > BULK_BYTES:
                heavy = untried
            light = [job for job in jobs if not heavy or job.name in failed]
            undone = self._batches.run(light, self._budget)
            self.changes.note(None if backlog.is_whole or taken is not None else backlog.ids)
            # A new session may have run in a directory whose memory files are not known yet.
            if any(job.weight == job.extent.size for job in jobs):
                self.memory.expect_change()
            if not heavy and not undone and taken is None:
                for check in checks:
                    check.record()
                if hints.is_forced or self._vacuuming.is_due():  # Else a later round does it.
                    with self._vacuuming.timing():
                        vacuum_if_edited(self.database)
        if memory or hints.everything:
            self.memory.refresh(providers)
        return heavy

    def _check_side_files(self, providers: list[Provider], hints: Hints) -> None:
        for provider in providers:
            only = None if hints.needs_rescan(provider) else hints.side_files.get(provider, set())
            if only != set():
                edited = check_side_files(WriteTarget(self.database), provider, only)
                hints.add(provider, set(edited))

    def _find_backlog(
        self, providers: list[Provider], hints: Hints
    ) -> tuple[Backlog, list[DatabaseCheck]]:
        backlog, checks = Backlog(), []
        with self.database.reading() as db:
            for name, own, ids in hints.by_agent(providers, self._tokens):
                checks.append(check := DatabaseCheck(self.database, own, hints.is_forced))
                only = None if check.checksums else ids
                if only is None or only:
                    relist = only is None or name in hints.moved
                    found = find_backlog(
                        db, own, only, check.checksums, relist=relist, is_watched=only is not None
                    )
                    backlog.is_whole |= only is None
                    self._folder_problems[name] = found.problems
                    backlog.jobs += found.jobs
                    backlog.gone += found.gone
        backlog.jobs.sort(key=lambda job: job.extent.written_at, reverse=True)
        return backlog, checks

    async def _run_bulk(self, bulk: BulkIndexer, inode: int | None) -> None:
        try:
            await bulk.run()
            self._batches.problems.update(bulk.problems)
            async with self.lock:
                if bulk.error and is_damage(bulk.error):
                    await self._repair(inode)
                elif bulk.error:
                    self._fail(self.database.translate_error(bulk.error))
                else:
                    await self.in_thread(self.database.checkpoint)
        except Exception as error:
            self._fail(self.database.translate_error(error))
        finally:
            self.bulk, self._hints.everything = None, True
            bulk.over.set()
        if not bulk.scope.cancel_called:
            self._hinted.set()
            await self._merge_segments()

    async def _merge_segments(self) -> None:
        """Merge the full-text segments in small steps, so that no request waits long."""

        def step() -> bool:
            with self.database.writing() as db:
                return merge_some(db)

        await anyio.sleep(_SETTLE_SECONDS)
        with suppress(*FAULTS, WatchError):  # The next round meets the same, and says so.
            while self._is_daemon and not self.bulk and await self.in_thread(step):  # noqa: ASYNC110
                await anyio.sleep(_MERGE_PAUSE_SECONDS)
