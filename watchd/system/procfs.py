"""What Linux's ``/proc`` says of a process. Standard library only; None where it says nothing."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from watchd.errors import is_shortage


class ProcessStatus(NamedTuple):
    """The fields of ``/proc/PID/stat`` that matter here."""

    zombie: bool
    parent: int
    #: Clock ticks from boot to its start. With the pid, this names one process.
    start_ticks: int
    #: When any program first looked at it, by the clock as it was then.
    noticed_at: float

    @property
    def started_at(self) -> float:
        """Setting the clock forward moves the boot too, but no process starts after it is seen."""
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return min(booted_at + self.start_ticks / os.sysconf("SC_CLK_TCK"), self.noticed_at)


def read(path: str) -> bytes | None:
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        if is_shortage(error):  # None would say that the process is dead.
            raise
        return None


def status(pid: int) -> ProcessStatus | None:
    if not (stat := read(f"{pid}/stat")):
        return None
    try:
        noticed_at = os.stat(f"/proc/{pid}").st_ctime
    except OSError:
        return None
    after_name = stat.rpartition(b")")[2].split()  # The name may hold spaces and brackets.
    state, parent, start_ticks = after_name[0], int(after_name[1]), int(after_name[19])
    return ProcessStatus(state in (b"Z", b"X"), parent, start_ticks, noticed_at)


def directory(pid: int) -> str | None:
    return _link(f"{pid}/cwd")


def open_file(pid: int, descriptor: int) -> str | None:
    """A path, or a name such as ``pipe:[123]``."""
    return _link(f"{pid}/fd/{descriptor}")


def _link(path: str) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{path}")
    return None


def command_line(pid: int) -> list[str] | None:
    if (line := read(f"{pid}/cmdline")) is None:
        return None
    return line.rstrip(b"\0").decode(errors="replace").split("\0") if line else []


def seconds_kept_waiting() -> float:
    """For how long this process has been ready to run, and had no processor."""
    fields = (read("self/schedstat") or b"").split()
    return int(fields[1]) / 1e9 if fields else 0.0


def pid_namespace(pid: int | str = "self") -> int | None:
    with suppress(OSError):
        return os.stat(f"/proc/{pid}/ns/pid").st_ino
    return None
