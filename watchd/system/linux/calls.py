"""``interface.Kernel`` on Linux. Standard library only."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from watchd.errors import is_shortage
from watchd.system.interface import ProcessStatus, require_absent

if TYPE_CHECKING:
    import socket

assert sys.platform == "linux"

PLATFORM = "linux"
_FIRST_NAMESPACE = 0xEFFFFFFC
# The places of fields in /proc/PID/stat, counted from the one after the name.
_STATE, _PARENT, _START_TICKS = 0, 1, 19


def read(path: str) -> bytes | None:
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        if is_shortage(error):  # None would say that the process is dead.
            raise
        return None


def _stat_fields(pid: int) -> list[bytes]:
    # The name may hold spaces and brackets.
    return (read(f"{pid}/stat") or b"").rpartition(b")")[2].split()


def status(pid: int) -> ProcessStatus | None:
    fields = _stat_fields(pid)
    try:
        # This is when any program first looked at it, by the clock as it was then.
        noticed_at = os.stat(f"/proc/{pid}").st_ctime
    except OSError:
        fields = []
    if not fields:
        require_absent(pid)
        return None
    # Setting the clock forward moves the boot too, but no process starts after it is seen.
    booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    started_at = booted_at + int(fields[_START_TICKS]) / os.sysconf("SC_CLK_TCK")
    return ProcessStatus(
        zombie=fields[_STATE] in (b"Z", b"X"),
        suspended=fields[_STATE] == b"T",
        parent=int(fields[_PARENT]),
        started_at=min(started_at, noticed_at),
        started_by=noticed_at,
        runnable=fields[_STATE] in (b"R", b"D"),
    )


def start_ticks(pid: int) -> int | None:
    return int(fields[_START_TICKS]) if (fields := _stat_fields(pid)) else None


def all_pids() -> list[int] | None:
    try:
        return sorted(map(int, filter(str.isdecimal, os.listdir("/proc"))))
    except OSError as error:
        if is_shortage(error):
            raise
        return None


def children(pid: int) -> list[int] | None:
    try:
        listed = [read(f"{pid}/task/{x}/children") for x in os.listdir(f"/proc/{pid}/task")]
    except FileNotFoundError:
        return []
    except OSError:
        return None
    if any(each is not None for each in listed):
        return [int(child) for each in listed for child in (each or b"").split()]
    if (pids := all_pids()) is None:  # Some kernels are built without those files.
        return None
    return [each for each in pids if (x := _stat_fields(each)) and int(x[_PARENT]) == pid]


def command_line(pid: int) -> list[str] | None:
    if (line := read(f"{pid}/cmdline")) is None:
        return None
    return line.rstrip(b"\0").decode(errors="replace").split("\0") if line else []


def directory(pid: int) -> str | None:
    return _link(f"{pid}/cwd")


def open_file(pid: int, descriptor: int) -> str | None:
    return _link(f"{pid}/fd/{descriptor}")


def _link(path: str) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{path}")
    return None


def seconds_kept_waiting() -> float | None:
    fields = (read("self/schedstat") or b"").split()
    return int(fields[1]) / 1e9 if fields else None


def pid_namespace(pid: int | None = None) -> int | None:
    with suppress(OSError):
        return os.stat(f"/proc/{pid or 'self'}/ns/pid").st_ino
    return None


def pids_known_inside_as(inner_pid: int) -> list[int]:
    return [pid for pid in all_pids() or () if _inner_pids(pid)[-1:] == [inner_pid]]


def _inner_pids(pid: int) -> list[int]:
    lines = (read(f"{pid}/status") or b"").splitlines()
    return [int(each) for line in lines if line.startswith(b"NSpid:") for each in line.split()[2:]]


def in_container() -> bool:
    return pid_namespace() not in (None, _FIRST_NAMESPACE)


def peer(connection: "socket.socket") -> int | None:
    import socket

    with suppress(OSError):
        # The answer is the pid, the user and the group, of four bytes each.
        answer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int.from_bytes(answer[:4], sys.byteorder)
    return None


@contextmanager
def short_name(folder: str) -> Iterator[str]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def real_path(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(path)


def sync(descriptor: int) -> None:
    os.fsync(descriptor)
