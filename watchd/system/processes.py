"""Who is alive, who descends from whom, and who holds a file's lock. No lock is ever taken."""

import errno
import fcntl
import os
import re
import signal
import socket
import struct
import sys
import termios
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

import psutil

from watchd.model import Glimpse
from watchd.system import procfs
from watchd.system.sandbox import SANDBOX_VARIABLES, in_sandbox

HIDDEN = "a sandbox or container hides its process from here"
_FIRST_NAMESPACE = 0xEFFFFFFC
#: macOS calls these SOL_LOCAL and LOCAL_PEERPID, and Python has no names for them.
_PEER_OPTION = (socket.SOL_SOCKET, socket.SO_PEERCRED) if sys.platform == "linux" else (0, 2)
# On a network or a virtual machine's share, this kernel does not know of every writer.
_LOCAL = frozenset("bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs".split())
_FLOCK = re.compile(rb"^\d+: FLOCK +\w+ +WRITE +(\d+) +[0-9a-f]+:[0-9a-f]+:(\d+) ", re.MULTILINE)


def glimpse(pid: int) -> Glimpse | None:
    """Its start and directory, or None if it does not exist. A zombie still has a start."""
    if status := procfs.status(pid):
        return Glimpse(status.started_at, procfs.directory(pid))
    with suppress(psutil.Error, ValueError, OverflowError):
        process, cwd = psutil.Process(pid), None
        with suppress(psutil.Error):
            cwd = process.cwd()
        return Glimpse(process.create_time(), cwd)
    return None


def is_alive(pid: int, started_by: float | None = None) -> bool:
    """``started_by`` rules out a later process that was given the same id."""
    if status := procfs.status(pid):
        return not status.zombie and (started_by is None or status.started_at <= started_by)
    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(pid)
        in_time = started_by is None or process.create_time() <= started_by
        return in_time and process.status() != psutil.STATUS_ZOMBIE
    return False


def is_suspended(pid: int) -> bool:
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    return False


def lineage(pid: int) -> list[int]:
    """The process, its parent, and so on upward."""
    found = [pid]
    with suppress(psutil.Error, ValueError, OverflowError):
        while (parent := _parent_of(found[-1])) and parent not in found:
            found.append(parent)
    return found


def _parent_of(pid: int) -> int:
    return status.parent if (status := procfs.status(pid)) else psutil.Process(pid).ppid()


def known_inside_as(inner_pid: int, started_by: float) -> int | None:
    """A live process that has that id in a sandbox or container below this one."""
    if procfs.pid_namespace() is None:
        return None
    inner = re.compile(rb"^NSpid:(?:\t\d+)+\t%d$" % inner_pid, re.MULTILINE)
    nested = (pid for pid in psutil.pids() if inner.search(procfs.read(f"{pid}/status") or b""))
    return next((pid for pid in nested if is_alive(pid, started_by)), None)


def reads_keys(pid: int) -> bool:
    """Whether its input is a terminal that is set to pass on each key. Nothing is read from it."""
    with suppress(OSError, psutil.Error, termios.error):
        path = procfs.open_file(pid, 0) or psutil.Process(pid).terminal() or ""
        if path.startswith(("/dev/pts/", "/dev/tty")):
            terminal = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                return not termios.tcgetattr(terminal)[3] & termios.ICANON
            finally:
                os.close(terminal)
    return False


def open_files(pid: int, *, for_writing: bool = False) -> list[str]:
    """Only Linux tells what a file is open for, so elsewhere none is for writing."""
    with suppress(psutil.Error, OSError):
        files = psutil.Process(pid).open_files()
        return [x.path for x in files if not for_writing or getattr(x, "mode", "r") != "r"]
    return []


def environment_of(pid: int) -> dict[str, str]:
    """As it was when the process started its program."""
    with suppress(psutil.Error, OSError):
        return dict(psutil.Process(pid).environ())
    return {}


def variable_of(pid: int, name: str) -> str | None:
    return environment_of(pid).get(name)


def peer_of(connection: socket.socket) -> int | None:
    """The process at the other end of a Unix socket. None if it is outside this pid namespace."""
    with suppress(OSError):
        # On both systems the answer begins with the pid.
        answer = connection.getsockopt(*_PEER_OPTION, struct.calcsize("3i"))
        return int(struct.unpack_from("i", answer)[0]) or None
    return None


