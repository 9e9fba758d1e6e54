"""Asking after the daemon and stopping it, without ever starting one. Standard library only."""

import os
import signal
import socket
import time
from contextlib import closing, suppress

from watchd.client.connection import Connection, Lost, Unusable
from watchd.client.launch import START_SECONDS
from watchd.errors import Unavailable
from watchd.settings.paths import Home
from watchd.system import kernel
from watchd.system.interface import CannotTell
from watchd.util.wire import Json

_LEAVING_SECONDS = 5.0
_POLL_SECONDS = 0.01
_ABSENT = (FileNotFoundError, NotADirectoryError, ConnectionRefusedError, Lost)


def ask(home: Home, method: str, caller: Json | None = None) -> Json:
    """One call to the daemon that is there, whatever its version."""
    with closing(Connection(home, replace_older=False)) as connection:
        return connection.call(caller or {}, method, {})


def status(home: Home) -> Json:
    try:
        return ask(home, "status")
    except _ABSENT:
        return {"running": False, "pid": None}
    except Unusable:
        problem = "The daemon does not answer. `ccwatch daemon stop` ends it."
    except OSError as error:
        problem = f"The daemon's socket cannot be reached from here: {error.strerror}."
    return {"running": False, "pid": None, "problem": problem}


def await_start(home: Home) -> bool:
    """Whether a daemon that another program is starting answers in time."""
    give_up = time.monotonic() + START_SECONDS
    while not status(home)["running"]:
        if time.monotonic() > give_up:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def hold(home: Home) -> bool:
    """Keeps the daemon from exiting for being idle, and returns once it has ended otherwise.

    False if there is none, or only an older one, which is told to stop.
    """
    try:
        try:
            connection = Connection(home)
        except Unusable:  # It may be newer, and speak another protocol.
            connection = Connection(home, replace_older=False)
    except (OSError, Lost, Unusable):
        return False
    with closing(connection), suppress(OSError):
        connection.socket.settimeout(None)
        while connection.socket.recv(1024):
            pass
    return True


def stop(home: Home) -> int | None:
    """Returns its pid once it has gone, or None if there was none."""
    try:
        pid = _listening_pid(home)
        with suppress(Unusable):
            answered = int(ask(home, "stop")["pid"])
            if _has_left(answered if pid is None else pid):
                return answered
    except _ABSENT:
        return None
    except OSError as error:
        raise Unavailable(
            f"Cannot reach the daemon: {error.strerror}. Stop it outside any sandbox."
        ) from None
    if not pid:
        raise Unavailable(f"The daemon does not answer. End it by the process id in {home.log}.")
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)  # Every store survives this.
    _has_left(pid)
    return pid


def _listening_pid(home: Home) -> int | None:
    """As the kernel gives it, so it is right in this pid namespace: 0 if invisible from here."""
    with socket.socket(socket.AF_UNIX) as probe, home.socket_address() as address:
        probe.settimeout(_LEAVING_SECONDS)
        probe.connect(address)
        return kernel.peer(probe)


def _has_left(pid: int) -> bool:
    give_up = time.monotonic() + _LEAVING_SECONDS
    while pid and _is_running(pid):
        if time.monotonic() > give_up:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _is_running(pid: int) -> bool:
    try:
        found = kernel.status(pid)
    except CannotTell:
        return True
    return found is not None and not found.zombie
