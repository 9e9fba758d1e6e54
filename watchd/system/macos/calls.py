"""``interface.Kernel`` on macOS. psutil is slow to import, so each call that needs it does that."""

import errno
import fcntl
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from watchd.errors import is_shortage
from watchd.system.interface import PSUTIL_FAILURES, ProcessStatus, require_absent

if TYPE_CHECKING:
    import socket

    import psutil

assert sys.platform == "darwin"

PLATFORM = "darwin"
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # Python has no names for these.
_PATH_BYTES = 1024
_NO_FULL_SYNC = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)

T = TypeVar("T")


def ask(pid: int, question: "Callable[[psutil.Process], T]") -> T | None:
    """None if the process has gone, or the system refuses."""
    import psutil

    try:
        return question(psutil.Process(pid))
    except (psutil.Error, ValueError, OverflowError, *PSUTIL_FAILURES) as error:
        if is_shortage(error):
            raise
        return None


def status(pid: int) -> ProcessStatus | None:
    if (found := ask(pid, _status_of)) is None:
        require_absent(pid)
    return found


def _status_of(process: Any) -> ProcessStatus:
    import psutil

    with process.oneshot():
        # The public create_time() adds the drift of kern.boottime, which sleep and NTP move.
        # This is the time that the kernel noted at the fork, which never changes.
        started_at, state = process._proc.create_time(monotonic=True), process.status()
        return ProcessStatus(
            zombie=state == psutil.STATUS_ZOMBIE,
            suspended=state == psutil.STATUS_STOPPED,
            parent=process.ppid(),
            started_at=started_at,
            started_by=started_at,
        )


def start_ticks(pid: int) -> int | None:
    return None


def all_pids() -> list[int] | None:
    import psutil

    with suppress(psutil.Error, *PSUTIL_FAILURES):  # Codex's sandbox refuses this.
        return psutil.pids()
    return None


def children(pid: int) -> list[int] | None:
    if (pids := all_pids()) is None:
        return None
    # psutil's children() compares the start times that drift.
    return [each for each in pids if each != pid and ask(each, lambda x: x.ppid()) == pid]


def command_line(pid: int) -> list[str] | None:
    return ask(pid, lambda process: process.cmdline())


def directory(pid: int) -> str | None:
    return ask(pid, lambda process: process.cwd()) or None


def open_file(pid: int, descriptor: int) -> str | None:
    return None


def seconds_kept_waiting() -> float | None:
    return None


def pid_namespace(pid: int | None = None) -> int | None:
    return None


def pids_known_inside_as(inner_pid: int) -> list[int]:
    return []


def in_container() -> bool:
    return False


def peer(connection: "socket.socket") -> int | None:
    with suppress(OSError):
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    return None


@contextmanager
def short_name(folder: str) -> Iterator[str]:
    """A link, in a folder that is closed to other users. TMPDIR is itself long here."""
    from tempfile import TemporaryDirectory

    os.stat(folder)
    with TemporaryDirectory(prefix="ccwatch-", dir="/tmp") as private:
        os.symlink(os.path.abspath(folder), link := f"{private}/to")
        yield link


def real_path(path: str | os.PathLike[str]) -> str:
    """Names ignore case and Unicode form, so the kernel is asked how the folders are spelt."""
    resolved = os.path.realpath(path)
    folder, below = resolved, list[str]()
    while folder != "/":
        with suppress(OSError):
            return os.path.realpath(os.path.join(_spelling_of(folder), *below))
        folder, name = os.path.split(folder)
        below.insert(0, name)
    return resolved


def _spelling_of(folder: str) -> str:
    # No file is opened, since to close a database would drop this process's locks on it.
    descriptor = os.open(folder, os.O_EVTONLY | os.O_DIRECTORY)
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_PATH_BYTES))
    finally:
        os.close(descriptor)
    return os.fsdecode(answer.partition(b"\0")[0])


def sync(descriptor: int) -> None:
    """A plain fsync leaves the data in the drive's cache. Network shares have nothing better."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    except OSError as error:
        if error.errno not in _NO_FULL_SYNC:
            raise
        os.fsync(descriptor)
