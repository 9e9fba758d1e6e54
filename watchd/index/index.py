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
from watchd.index.ingest.batches import Ingest, Target
from watchd.index.ingest.indexer import Indexer
from watchd.index.ingest.memory import Memory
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
    def __init__(self, keeper: Indexer, roster: ProviderRegistry) -> None:
        self.keeper = keeper
        self._files = keeper.files
        self._roster = roster

    async def ask(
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
                return await self._apart([about.provider], question, about, budgets, alone=True)
            if about and about.provider.is_saved_copy:
                return await self._with_saved_copy(question, about, budgets)
            return await self._ask(
                providers, question, about, budgets, memory=memory, meaning=meaning
            )
        finally:
            for budget in budgets:
                budget.cancel()

    async def sync(
        self, providers: Sequence[Provider], report: Callable[[Json], Awaitable[None]]
    ) -> None:
        """Cancelling stops the work that this call began. What was indexed by then is kept."""
        keeper, found = self.keeper, self.keeper.bulk
        try:
            await keeper.catch_up(providers, insist=True).wait()
            while (bulk := keeper.bulk) and not keeper.failure:
                while not bulk.over.is_set():
                    await report({"read_bytes": bulk.read, "total_bytes": bulk.total})
                    with anyio.move_on_after(_PROGRESS_SECONDS):
                        await bulk.over.wait()
                if not keeper.failure:
                    await keeper.catch_up(providers, insist=True).wait()
        except anyio.get_cancelled_exc_class():
            if keeper.bulk and not found:
                keeper.bulk.scope.cancel()
            raise
        if keeper.failure:
            raise keeper.failure

    async def change(self, work: Callable[[], T]) -> T:
        """Blocking work that writes, with nothing else of this process writing."""
        inode = self._files.inode()
        try:
            try:
                async with self.keeper.lock:
                    return await anyio.to_thread.run_sync(work)
            except FAULTS as error:
                if not is_damage(error):
                    raise
            await self.keeper.mend(inode)
            async with self.keeper.lock:
                return await anyio.to_thread.run_sync(work)
        except FAULTS as error:
            raise self._files.explained(error) from error

    async def _ask(
        self,
        providers: Sequence[Provider],
        question: Callable[[IndexSnapshot], T],
        about: SessionRef | None,
        budgets: list[Budget],
        *,
        memory: bool,
        meaning: bool,
    ) -> T:
        keeper, trouble = self.keeper, None
        is_vouched = memory or about is not None
        for _ in range(2):
            is_behind = not await self._catch_up(providers, memory=memory, patient=about is None)
            inode = self._files.inode()
            try:
                if keeper.failure or is_behind or (about and keeper.bulk):
                    return await self._apart(providers, question, about, budgets)
                if meaning and not keeper.bulk:
                    await keeper.embedding.settle(PATIENCE_SECONDS)
                budgets.append(budget := Budget(QUERY_SECONDS))
                answer: T = await keeper.in_thread(self._answer, question, budget, is_vouched)
                return answer
            except _MemoryChanged:
                return await self._ask(
                    providers, question, about, budgets, memory=True, meaning=meaning
                )
            except FAULTS as error:
                trouble = self._files.explained(error)
                if not (is_damage(error) and await keeper.mended(inode)):
                    break
        return await self._apart(providers, question, about, budgets, alone=True, trouble=trouble)

    async def _with_saved_copy(
        self, question: Callable[[IndexSnapshot], T], about: SessionRef, budgets: list[Budget]
    ) -> T:
        """The copy is merged with what the index has of its session, as a restored one would be."""
        try:
            return await self._apart([about.provider], question, about, budgets)
        except FAULTS as error:
            trouble = self._files.explained(error)
        providers = [about.provider]
        return await self._apart(providers, question, about, budgets, alone=True, trouble=trouble)

    async def _catch_up(
        self, providers: Sequence[Provider], *, memory: bool, patient: bool
    ) -> bool:
        """False if another writer is in the way."""
        for is_first in (True, False):
            if not (done := self.keeper.catch_up(providers, memory=memory)).is_set():
                with anyio.move_on_after(_ROUND_SECONDS):
                    await done.wait()
            if not (is_first and patient and done.is_set() and (bulk := self.keeper.bulk)):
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
        keeper = self.keeper
        incomplete = _summary(keeper.problems)
        if bulk := keeper.bulk:  # Asked before the snapshot is taken, so it errs on the safe side.
            incomplete.append(
                f"The index is still being built: {len(bulk.pending)} of {bulk.sessions} sessions "
                "are still to be read. `ccwatch sync` returns when it is whole."
            )
        warnings = [*_summary(keeper.memory.problems), *filter(None, [keeper.recent_salvage])]
        with self._files.reading() as db:
            if is_vouched or not keeper.lacks_memory(db):
                return _put(question, IndexSnapshot(db, self._roster, budget, incomplete, warnings))
        raise _MemoryChanged

    async def _apart(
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
        failure = self.keeper.failure
        warnings = [str(failure)] if failure and not isinstance(failure, ReadOnly) else []
        budgets += [
            reading := Budget(OVERLAY_SECONDS),
            whole := Budget(OVERLAY_SECONDS + QUERY_SECONDS),
        ]

        def answer() -> T:
            with closing(self._files.overlay(alone=alone)) as db:
                incomplete = self._fill(db, providers, about, reading, warnings)
                if trouble:
                    incomplete.append(f"Only transcripts that still exist were read. {trouble}")
                return _put(question, IndexSnapshot(db, self._roster, whole, incomplete, warnings))

        result: T = await self.keeper.in_thread(answer)
        return result

    def _fill(
        self,
        db: Db,
        providers: Sequence[Provider],
        about: SessionRef | None,
        budget: Budget,
        warnings: list[str],
    ) -> list[str]:
        target = Target.of(self._files, db)
        backlog = find_backlog(db, providers, about and {about.id}, renew=about is not None)
        ingest = Ingest(target)
        ingest.bury(backlog.gone)
        undone = ingest.run(backlog.jobs, budget)
        if about is None:
            (memory := Memory(target)).refresh(providers)
            warnings += _summary(memory.problems)
        incomplete = _summary([*backlog.problems, *ingest.problems.values()])
        if undone:
            incomplete.append(
                f"{undone} sessions are not indexed yet, and this search could not store them. "
                "Run `ccwatch sync`, outside any sandbox."
            )
        return incomplete


def _put(question: Callable[[IndexSnapshot], T], view: IndexSnapshot) -> T:
    view.db.set_progress_handler(view.budget.is_cancelled, 20_000)
    try:
        return question(view)
    except apsw.InterruptError:
        raise Unavailable("The search was called off. Try again.") from None
    finally:
        view.db.set_progress_handler(None)


def _summary(problems: Sequence[str]) -> list[str]:
    if not problems:
        return []
    named, others = "; ".join(problems[:_NAMED_PROBLEMS]), len(problems) - _NAMED_PROBLEMS
    return [f"Left out: {named}{f'; and {others} more' if others > 0 else ''}."]
