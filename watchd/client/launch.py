"""Starting the one daemon of a home, however many commands try at once. Standard library only."""

import os
import select
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.system.locks import locked

T = TypeVar("T")

_START_SECONDS = 20.0
_STARTS = 3
_RETRY_SECONDS = 0.02
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER")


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
