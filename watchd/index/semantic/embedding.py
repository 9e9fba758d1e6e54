"""Keeps the vectors up with the index, once search by meaning is on."""

import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from watchd.api.admin.maintenance import SemanticStatus
from watchd.api.progress import EmbedProgress
from watchd.errors import WatchError
from watchd.index.semantic.model import Model, is_on
from watchd.index.semantic.process import Embed, ModelProcess
from watchd.index.storage import vectors
from watchd.index.storage.database import IndexDatabase, is_damage
from watchd.index.storage.schema import Db
from watchd.index.storage.vectors import EmbeddingBacklog
from watchd.index.subprocesses import LOW_PRIORITY
from watchd.settings.paths import Home
from watchd.util.log import log

_Report = Callable[[EmbedProgress], Awaitable[None]]
_Repair = Callable[[int | None], Awaitable[bool]]

_STEP_SECONDS = 1800.0  # At that priority, a busy machine may leave it next to no time.
_RETRY_SECONDS = 60.0


class Embedding:
    """Owns the two workers, and runs a task that embeds for as long as prose is queued.

    ``status``, ``turn_on``, ``turn_off`` and ``kill`` block.
    """

    def __init__(self, database: IndexDatabase, tasks: TaskGroup, repair: _Repair) -> None:
        self.database = database
        self.searcher = ModelProcess(database.home)
        self.is_busy = False
        #: Why the last attempt ended early.
        self.failure: WatchError | None = None
        self._embedder = ModelProcess(database.home, niceness=LOW_PRIORITY, patience=_STEP_SECONDS)
        self._tasks, self._repair = tasks, repair
        self._thread = anyio.CapacityLimiter(1)
        self._left: EmbeddingBacklog | None = None
        self._stepped = anyio.Event()
        self._has_news = False
        self._retry_at = 0.0

    def start(self, *, force: bool = False) -> None:
        """Start the task, unless it is running or a failure has put it off."""
        self._has_news = True
        is_due = force or time.monotonic() >= self._retry_at
        if is_due and not self.is_busy and is_on(self.database.home):
            self.is_busy, self._left = True, None
            self._tasks.start_soon(self._work)

    async def wait(self, patience: float, report: _Report | None = None) -> None:
        """Wait until all is embedded, unless that would take longer than ``patience``."""
        self.start()
        with anyio.move_on_after(patience):
            while self.is_busy:
                stepped = self._stepped
                if (left := self._left) and left.is_current and left.messages:
                    if left.seconds > patience:
                        return
                    if report:
                        await report(left.as_progress())
                await stepped.wait()

    def status(self, db: Db) -> SemanticStatus:
        return read_status(db, self.database.home, self.failure)

    def turn_on(self) -> None:
        Model.of(self.database.home).require_stamp()
        with self.database.write_lock():
            self.database.home.embedding_mark.touch()

    def turn_off(self) -> None:
        with self.database.writing() as db:
            self.database.home.embedding_mark.unlink(missing_ok=True)
            vectors.clear(db)
        self.kill()

    def kill(self) -> None:
        """End the workers, so that no text stays in their memory."""
        self.searcher.kill()
        self._embedder.kill()

    def close(self) -> None:
        self.searcher.close()
        self._embedder.close()

    async def _work(self) -> None:
        inode = self.database.inode()
        in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True, limiter=self._thread)
        try:
            while is_on(self.database.home):
                self._has_news = False
                left = self._left = await in_thread(self._read_backlog)
                if left.messages or not left.is_current:
                    self._announce()
                    await in_thread(self._embed_some)
                elif not self._has_news:
                    break
                self.failure = None
            self.failure, self._retry_at = None, 0.0
        except Exception as error:  # No fault of the model may end a wait.
            self.failure = self.database.translate_error(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            log.warning("Cannot embed", exc_info=not isinstance(error, WatchError))
            if is_damage(error):
                await self._repair(inode)
        finally:
            self.is_busy = False
            self._announce()

    def _announce(self) -> None:
        self._stepped.set()
        self._stepped = anyio.Event()

    def _read_backlog(self) -> EmbeddingBacklog:
        stamp = Model.of(self.database.home).require_stamp()
        with self.database.reading() as db:
            left, needs_sweeping = vectors.backlog_of(db, stamp), vectors.needs_sweeping(db)
        if needs_sweeping:
            with self.database.writing() as db:
                vectors.sweep(db)
        return left

    def _embed_some(self) -> None:
        self.database.check_writable()  # Before a model is loaded in vain.
        self._embedder.ask(Embed())


def read_status(db: Db, home: Home, failure: WatchError | None = None) -> SemanticStatus:
    """For `sync`, `sources` and `doctor`."""
    if not is_on(home):
        return {"enabled": False}
    try:
        left = vectors.backlog_of(db, (model := Model.of(home)).require_stamp())
    except WatchError as error:
        return {"enabled": True, "problem": str(error)}
    status: SemanticStatus = {
        "enabled": True,
        "model": model.name,
        "passages": db.execute("SELECT count(*) FROM main.passages").get if left.is_current else 0,
        "messages_left": left.messages,
        "seconds_left": math.ceil(left.seconds),
    }
    return {**status, "problem": str(failure)} if failure else status
