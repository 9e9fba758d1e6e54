"""Running a query on an index that has all that was written before it, or saying what it lacks."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

import anyio
import apsw

from watchd.api.progress import IndexProgress
from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import ReadOnly, Unavailable, WatchError
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import find_backlog
from watchd.index.ingest.batches import BatchIndexer
from watchd.index.ingest.edits import DatabaseCheck, check_side_files
from watchd.index.ingest.indexer import Indexer
from watchd.index.ingest.memory import MemoryIndexer
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.database import FAULTS, WriteTarget, is_damage
from watchd.providers.base import Provider

T = TypeVar("T")
_Query = Callable[[IndexSnapshot], T]

PATIENCE_SECONDS = 3.0  # A query waits so long for a large backlog, and then answers without it.
OVERLAY_SECONDS = 10.0
QUERY_SECONDS = 8.0
LARGE_SESSION_BYTES = 16 << 20
_ROUND_SECONDS = 15.0
_PROGRESS_SECONDS = 0.1
_NAMED_PROBLEMS = 3


class Needs(NamedTuple):
    """What must be up to date for a query."""

    providers: Sequence[Provider]
    #: The one session that it reads, if it reads no other.
    session: SessionRef | None = None
    memory: bool = False
    vectors: bool = False
    #: All of the session is wanted, so a large one is waited for and not indexed in memory.
    is_whole: bool = False


class _MemoryChanged(Exception):
    pass


class IndexAccess:
    """Runs blocking work on the index in threads, and repairs the file if that meets damage."""

    def __init__(self, indexer: Indexer, registry: ProviderRegistry) -> None:
        self._indexer, self._database, self._registry = indexer, indexer.database, registry

    async def read(self, needs: Needs, query: _Query[T]) -> T:
        provider = needs.session and needs.session.provider
        if not provider or not (provider.is_standalone or provider.is_saved_copy):
            return await self._read_fresh(needs, query)
        # Neither is ever written to the file. A saved copy is merged with what the file has of
        # its session, as a restored one would be.
        needs = needs._replace(providers=[provider])
        try:
            return await self._read_with_overlay(needs, query, alone=not provider.is_saved_copy)
        except FAULTS as error:
            fault = self._database.translate_error(error)
        return await self._read_with_overlay(needs, query, alone=True, fault=fault)

    async def catch_up(
        self, providers: Sequence[Provider], report: Callable[[IndexProgress], Awaitable[None]]
    ) -> None:
        """Index everything. Cancelling stops what this call began, and keeps what is done."""
        indexer, was_building = self._indexer, self._indexer.bulk is not None
        try:
            while True:
                await indexer.catch_up(providers, force=True).wait()
                bulk = None if indexer.failure else indexer.bulk
                while bulk and not bulk.over.is_set():
                    await report({"read_bytes": bulk.read, "total_bytes": bulk.total})
                    with anyio.move_on_after(_PROGRESS_SECONDS):
                        await bulk.over.wait()
                if indexer.failure:
                    raise indexer.failure
                if bulk is None:
                    return
        except anyio.get_cancelled_exc_class():
            if indexer.bulk and not was_building:
                indexer.bulk.scope.cancel()
            raise

    async def _read_fresh(self, needs: Needs, query: _Query[T]) -> T:
        indexer, fault = self._indexer, None
        for _ in range(2):  # The second try follows a repair.
            is_fresh = await self._wait_for_indexer(needs)
            inode = self._database.inode()
            try:
                if indexer.failure or not is_fresh or (needs.session and indexer.bulk):
                    return await self._read_with_overlay(needs, query)
                if needs.vectors and not indexer.bulk:
                    await indexer.embedding.wait(PATIENCE_SECONDS)
                with Budget(QUERY_SECONDS) as budget:
                    return await indexer.in_thread(self._read_file, needs, query, budget)
            except _MemoryChanged:
                return await self._read_fresh(needs._replace(memory=True), query)
            except FAULTS as error:
                fault = self._database.translate_error(error)
                if not (is_damage(error) and await indexer.try_repair(inode)):
                    break
        return await self._read_with_overlay(needs, query, alone=True, fault=fault)

    async def _wait_for_indexer(self, needs: Needs) -> bool:
        """False if another writer keeps the index from catching up."""
        if not await self._wait_for_round(needs):
            return False
        if not (bulk := self._indexer.bulk):
            return True
        if needs.session:
            name = needs.session.provider.name, needs.session.id
            if not (needs.is_whole and bulk.weight_of(name) > LARGE_SESSION_BYTES):
                return True
            while name in bulk.pending and not bulk.over.is_set():
                with anyio.move_on_after(_PROGRESS_SECONDS):
                    await bulk.over.wait()
            return await self._wait_for_round(needs)
        with anyio.move_on_after(PATIENCE_SECONDS - bulk.age):
            await bulk.over.wait()
        return not bulk.over.is_set() or await self._wait_for_round(needs)

    async def _wait_for_round(self, needs: Needs) -> bool:
        if not (done := self._indexer.catch_up(needs.providers, memory=needs.memory)).is_set():
            with anyio.move_on_after(_ROUND_SECONDS):
                await done.wait()
        return done.is_set()

    def _read_file(self, needs: Needs, query: _Query[T], budget: Budget) -> T:
        indexer = self._indexer
        incomplete = _summary(indexer.problems)
        if bulk := indexer.bulk:  # Asked before the snapshot is taken, so it errs on the safe side.
            incomplete.append(
                f"The index is still being built: {len(bulk.pending)} of {bulk.sessions} sessions "
                "are still to be read. `ccwatch sync` returns when it is whole."
            )
        warnings = [*_summary(indexer.memory.problems), *filter(None, [indexer.recent_salvage])]
        with self._database.reading() as db:
            # Memory files raise no events. Checking them here saves a trip to another thread.
            if needs.memory or needs.session or not indexer.lacks_memory(db):
                return _run(query, IndexSnapshot(db, self._registry, budget, incomplete, warnings))
        raise _MemoryChanged

    async def _read_with_overlay(
        self, needs: Needs, query: _Query[T], alone: bool = False, fault: WatchError | None = None
    ) -> T:
        """Index what the file lacks in memory, for this one answer. ``alone`` ignores the file."""
        failure = self._indexer.failure

        def read(filling: Budget, whole: Budget) -> T:
            with closing(self._database.overlay(alone=alone)) as db:
                snapshot = IndexSnapshot(db, self._registry, whole)
                if failure and not isinstance(failure, ReadOnly):
                    snapshot.warnings.append(str(failure))
                self._fill_overlay(snapshot, needs, filling)
                if fault:
                    lack = f"Only transcripts that still exist were read. {fault}"
                    snapshot.incomplete.append(lack)
                return _run(query, snapshot)

        with Budget(OVERLAY_SECONDS) as filling, Budget(OVERLAY_SECONDS + QUERY_SECONDS) as whole:
            return await self._indexer.in_thread(read, filling, whole)

    def _fill_overlay(self, snapshot: IndexSnapshot, needs: Needs, budget: Budget) -> None:
        target, only = WriteTarget(self._database, snapshot.db), needs.session
        for provider in needs.providers:
            check_side_files(target, provider)
        checksums = DatabaseCheck(self._database, needs.providers, force=False).checksums
        ids = {only.id} if only else None
        backlog = find_backlog(snapshot.db, needs.providers, ids, checksums, renew=bool(only))
        batches = BatchIndexer(target)
        batches.mark_deleted(backlog.gone)
        undone = batches.run(backlog.jobs, budget)
        if only is None:
            (memory := MemoryIndexer(target)).refresh(needs.providers)
            snapshot.warnings += _summary(memory.problems)
        snapshot.unstored_bytes = sum(job.weight for job in backlog.jobs)
        snapshot.incomplete += _summary([*backlog.problems, *batches.problems.values()])
        if undone:
            snapshot.incomplete.append(
                f"{undone} sessions are not indexed yet, and this search could not store them. "
                "Run `ccwatch sync`, outside any sandbox."
            )


def _run(query: _Query[T], snapshot: IndexSnapshot) -> T:
    """Cancelling the snapshot's budget interrupts even a statement that is under way."""
    snapshot.db.set_progress_handler(snapshot.budget.is_cancelled, 20_000)
    try:
        return query(snapshot)
    except apsw.InterruptError:
        raise Unavailable("The search was called off. Try again.") from None
    finally:
        snapshot.db.set_progress_handler(None)


def _summary(problems: Sequence[str]) -> list[str]:
    if not problems:
        return []
    named, others = "; ".join(problems[:_NAMED_PROBLEMS]), len(problems) - _NAMED_PROBLEMS
    return [f"Left out: {named}{f'; and {others} more' if others > 0 else ''}."]
