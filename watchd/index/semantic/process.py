"""A worker as its parent sees it: started when it is needed, and ended when it has been idle."""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import apsw
import msgspec

from watchd.errors import Unavailable, WatchError
from watchd.index.semantic.messages import ModelReply, Prepare, WorkerRequest
from watchd.settings.config import Settings
from watchd.settings.paths import Home

_COMMAND = (sys.executable, "-P", "-X", "utf8", "-m", "watchd.index.semantic.worker")
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
_TRIES = 2
_PATIENCE_SECONDS = 45.0


class ModelProcess:
    """Blocks. Threads take turns."""

    def __init__(
        self, home: Home, *, niceness: int = 0, patience: float = _PATIENCE_SECONDS
    ) -> None:
        self._home, self._niceness, self._patience = home, niceness, patience
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer: threading.Timer | None = None
        self._kills = 0
        self._is_closed = False

    def tell(self, request: Prepare) -> None:
        """What goes wrong here, the next ``ask`` meets too."""
        with self._in_use(), suppress(OSError, WatchError):
            self._send(request)

    def ask(self, request: WorkerRequest) -> ModelReply:
        with self._in_use():
            deaths = 0
            while deaths < _TRIES:
                kills = self._kills
                with suppress(BrokenPipeError):
                    if line := self._line_from(self._send(request)):
                        return _checked(msgspec.json.decode(line, type=ModelReply))
                self._end()
                deaths += kills == self._kills
        raise Unavailable(
            "The process that runs the embedding model keeps ending. Check that memory is free. "
            "`CCWATCH_DEBUG=1 CCWATCH_NO_DAEMON=1 ccwatch sync --embed` shows its errors."
        )

    def kill(self) -> None:
        """At once. An order that is under way goes to a new one."""
        if process := self._process:
            self._kills += 1
            process.kill()
            process.wait()

    def close(self) -> None:
        self._is_closed = True
        self.kill()
        self._end_if_idle()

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

    def _end_if_idle(self) -> None:
        if self._lock.acquire(blocking=False):
            if self._timer:
                self._timer.cancel()
            self._end()
            self._lock.release()

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _send(self, request: WorkerRequest) -> "subprocess.Popen[bytes]":
        if self._process is None or self._process.poll() is not None:
            self._end()
            self._process = self._start()
        assert self._process.stdin is not None
        self._process.stdin.write(msgspec.json.encode(request) + b"\n")
        self._process.stdin.flush()
        return self._process

    def _line_from(self, process: "subprocess.Popen[bytes]") -> bytes | None:
        assert process.stdout is not None
        waiting = select.poll()
        waiting.register(process.stdout, select.POLLIN)
        if not waiting.poll(self._patience * 1000):
            self._end()
            raise Unavailable(
                f"The embedding model gave no answer in {self._patience:.0f} s. Try again."
            )
        return line if (line := process.stdout.readline()).endswith(b"\n") else None

    def _start(self) -> "subprocess.Popen[bytes]":
        if self._is_closed:
            raise Unavailable("ccwatch is stopping. Try again.")
        try:
            process = subprocess.Popen(
                (*_COMMAND, self._home.folder),
                cwd="/",
                env=os.environ | _ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("CCWATCH_DEBUG") else subprocess.DEVNULL,
                process_group=0,
            )
        except OSError as error:
            raise Unavailable(f"Cannot start the model: {error.strerror}. Try again.") from None
        if self._niceness:  # From outside, so that its imports are humble too.
            with suppress(OSError):
                own = os.getpriority(os.PRIO_PROCESS, 0)
                os.setpriority(os.PRIO_PROCESS, process.pid, own + self._niceness)
        return process


def _checked(reply: ModelReply) -> ModelReply:
    if reply.damage is not None:
        raise apsw.CorruptError(reply.damage)
    if reply.failure:
        raise WatchError.from_json(reply.failure)
    return reply
