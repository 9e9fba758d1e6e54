"""The requests to the model's worker, and its process: started when needed, ended when idle."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from watchd.errors import Unavailable, WatchError
from watchd.index.subprocesses import WorkerProcess
from watchd.settings.config import Settings
from watchd.settings.paths import Home

_MODULE = "watchd.index.semantic.worker"
_TRIES = 2
_PATIENCE_SECONDS = 45.0


class Embed(Struct, tag=True):
    """Embed the newest messages that have no vectors, for about a second."""


class Trial(Struct, tag=True):
    """Only check that the model works."""


class Prepare(Struct, tag=True):
    """``Nearest`` will follow for this text. It gets no reply."""

    text: str


class Nearest(Struct, tag=True):
    """Find the passages that are nearest to a text, among those that pass the filters."""

    text: str
    count: int
    documents: list[int] | None
    #: A range of keys.
    keys: tuple[int, int]
    role: str | None
    after: float | None
    before: float | None


class Compare(Struct, tag=True):
    """Compare a text with those passages."""

    text: str
    passages: list[int]


SimilarityRequest = Prepare | Nearest | Compare
WorkerRequest = Embed | Trial | SimilarityRequest
#: The answer to any request but ``Prepare``: cosines, by the id of their passage.
ModelReply = dict[int, float]


class ModelProcess:
    """The embedding worker process. Calls block, and a lock lets one thread use it at a time."""

    def __init__(self, home: Home, niceness: int = 0, patience: float = _PATIENCE_SECONDS) -> None:
        self._home, self._niceness, self._patience = home, niceness, patience
        self._lock = threading.Lock()
        self._worker: WorkerProcess[ModelReply] | None = None
        self._timer: threading.Timer | None = None
        self._kills = 0
        self._is_closed = False

    def tell(self, request: Prepare) -> None:
        """It gets no reply. What goes wrong here, the next ``ask`` meets too."""
        with self._in_use(), suppress(WatchError):
            self._started().send(request)

    def ask(self, request: WorkerRequest) -> ModelReply:
        with self._in_use():
            deaths = 0
            while deaths < _TRIES:
                kills, worker = self._kills, self._started()
                worker.send(request)
                if not worker.has_reply_within(self._patience):
                    self._end()
                    raise Unavailable(
                        f"The embedding model gave no answer in {self._patience:.0f} s. Try again."
                    )
                if (reply := worker.receive()) is not None:
                    return reply
                self._end()
                if kills == self._kills:  # Our own kill is no sign that it cannot run.
                    deaths += 1
        raise Unavailable(
            "The process that runs the embedding model keeps ending. Check that memory is free. "
            "`CCWATCH_DEBUG=1 CCWATCH_NO_DAEMON=1 ccwatch sync --embed` shows its errors."
        )

    def kill(self) -> None:
        """A request that is under way goes to a new worker."""
        if worker := self._worker:
            self._kills += 1
            worker.kill()

    def close(self) -> None:
        self._is_closed = True
        self.kill()
        if self._lock.acquire(blocking=False):
            if self._timer:
                self._timer.cancel()
            self._end()
            self._lock.release()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        idle = min(Settings.load(self._home).embedding_idle, threading.TIMEOUT_MAX)
        with self._lock:
            if self._timer:
                self._timer.cancel()
            try:
                yield
            finally:
                self._timer = threading.Timer(idle, self._expire)
                self._timer.daemon = True
                self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._end()

    def _end(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _started(self) -> WorkerProcess[ModelReply]:
        if self._worker is None or not self._worker.is_alive:
            self._end()
            if self._is_closed:
                raise Unavailable("ccwatch is stopping. Try again.")
            self._worker = WorkerProcess(_MODULE, self._home, ModelReply, self._niceness)
        return self._worker