def command_line(pid: int) -> list[str]:
    if (line := procfs.command_line(pid)) is not None:
        return line
    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def is_sandboxed(pid: int) -> bool:
    """Whether it runs in a sandbox or container that this process is outside of."""
    if (own := procfs.pid_namespace()) is None:
        return not environment_of(pid).keys().isdisjoint(SANDBOX_VARIABLES)
    return procfs.pid_namespace(pid) not in (own, None)


def may_be_hidden(active_at: float) -> bool:
    """Whether a process that was active at that time could be alive and invisible from here."""
    if in_sandbox():
        return True
    if procfs.pid_namespace() in (None, _FIRST_NAMESPACE):
        return False
    first = procfs.status(1)
    return first is not None and active_at < first.started_at


def sees_every_process() -> bool:
    """Whether no sandbox or container around this process hides others."""
    return not in_sandbox() and procfs.pid_namespace() in (None, _FIRST_NAMESPACE)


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


def children_of(pid: int) -> list[int]:
    with suppress(OSError):
        listed = [procfs.read(f"{pid}/task/{x}/children") for x in os.listdir(f"/proc/{pid}/task")]
        if any(each is not None for each in listed):
            return [int(child) for each in listed for child in (each or b"").split()]
    with suppress(psutil.Error):  # It reads the status of every process, which is slow.
        return [child.pid for child in psutil.Process(pid).children()]
    return []


def may_hide_holder(lock: str, *, was_seen: bool = False) -> bool:
    """Whether a lock file with no visible holder may have one all the same.

    A container lists only the locks of its own processes, however old it is. ``was_seen`` says
    that a holder was visible before, so that it is known to have let go.
    """
    if in_sandbox():
        return not was_seen
    if procfs.pid_namespace() in (None, _FIRST_NAMESPACE):
        return False
    is_open = _is_open_for_writing(lock)
    return not was_seen if is_open is None else is_open


def _is_open_for_writing(path: str) -> bool | None:
    """By any process, even in another pid namespace. None where Linux cannot tell.

    It grants a read lease only if none has the file open. The lease is given up at once. Unlike a
    lock, it turns nobody away: whoever opens the file in that moment waits for it.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if not _is_local(os.path.dirname(path), os.fstat(descriptor).st_dev):
            return None
        # An opener makes the kernel signal the lease's holder, by default with a fatal SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    finally:
        os.close(descriptor)
    return False


@lru_cache(maxsize=64)
def _is_local(folder: str, _device: int) -> bool:
    place = os.path.join(os.path.realpath(folder), "")
    kinds = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    above = [point for point in kinds if place.startswith(os.path.join(point, ""))]
    return bool(above) and kinds[max(above, key=len)] in _LOCAL


class LockTable:
    """The holders of exclusive ``flock`` locks. ``program`` narrows the search off Linux."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._guard = threading.Lock()
        self._by_inode: dict[int, int] = {}
        self._read_at = float("-inf")
        self._descriptors: dict[int, tuple[int, str]] = {}

    def holder(self, inode: int, as_of: float) -> int | None:
        with self._guard:
            if self._read_at < as_of and not self._still_held(inode):
                self._read_at, self._by_inode = time.monotonic(), self._read_table()
                for released in self._descriptors.keys() - self._by_inode.keys():
                    del self._descriptors[released]
            return self._by_inode.get(inode)

    def _read_table(self) -> dict[int, int]:
        if (table := procfs.read("locks")) is not None:
            return {int(inode): int(pid) for pid, inode in _FLOCK.findall(table)}
        # Without /proc, the best evidence is that the agent has the lock file open.
        holders: dict[int, int] = {}
        for process in psutil.process_iter(["name"]):
            if self._program in (process.info["name"] or ""):
                with suppress(psutil.Error, OSError):
                    locks = [file for file in process.open_files() if file.path.endswith(".lock")]
                    holders |= {os.stat(file.path).st_ino: process.pid for file in locks}
        return holders

    def _still_held(self, inode: int) -> bool:
        """The kernel takes milliseconds to list all locks, and microseconds to show one."""
        if (pid := self._by_inode.get(inode)) is None:
            return False
        known = self._descriptors.get(inode)
        if known and known[0] == pid and _locks(pid, known[1], inode):
            return True
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                if _locks(pid, descriptor, inode):
                    self._descriptors[inode] = pid, descriptor
                    return True
        return False


def _locks(pid: int, descriptor: str, inode: int) -> bool:
    facts = procfs.read(f"{pid}/fdinfo/{descriptor}") or b""
    return b"FLOCK" in facts and f":{inode} ".encode() in facts
