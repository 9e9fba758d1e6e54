"""Giving each daemon a supervisor from its own installation.

The supervisor of an earlier daemon may be of another version. It may then speak another protocol,
or restart the daemon with a command that no longer exists, while its lock keeps any other out.
"""

import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from watchd.client.launch import spawn
from watchd.settings.paths import Home
from watchd.system import kernel, processes
from watchd.system.locks import locked


def replace_supervisor(home: Home, command: Sequence[str] | None) -> None:
    """Starts ``command``, if there is one, and then ends the earlier supervisors. Blocks."""
    earlier, found_at = _find_supervisors(home), time.time()
    if command:
        spawn(home, command)
    for pid in earlier:
        with suppress(PermissionError):
            processes.send_signal(pid, signal.SIGKILL, found_at)


def _find_supervisors(home: Home) -> list[int]:
    """The processes that run `daemon keep` and have this home's lock file open."""
    if not home.supervisor_lock.exists():
        return []
    with suppress(OSError), locked(home.supervisor_lock, 0):
        return []
    lock = kernel.real_path(home.supervisor_lock)
    return [
        pid
        for pid in processes.visible_pids()
        if processes.command_line(pid)[-3:] == ["daemon", "keep", "--detach"]
        and lock in processes.open_files(pid)
    ]
