"""The ``inuse.<pid>.lock`` files. A kill leaves one behind, and it names no pid namespace."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from watchd.system import processes

NAME = re.compile(r"inuse\.([0-9]{1,9})\.lock")
_START_SLACK_SECONDS = 2.0
_IN_DOUBT = "the process that its lock file names seems younger than the lock"


class Lock(NamedTuple):
    """One lock file."""

    pid: int
    made_at: float
    #: The file that the process keeps open, in versions that have one.
    hold: str = ""


class LockHolder(NamedTuple):
    """The process behind a lock file. With neither field set, it has gone."""

    pid: int | None = None
    hidden_because: str | None = None


def locks_in(folder: str) -> list[Lock]:
    """The oldest first. Raises OSError if the folder is there but cannot be listed."""
    locks = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for named in filter(None, map(NAME.fullmatch, os.listdir(folder))):
            with suppress(FileNotFoundError):
                made_at = os.stat(f"{folder}/{named[0]}").st_mtime
                locks.append(Lock(int(named[1]), made_at, f"{folder}/inuse.{named[1]}.hold"))
    return sorted(locks, key=lambda lock: lock.made_at)


class LockHolders:
    """Finds the process that a lock file stands for, also in a container below this one."""

    def __init__(self) -> None:
        #: Looking into other namespaces reads every process, and the dead stay dead.
        self._outer_pids: dict[Lock, int | None] = {}

    def of(self, lock: Lock) -> LockHolder:
        started_by = lock.made_at + _START_SLACK_SECONDS
        if processes.is_alive(lock.pid, started_by):
            return LockHolder(lock.pid)
        if processes.may_be_hidden(lock.made_at):
            return LockHolder(hidden_because=processes.HIDDEN)
        if processes.is_alive(lock.pid) and _is_copilot(lock.pid):  # The clock may have been set.
            return LockHolder(hidden_because=_IN_DOUBT)
        outer = self._outer_pids.get(lock, lock.pid)
        if outer and not processes.is_alive(outer, started_by):
            outer = self._outer_pids[lock] = processes.known_inside_as(lock.pid, started_by)
        if not outer and os.path.exists(lock.hold) and processes.may_hide_holder(lock.hold):
            return LockHolder(hidden_because=processes.HIDDEN)
        return LockHolder(outer)


def _is_copilot(pid: int) -> bool:
    program_and_script = processes.command_line(pid)[:2]
    return any(
        os.path.basename(each) == "copilot" or "@github/copilot" in each
        for each in program_and_script
    )
