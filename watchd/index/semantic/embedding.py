"""Keeps the vectors up with the index, once search by meaning is on."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from watchd.errors import WatchError
from watchd.index.semantic import tables
from watchd.index.semantic.messages import Embed
from watchd.index.semantic.model import Model, is_on
from watchd.index.semantic.process import ModelProcess
from watchd.index.semantic.status import read_status
from watchd.index.semantic.tables import Backlog
from watchd.index.storage.database import IndexDatabase, is_damage
from watchd.index.storage.schema import Db
from watchd.util.log import log

T = TypeVar("T")


_NICENESS = 10
_STEP_SECONDS = 1800.0  # At that priority, a busy machine may leave it next to no time.
_RETRY_SECONDS = 60.0


class Embedding:
    def __init__(
        self, files: IndexDatabase, tasks: TaskGroup, mend: Callable[[int | None], Awaitable[bool]]
    ) -> None:
        self.files = files
        self.finder = ModelProcess(files.home)
        self.is_busy = False
        #: Why the last attempt ended early.
        self.failure: WatchError | None = None
        self._embedder = ModelProcess(files.home, niceness=_NICENESS, patience=_STEP_SECONDS)
        self._tasks, self._mend = tasks, mend
        self._thread = anyio.CapacityLimiter(1)
        self._left: Backlog | None = None
        self._stepped = anyio.Event()
        self._is_nudged = False
        self._retry_at = 0.0

    def nudge(self, *, insist: bool = False) -> None:
        """There may be something new to embed."""
        self._is_nudged = True
        is_due = insist or time.monotonic() >= self._retry_at
        if is_due and not self.is_busy and is_on(self.files.home):
            self.is_busy, self._left = True, None
            self._tasks.start_soon(self._work)

    async def settle(
        self,
        patience: float,
        report: Callable[[Backlog], Awaitable[None]] | None = None,
    ) -> None:
        """Wait until all is embedded, unless that would take longer than ``patience``."""
        self.nudge()
        with anyio.move_on_after(patience):
            while self.is_busy:
                stepped = self._stepped
                if (left := self._left) and left.is_current and left.messages:
                    if left.seconds > patience:
                        return
                    if report:
                        await report(left)
                await stepped.wait()

    def standing(self, db: Db) -> dict[str, Any]:
        """Blocks."""
        return read_status(db, self.files.home, self.failure)

    def turn_on(self) -> None:
        """Blocks."""
        Model.of(self.files.home).checked_stamp()
        with self.files.turn():
            self.files.home.embedding_mark.touch()

    def turn_off(self) -> None:
        """Blocks."""
        with self.files.writing() as db:
            self.files.home.embedding_mark.unlink(missing_ok=True)
            tables.clear(db)
        self.dismiss()

    def dismiss(self) -> None:
        """Blocks. What the workers have read goes with them."""
        self.finder.dismiss()
        self._embedder.dismiss()

    def close(self) -> None:
        self.finder.close()
        self._embedder.close()

    async def _work(self) -> None:
        inode = self.files.inode()
        try:
            while is_on(self.files.home):
                self._is_nudged = False
                left = self._left = await self._in_thread(self._take_stock)
                if left.messages or not left.is_current:
                    self._announce()
                    await self._in_thread(self._embed_some)
                elif not self._is_nudged:
                    break
                self.failure = None
            self.failure, self._retry_at = None, 0.0
        except Exception as error:  # Whatever befalls the model must not end a wait.
            self.failure = self.files.explained(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            log.warning("Cannot embed", exc_info=not isinstance(error, WatchError))
            if is_damage(error):
                await self._mend(inode)
        finally:
            self.is_busy = False
            self._announce()

    def _announce(self) -> None:
        self._stepped.set()
        self._stepped = anyio.Event()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._thread)

    def _take_stock(self) -> Backlog:
        stamp = Model.of(self.files.home).checked_stamp()
        with self.files.reading() as db:
            left, needs_sweeping = tables.backlog_of(db, stamp), tables.needs_sweeping(db)
        if needs_sweeping:
            with self.files.writing() as db:
                tables.sweep(db)
        return left

    def _embed_some(self) -> None:
        self.files.check_writable()  # Before a model is loaded in vain.
        self._embedder.ask(Embed())
