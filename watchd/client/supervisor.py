"""The thin process that restarts the daemon for a wake or message. Standard library only.

A sleeping agent runs no command, so nothing else would. The supervisor is a client whose one call
lasts until every wake and message is over.
"""

import time
from collections.abc import Sequence
from contextlib import closing, suppress

from watchd.client.connection import Lost, connect
from watchd.errors import WatchError
from watchd.settings.paths import Home
from watchd.system.locks import locked
from watchd.util.wire import Json

_HANDOVER_SECONDS = 2.0  # The last supervisor may still be leaving.
_RESTART_SECONDS = 1.0


def supervise(home: Home, caller: Json, daemon_command: Sequence[str]) -> None:
    with suppress(TimeoutError), locked(home.supervisor_lock, _HANDOVER_SECONDS):
        # A daemon is started only just after a look at the lock, which goes with the state folder.
        command: Sequence[str] = ()
        while home.supervisor_lock.exists():
            with suppress(Lost, WatchError):
                if connection := connect(home, command):
                    with closing(connection):
                        connection.call(caller, "keep", {})
                    return
            time.sleep(_RESTART_SECONDS)
            command = daemon_command
