"""Giving each daemon a supervisor from its own installation.

The supervisor of an earlier daemon may be of another version. It may then speak another protocol,
or restart the daemon with a command that no longer exists, while its lock keeps any other out.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

import psutil

from watchd.client.launch import spawn
from watchd.settings.paths import Home
from watchd.system.locks import locked


def replace_supervisor(home: Home, command: Sequence[str] | None) -> None:
    """Starts ``command``, if there is one, and then ends the earlier supervisors. Blocks."""
    earlier = _find_supervisors(home)
    if command:
        spawn(home, command)
    for process in earlier:
        with suppress(psutil.Error):
            process.kill()


def _find_supervisors(home: Home) -> list[psutil.Process]:
    """The processes that run `daemon keep` and have this home's lock file open."""
    if not home.supervisor_lock.exists():
        return []
    with suppress(OSError), locked(home.supervisor_lock, 0):
        return []
    lock, found = os.path.realpath(home.supervisor_lock), []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_supervisor = process.cmdline()[-3:] == ["daemon", "keep", "--detach"]
            if is_supervisor and any(file.path == lock for file in process.open_files()):
                found.append(process)
    return found
