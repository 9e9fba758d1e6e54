"""Gives a request a view of the index that has all that was written before it, or says why not."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import anyio
import apsw

from watchd.discovery.registry import ProviderRegistry, SessionRef
from watchd.errors import ReadOnly, Unavailable, WatchError
from watchd.index.budget import Budget
from watchd.index.ingest.backlog import find_backlog
from watchd.index.ingest.batches import BatchIndexer, WriteTarget
from watchd.index.ingest.indexer import Indexer
from watchd.index.ingest.memory import MemoryIndexer
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.database import FAULTS, is_damage
from watchd.index.storage.schema import Db
from watchd.providers.base import Provider

T = TypeVar("T")
Json = dict[str, Any]

PATIENCE_SECONDS = 3.0  # For a large backlog, before answering without it.
OVERLAY_SECONDS = 10.0
QUERY_SECONDS = 8.0
_ROUND_SECONDS = 15.0
_PROGRESS_SECONDS = 0.1
_NAMED_PROBLEMS = 3


class _MemoryChanged(Exception):
    pass


class Index:
    def __init__(self, indexer: Indexer, registry: ProviderRegistry) -> None:
        self.indexer = indexer
        self._database = indexer.database
        self._registry = registry

    async def read(
        self,
        providers: Sequence[Provider],
        question: Callable[[IndexSnapshot], T],
        *,
        about: SessionRef | None = None,
        memory: bool = False,
        meaning: bool = False,
    ) -> T:
        """``question`` runs in a thread. ``about`` is the only session that it needs."""
        budgets: list[Budget] = []
        try:
            if about and about.provider.is_standalone and not about.provider.is_saved_copy:
                return await self._read_with_overlay(
                    [about.provider], question, about, budgets, alone=True
                )
            if about and about.provider.is_saved_copy:
                return await self._with_saved_copy(question, about, budgets)
            return await self._read(
                providers, question, about, budgets, memory=memory, meaning=meaning
            )
        finally:
            for budget in budgets:
                budget.cancel()

    async def sync(
        self, providers: Sequence[Provider], report: Callable[[Json], Awaitable[None]]
    ) -> None:
        """Cancelling stops the work that this call began. What was indexed by then is kept."""
        indexer, found = self.indexer, self.indexer.bulk
        try:
            await indexer.catch_up(providers, force=True).wait()
            while (bulk := indexer.bulk) and not indexer.failure:
                while not bulk.over.is_set():
                    await report({"read_bytes": bulk.read, "total_bytes": bulk.total})
                    with anyio.move_on_after(_PROGRESS_SECONDS):
                        await bulk.over.wait()
                if not indexer.failure:
                    await indexer.catch_up(providers, force=True).wait()
        except anyio.get_cancelled_exc_class():
            if indexer.bulk and not found:
                indexer.bulk.scope.cancel()
            raise
        if indexer.failure:
            raise indexer.failure

    async def write(self, work: Callable[[], T]) -> T:
        """Blocking work that writes, with nothing else of this process writing."""
        inode = self._database.inode()
        try:
            try:
                async with self.indexer.lock:
                    return await anyio.to_thread.run_sync(work)
            except FAULTS as error:
                if not is_damage(error):
                    raise
            await self.indexer.repair(inode)
            async with self.indexer.lock:
                return await anyio.to_thread.run_sync(work)
        except FAULTS as error:
            raise self._database.translate_error(error) from error

    async def _read(
        self,
        providers: Sequence[Provider],
        question: Callable[[IndexSnapshot], T],
        about: SessionRef | None,
        budgets: list[Budget],
        *,
        memory: bool,
        meaning: bool,
    ) -> T:
        indexer, trouble = self.indexer, None
        is_vouched = memory or about is not None
        for _ in range(2):
            is_behind = not await self._catch_up(providers, memory=memory, patient=about is None)
            inode = self._database.inode()
            try:
                if indexer.failure or is_behind or (about and indexer.bulk):
                    return await self._read_with_overlay(providers, question, about, budgets)
                if meaning and not indexer.bulk:
                    await indexer.embedding.wait(PATIENCE_SECONDS)
                budgets.append(budget := Budget(QUERY_SECONDS))
                answer: T = await indexer.in_thread(self._answer, question, budget, is_vouched)
                return answer
            except _MemoryChanged:
                return await self._read(
                    providers, question, about, budgets, memory=True, meaning=meaning
                )
            except FAULTS as error:
                trouble = self._database.translate_error(error)
                if not (is_damage(error) and await indexer.try_repair(inode)):
                    break
        return await self._read_with_overlay(
            providers, question, about, budgets, alone=True, trouble=trouble
        )

    async def _with_saved_copy(
        self, question: Callable[[IndexSnapshot], T], about: SessionRef, budgets: list[Budget]
    ) -> T:
        """The copy is merged with what the index has of its session, as a restored one would be."""
        try:
            return await self._read_with_overlay([about.provider], question, about, budgets)
        except FAULTS as error:
            trouble = self._database.translate_error(error)
        providers = [about.provider]
        return await self._read_with_overlay(
            providers, question, about, budgets, alone=True, trouble=trouble
        )

    async def _catch_up(
        self, providers: Sequence[Provider], *, memory: bool, patient: bool
    ) -> bool:
        """False if another writer is in the way."""
        for is_first in (True, False):
            if not (done := self.indexer.catch_up(providers, memory=memory)).is_set():
                with anyio.move_on_after(_ROUND_SECONDS):
                    await done.wait()
            if not (is_first and patient and done.is_set() and (bulk := self.indexer.bulk)):
                break
            with anyio.move_on_after(PATIENCE_SECONDS - bulk.age):
                await bulk.over.wait()
            if not bulk.over.is_set():
                break
        return done.is_set()

    def _answer(
        self, question: Callable[[IndexSnapshot], T], budget: Budget, is_vouched: bool
    ) -> T:
        """It checks the memory files itself, unless they are vouched for. That saves a thread."""
        indexer = self.indexer
        incomplete = _summary(indexer.problems)
        if bulk := indexer.bulk:  # Asked before the snapshot is taken, so it errs on the safe side.
            incomplete.append(
                f"The index is still being built: {len(bulk.pending)} of {bulk.sessions} sessions "
                "are still to be read. `ccwatch sync` returns when it is whole."
            )
        warnings = [*_summary(indexer.memory.problems), *filter(None, [indexer.recent_salvage])]
        with self._database.reading() as db:
            if is_vouched or not indexer.lacks_memory(db):
                return _run_interruptibly(
                    question, IndexSnapshot(db, self._registry, budget, incomplete, warnings)
                )
        raise _MemoryChanged

    async def _read_with_overlay(
        self,
        providers: Sequence[Provider],
        question: Callable[[IndexSnapshot], T],
        about: SessionRef | None,
        budgets: list[Budget],
        *,
        alone: bool = False,
        trouble: WatchError | None = None,
    ) -> T:
        """Index what the file lacks in memory, for this one answer."""
        failure = self.indexer.failure
        warnings = [str(failure)] if failure and not isinstance(failure, ReadOnly) else []
        budgets += [
            reading := Budget(OVERLAY_SECONDS),
            whole := Budget(OVERLAY_SECONDS + QUERY_SECONDS),
        ]

        def answer() -> T:
            with closing(self._database.overlay(alone=alone)) as db:
                incomplete = self._fill(db, providers, about, reading, warnings)
                if trouble:
                    incomplete.append(f"Only transcripts that still exist were read. {trouble}")
                return _run_interruptibly(
                    question, IndexSnapshot(db, self._registry, whole, incomplete, warnings)
                )

        result: T = await self.indexer.in_thread(answer)
        return result

    def _fill(
        self,
        db: Db,
        providers: Sequence[Provider],
        about: SessionRef | None,
        budget: Budget,
        warnings: list[str],
    ) -> list[str]:
        target = WriteTarget.of(self._database, db)
        backlog = find_backlog(db, providers, about and {about.id}, renew=about is not None)
        ingest = BatchIndexer(target)
        ingest.mark_deleted(backlog.gone)
        undone = ingest.run(backlog.jobs, budget)
        if about is None:
            (memory := MemoryIndexer(target)).refresh(providers)
            warnings += _summary(memory.problems)
        incomplete = _summary([*backlog.problems, *ingest.problems.values()])
        if undone:
            incomplete.append(
                f"{undone} sessions are not indexed yet, and this search could not store them. "
                "Run `ccwatch sync`, outside any sandbox."
            )
        return incomplete


def _run_interruptibly(question: Callable[[IndexSnapshot], T], snapshot: IndexSnapshot) -> T:
    snapshot.db.set_progress_handler(snapshot.budget.is_cancelled, 20_000)
    try:
        return question(snapshot)
    except apsw.InterruptError:
        raise Unavailable("The search was called off. Try again.") from None
    finally:
        snapshot.db.set_progress_handler(None)


def _summary(problems: Sequence[str]) -> list[str]:
    if not problems:
        return []
    named, others = "; ".join(problems[:_NAMED_PROBLEMS]), len(problems) - _NAMED_PROBLEMS
    return [f"Left out: {named}{f'; and {others} more' if others > 0 else ''}."]
