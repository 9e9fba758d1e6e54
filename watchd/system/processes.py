"""Who is alive, and who descends from whom, on either system."""

import os
import termios
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import psutil

from watchd.model import Glimpse
from watchd.system import kernel
from watchd.system.interface import PSUTIL_FAILURES, CannotTell, ProcessStatus
from watchd.system.sandbox import in_sandbox, names_a_sandbox

HIDDEN = "a sandbox or container hides its process from here"


def status(pid: int) -> ProcessStatus | None:
    """None if it does not exist or is hidden. ``life`` tells those apart."""
    with suppress(CannotTell):
        return kernel.status(pid)
    return None


def glimpse(pid: int) -> Glimpse | None:
    """Its start and directory, or None if it is not seen. A zombie still has a start."""
    return Glimpse(found.started_at, kernel.directory(pid)) if (found := status(pid)) else None


def life(pid: int, started_by: float | None = None) -> bool | None:
    """Whether it is alive, or None if the system cannot tell.

    ``started_by`` rules out a later process that was given the same id.
    """
    try:
        found = kernel.status(pid)
    except CannotTell:
        return None
    if found is None or found.zombie:
        return False
    return started_by is None or found.started_at <= started_by


def is_alive(pid: int, started_by: float | None = None) -> bool:
    """False only if it is known to have ended."""
    return life(pid, started_by) is not False


def lasting_start(pid: int, started_by: float) -> float:
    """A ``started_by`` for the same process that still holds once the clock is set forward."""
    found = status(pid)
    is_same = found and found.started_at <= started_by
    return max(started_by, found.started_by) if found and is_same else started_by


def is_suspended(pid: int) -> bool:
    return (found := status(pid)) is not None and found.suspended


def lineage(pid: int) -> list[int]:
    """The process, its parent, and so on upward, as far as they are seen."""
    pids = [pid]
    while (found := status(pids[-1])) and found.parent and found.parent not in pids:
        pids.append(found.parent)
    return pids


def visible_pids() -> list[int]:
    """A sandbox may show none, so one that is missing may be alive."""
    return kernel.all_pids() or []


def children_of(pid: int) -> list[int]:
    """Those that are seen."""
    return kernel.children(pid) or []


def known_inside_as(inner_pid: int, started_by: float) -> int | None:
    """A live process that has that id in a sandbox or container below this one."""
    return next((x for x in kernel.pids_known_inside_as(inner_pid) if life(x, started_by)), None)


def send_signal(pid: int, number: int, started_by: float) -> None:
    """Only to a process that is known to be the one meant. Raises PermissionError."""
    try:
        # psutil notes its start here, and signals no later process that has its id.
        process = psutil.Process(pid)
        if (is_meant := life(pid, started_by)) is None:
            raise PermissionError
        if is_meant:
            process.send_signal(number)
    except psutil.NoSuchProcess:
        return
    except psutil.AccessDenied as error:
        raise PermissionError from error


def terminal_of(pid: int) -> str | None:
    with suppress(psutil.Error, *PSUTIL_FAILURES):
        return psutil.Process(pid).terminal()
    return None


def program_of(pid: int) -> str | None:
    with suppress(psutil.Error, *PSUTIL_FAILURES):
        return psutil.Process(pid).exe()
    return None


def reads_keys(pid: int) -> bool:
    """Whether its input is a terminal that is set to pass on each key. Nothing is read from it."""
    with suppress(OSError, termios.error):
        path = kernel.open_file(pid, 0) or terminal_of(pid) or ""
        if path.startswith(("/dev/pts/", "/dev/tty")):
            terminal = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                return not termios.tcgetattr(terminal)[3] & termios.ICANON
            finally:
                os.close(terminal)
    return False


def open_files(pid: int, *, for_writing: bool = False) -> list[str]:
    """Only Linux tells what a file is open for, so elsewhere none is for writing."""
    with suppress(psutil.Error, *PSUTIL_FAILURES):
        files = psutil.Process(pid).open_files()
        return [x.path for x in files if not for_writing or getattr(x, "mode", "r") != "r"]
    return []


def environment_of(pid: int) -> dict[str, str]:
    """As it was when the process started its program."""
    with suppress(psutil.Error, *PSUTIL_FAILURES):
        return dict(psutil.Process(pid).environ())
    return {}


def variable_of(pid: int, name: str) -> str | None:
    return environment_of(pid).get(name)


def command_line(pid: int) -> list[str]:
    return kernel.command_line(pid) or []


def is_sandboxed(pid: int) -> bool:
    """Whether it runs in a sandbox or container that this process is outside of."""
    if (own := kernel.pid_namespace()) is None:
        return names_a_sandbox(environment_of(pid))
    return kernel.pid_namespace(pid) not in (own, None)


def may_be_hidden(active_at: float) -> bool:
    """Whether a process that was active at that time could be alive and invisible from here."""
    if in_sandbox():
        return True
    first = status(1) if kernel.in_container() else None
    return first is not None and active_at < first.started_at


def sees_every_process() -> bool:
    """Whether no sandbox or container around this process hides others."""
    return not (in_sandbox() or kernel.in_container())


class Tree:
    """A process and its descendants. One that has been seen stays in it if its parent dies."""

    def __init__(self, started_by: Mapping[int, float], leaves_out: Callable[[int], bool]) -> None:
        """``leaves_out`` picks descendants that do not count, and whose own do not."""
        #: For each process, a time by which it had started.
        self.started_by = dict(started_by)
        self._leaves_out = leaves_out

    @property
    def pids(self) -> list[int]:
        return list(self.started_by)

    def look(self, root: int) -> bool:
        """Whether any of them is alive."""
        alive = {
            pid: by
            for pid, by in self.started_by.items()
            if is_alive(pid, by) and (pid == root or not self._leaves_out(pid))
        }
        unvisited = list(alive)
        for parent in unvisited:
            for child in set(children_of(parent)) - alive.keys():
                if is_alive(child) and not self._leaves_out(child):
                    alive[child] = time.time() + 1
                    unvisited.append(child)
        self.started_by = alive
        return bool(alive)
