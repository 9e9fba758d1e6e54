"""Starting the one daemon of a home, however many commands try at once. Standard library only."""

import fcntl
import os
import select
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from watchd.config import Home
from watchd.settings import Settings

T = TypeVar("T")

_START_SECONDS = 20.0
_STARTS = 3
_RETRY_SECONDS = 0.02
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER")


@contextmanager
def locked(path: Path, patience: float, pause: float = _RETRY_SECONDS) -> Iterator[None]:
    """An exclusive lock that the kernel frees when its holder dies. Raises TimeoutError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        give_up = time.monotonic() + patience
        while not took_lock(descriptor):
            if time.monotonic() >= give_up:
                raise TimeoutError(f"{path} is locked")
            time.sleep(pause)
        yield
    finally:
        os.close(descriptor)


def took_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def start_and_connect(
    home: Home, command: Sequence[str], connect: Callable[[], T | None]
) -> T | None:
    Settings.load(home)  # The daemon has nobody to tell about a bad file.
    with suppress(OSError):
        home.create()
        with locked(home.start_lock, _START_SECONDS):
            for _ in range(_STARTS):
                if connection := connect():
                    return connection
                spawn(home, command)
            return connect()
    return None


def spawn(home: Home, command: Sequence[str]) -> None:
    """Start a process that belongs to no caller. Returns once it closes its output, or ends."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with subprocess.Popen(
        command,
        cwd="/",
        env=environment | {"CCWATCH_HOME": str(home.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        if not select.select([process.stdout], [], [], _START_SECONDS)[0]:
            raise TimeoutError("The daemon did not start")


def detach() -> None:
    """The spawned side: leave the caller's process tree, which an agent may kill as a whole."""
    if os.fork():
        os._exit(0)


def announce_ready() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
