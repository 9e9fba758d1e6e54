"""Who holds a file's lock, by ``/proc/locks``."""

import errno
import fcntl
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import lru_cache

import psutil

from watchd.system.linux import calls
from watchd.system.sandbox import in_sandbox

assert sys.platform == "linux"

# On a network or a virtual machine's share, this kernel does not know of every writer.
_LOCAL = frozenset("bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs".split())
_FLOCK = re.compile(rb"^\d+: FLOCK +\w+ +WRITE +(\d+) +[0-9a-f]+:[0-9a-f]+:(\d+) ", re.MULTILINE)


class LockTable:
    """``interface.LockHolders``. The kernel names the holder, so ``program`` is not needed."""

    def __init__(self, program: str) -> None:
        self._guard = threading.Lock()
        self._by_inode: dict[int, int] = {}
        self._read_at = float("-inf")
        self._descriptors: dict[int, tuple[int, str]] = {}

    def holder(self, path: str, inode: int, as_of: float) -> int | None:
        with self._guard:
            if self._read_at < as_of and not self._still_held(inode):
                self._read_at, self._by_inode = time.monotonic(), self._read_table()
                for released in self._descriptors.keys() - self._by_inode.keys():
                    del self._descriptors[released]
            return self._by_inode.get(inode)

    def may_be_hidden(self, path: str, *, was_seen: bool = False) -> bool:
        """A container lists only the locks of its own processes, however old it is."""
        if in_sandbox():
            return not was_seen
        if not calls.in_container() and os.access("/proc/locks", os.R_OK):
            return False
        is_open = _is_open_for_writing(path)
        return not was_seen if is_open is None else is_open

    def _read_table(self) -> dict[int, int]:
        return {int(inode): int(pid) for pid, inode in _FLOCK.findall(calls.read("locks") or b"")}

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
    facts = calls.read(f"{pid}/fdinfo/{descriptor}") or b""
    return b"FLOCK" in facts and f":{inode} ".encode() in facts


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
