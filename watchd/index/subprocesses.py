"""Worker processes, which keep heavy work from delaying the daemon's waits.

The parent writes requests to a worker's standard input and reads replies from its standard output,
as a line of JSON each. A worker ends when its input closes, so it never outlives its parent.
"""

import os
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Self, TypeVar

import apsw
import msgspec

from watchd.errors import Unavailable, WatchError
from watchd.index.storage.database import FAULTS, IndexDatabase, is_damage
from watchd.settings.paths import Home

T = TypeVar("T")

PYTHON = (sys.executable, "-P", "-X", "utf8", "-m")
LOW_PRIORITY = 10
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")


class _Line(msgspec.Struct, Generic[T], omit_defaults=True):
    reply: T | None = None
    failure: dict[str, str] | None = None
    damage: str | None = None


class WorkerProcess(Generic[T]):
    """A worker as its parent sees it. Calls block, and any thread may ``kill`` it."""

    def __init__(self, module: str, home: Home, reply_type: type[T], niceness: int = 0) -> None:
        self._decoder = msgspec.json.Decoder(_Line[reply_type])  # type: ignore[valid-type]
        try:
            # Not through asyncio, whose pipes are sockets, on which a sandbox forbids sending.
            self._process = subprocess.Popen(
                (*PYTHON, module, home.folder),
                cwd="/",
                env=os.environ | _ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("CCWATCH_DEBUG") else subprocess.DEVNULL,
                process_group=0,
            )
        except OSError as error:
            raise Unavailable(f"Cannot start a worker: {error.strerror}. Try again.") from None
        with suppress(OSError):  # Set from outside, so that it covers the worker's imports too.
            own = os.getpriority(os.PRIO_PROCESS, 0)
            os.setpriority(os.PRIO_PROCESS, self._process.pid, own + niceness)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: msgspec.Struct) -> None:
        """If the worker has ended, ``receive`` says so."""
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(msgspec.json.encode(request) + b"\n")
            self._process.stdin.flush()

    def has_reply_within(self, seconds: float) -> bool:
        assert self._process.stdout is not None
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        return bool(waiting.poll(seconds * 1000))

    def receive(self) -> T | None:
        """None if the worker has ended. An error that it met is raised here."""
        assert self._process.stdout is not None
        if not (data := self._process.stdout.readline()).endswith(b"\n"):
            return None
        line: _Line[T] = self._decoder.decode(data)
        if line.damage is not None:
            raise apsw.CorruptError(line.damage)
        if line.failure:
            raise WatchError.from_json(line.failure)
        return line.reply

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


class Worker:
    """The worker's own side: its database, and the loop that answers requests."""

    def __init__(self) -> None:
        self.database = IndexDatabase(Home(Path(sys.argv[1])))
        # Native libraries may print, and that must not pass for a reply.
        self._replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def serve(self, request_type: Any, handle: Callable[[Self, Any], None]) -> None:
        requests: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=_listen, args=[requests], daemon=True).start()
        decoder = msgspec.json.Decoder(request_type)
        while True:
            try:
                handle(self, decoder.decode(requests.get()))
            except (*FAULTS, WatchError) as error:
                failure = self.database.translate_error(error).as_json()
                self._write(_Line(None, failure, str(error) if is_damage(error) else None))

    def reply(self, reply: object) -> None:
        self._write(_Line(reply))

    def _write(self, line: _Line[object]) -> None:
        self._replies.write(msgspec.json.encode(line) + b"\n")
        self._replies.flush()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """It ends the process when the parent goes, even in the middle of a request."""
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
        for line in lines:
            requests.put(line)
    os._exit(0)
