"""File events and the ends of processes, by kqueue."""

import errno
import os
import resource
import select
import stat
import sys
from contextlib import closing, suppress

import anyio

from watchd.system.interface import FileEvent, Interest

assert sys.platform == "darwin"

#: A folder's watch does not report writes to the files in it.
REPORTS_CONTENTS = False
# Each watch is an open file, and a shell allows only 256 of those by default.
_SHARE_OF_DESCRIPTORS = 4
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", "-shm")


class EventQueue:
    """``interface.FileEvents``. A watch's number is the descriptor that it keeps open."""

    def __init__(self) -> None:
        self._queue = select.kqueue()
        self._watches: dict[tuple[int, int], int] = {}

    def watch(self, path: str, interest: Interest) -> int:
        if self._queue.closed:
            raise OSError(errno.EBADF, "The queue is closed")
        if interest is Interest.CONTENTS:
            raise OSError(errno.ENOTSUP, "kqueue does not report on a folder's files")
        if path.endswith(_DATABASE_SUFFIXES) or os.path.exists(f"{path}-wal"):
            raise OSError(errno.ENOTSUP, "To close a database drops this process's locks on it")
        if stat.S_ISSOCK((status := os.stat(path)).st_mode):  # It cannot be opened.
            return self.watch(os.path.dirname(path), Interest.ENTRIES)
        if (known := self._watches.get(_identity(status))) is not None:
            return known
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if len(self._watches) >= limit // _SHARE_OF_DESCRIPTORS:
            raise OSError(errno.ENOSPC, "No watches are left")
        return self._add(os.open(path, os.O_EVTONLY | os.O_NONBLOCK), interest)

    def _add(self, descriptor: int, interest: Interest) -> int:
        notes = select.KQ_NOTE_WRITE | select.KQ_NOTE_EXTEND
        notes |= select.KQ_NOTE_DELETE | select.KQ_NOTE_RENAME | select.KQ_NOTE_REVOKE
        if interest is Interest.FILE:
            notes |= select.KQ_NOTE_ATTRIB
        flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
        try:
            identity = _identity(os.fstat(descriptor))
            if identity in self._watches:  # A watched file has just been moved to that path.
                raise OSError(errno.EAGAIN, "The file has been replaced")
            self._queue.control(
                [select.kevent(descriptor, select.KQ_FILTER_VNODE, flags, notes)], 0
            )
        except OSError:
            os.close(descriptor)
            raise
        self._watches[identity] = descriptor
        return descriptor

    def unwatch(self, watch: int) -> None:
        for identity in [key for key, each in self._watches.items() if each == watch]:
            os.close(self._watches.pop(identity))  # The kernel drops its events with it.

    async def wait(self) -> None:
        await anyio.wait_readable(self._queue.fileno())

    def read(self) -> list[FileEvent]:
        # The kernel merges the events of one watch, so there is at most one for each.
        events = self._queue.control(None, len(self._watches) + 1, 0)
        return [
            FileEvent(x.ident, "", bool(x.fflags & select.KQ_NOTE_WRITE), False) for x in events
        ]

    def close(self) -> None:
        while self._watches:
            os.close(self._watches.popitem()[1])
        self._queue.close()


def reports_all(path: str) -> bool:
    """Python cannot ask which file systems are local."""
    return False


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


async def await_exit(pid: int) -> None:
    """Returns when the process is ending, or at once if the kernel will not say when."""
    exit_of_it = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
    with suppress(OSError), closing(select.kqueue()) as queue:
        queue.control([exit_of_it], 0)
        await anyio.wait_readable(queue.fileno())
