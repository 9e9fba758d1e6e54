"""A connection to the daemon, and finding or starting one. Standard library only."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from watchd.errors import InvalidArgument, Unavailable, WatchError, is_shortage
from watchd.settings.paths import Home
from watchd.system.sandbox import in_sandbox
from watchd.util.wire import MAX_LINE_BYTES, PING_SECONDS, PROTOCOL, TOO_LONG, Json, frame, is_older
from watchd.version import __version__

# -P keeps the current directory off the import path.
PYTHON = (sys.executable, "-P", "-X", "utf8")
DAEMON_COMMAND = (*PYTHON, "-m", "ccwatch_cli", "daemon", "run", "--detach")

SILENCE_SECONDS = 3 * PING_SECONDS
_HELLO_SECONDS = 5.0
_STARTS = 3
_QUICK_LOSSES = 8
_QUICK_SECONDS = 2.0


class Lost(Exception):
    """The daemon went away before it answered."""


class Unusable(Exception):
    """A daemon is there, but it hangs or speaks another protocol."""


class Connection:
    """A socket to the daemon, which carries JSON. specs/protocol.md gives the lines.

    Opening one raises OSError if nothing listens, and ``Lost`` if the daemon is leaving.
    """

    def __init__(self, home: Home, *, replace_older: bool = True) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self._lines = self.socket.makefile("rb")
        try:
            self.socket.settimeout(_HELLO_SECONDS)
            with home.socket_address() as address:
                self.socket.connect(address)
            self._greet(replace_older=replace_older)
        except BaseException:
            self.close()
            raise
        self.socket.settimeout(SILENCE_SECONDS)

    def call(
        self,
        caller: Json,
        method: str,
        params: Json,
        on_progress: Callable[[Json], None] | None = None,
    ) -> Json:
        reply = self._exchange({"method": method, "params": params, "caller": caller})
        while "progress" in reply:
            if on_progress:
                on_progress(reply["progress"])
            reply = self._receive()
        if "error" in reply:
            raise WatchError.from_json(reply)
        result: Json = reply["result"]
        return result

    def hang_up(self) -> None:
        """For another thread to call. The daemon cancels the call, which raises ``Lost``."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def _greet(self, *, replace_older: bool) -> None:
        try:
            hello = self._exchange({"protocol": PROTOCOL, "version": __version__})
        except Lost as loss:
            if isinstance(loss.__cause__, TimeoutError):
                raise Unusable from loss
            raise
        if replace_older and (hello.get("outdated") or is_older(hello.get("version"), __version__)):
            self._exchange({"method": "stop"})  # Every protocol has this request.
            raise Lost
        if replace_older and hello.get("protocol") != PROTOCOL:
            raise Unusable

    def _exchange(self, message: Json) -> Json:
        if len(line := frame(message)) > MAX_LINE_BYTES:
            raise InvalidArgument(TOO_LONG)
        try:
            self.socket.sendall(line)
        except OSError as error:
            raise Lost from error
        return self._receive()

    def _receive(self) -> Json:
        try:
            while (line := self._lines.readline()) == b"\n":
                pass
            reply: Json = json.loads(line)
        except (OSError, ValueError) as error:
            raise Lost from error
        return reply


def connect(home: Home, daemon_command: Sequence[str]) -> Connection | None:
    """The daemon, started if need be. None if the work must be done without it."""
    if os.environ.get("CCWATCH_NO_DAEMON", "0") not in ("", "0"):
        return None
    try:
        return Connection(home)
    except (FileNotFoundError, ConnectionRefusedError, Lost):
        # A daemon born in a sandbox would see no processes, and die with the command.
        if in_sandbox() or not daemon_command:
            return None
    except (OSError, Unusable) as error:
        if is_shortage(error):  # Doing the work here would take still more descriptors.
            raise Unavailable.of_fault(error) from error
        return None
    return _start_and_connect(home, daemon_command)


def _start_and_connect(home: Home, command: Sequence[str]) -> Connection | None:
    """Starts one daemon, however many commands try at once."""
    # Most commands find a daemon running, and do without these imports.
    from watchd.client.launch import START_SECONDS, spawn
    from watchd.settings.config import Settings
    from watchd.system.locks import locked

    Settings.load(home)  # The daemon has nobody to tell about a bad file.
    # After an unusable daemon, to start another would only keep the lock from those who need it.
    with suppress(OSError, Lost, Unusable):
        home.create()
        with locked(home.start_lock, START_SECONDS):
            for _ in range(_STARTS):
                with suppress(OSError, Lost):
                    return Connection(home)
                spawn(home, command)
            return Connection(home)
    return None


class Dialler:
    """Reaches one daemon after another, until they die so fast that the request may be why."""

    def __init__(self, home: Home, daemon_command: Sequence[str]) -> None:
        self._home = home
        self._daemon_command = daemon_command
        self._lost_one = False
        self._quick_losses = 0

    def connect(self) -> Connection | None:
        if self._quick_losses >= _QUICK_LOSSES:
            return None
        try:
            return connect(self._home, self._daemon_command)
        except WatchError:
            if self._lost_one:  # Settings that have gone bad must not end a wait under way.
                return None
            raise

    def note_loss(self, in_use_since: float) -> None:
        quick = time.monotonic() - in_use_since < _QUICK_SECONDS
        self._lost_one, self._quick_losses = True, self._quick_losses + 1 if quick else 0

    def note_answer(self) -> None:
        self._quick_losses = 0
