"""File events by inotify, and the ends of processes by pidfd."""

import errno
import os
import sys
from contextlib import suppress

import anyio
from inotify_simple import INotify, flags

from watchd.system.interface import FileEvent, Interest

assert sys.platform == "linux"

REPORTS_CONTENTS = True


class EventQueue:
    """``interface.FileEvents``, on an inotify instance."""

    def __init__(self) -> None:
        self._inotify = INotify(nonblocking=True)

    def watch(self, path: str, interest: Interest) -> int:
        entries = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        mask = {
            Interest.WRITES: flags.MODIFY,
            Interest.FILE: flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE,
            Interest.ENTRIES: entries,
            Interest.CONTENTS: entries | flags.MODIFY | flags.ONLYDIR,
        }[interest]
        if self._inotify.closed:
            raise OSError(errno.EBADF, "The queue is closed")
        return int(self._inotify.add_watch(path, mask | flags.MOVE_SELF | flags.DELETE_SELF))

    def unwatch(self, watch: int) -> None:
        if not self._inotify.closed:
            with suppress(OSError):  # The kernel drops the watch of a deleted file.
                self._inotify.rm_watch(watch)

    async def wait(self) -> None:
        await anyio.wait_readable(self._inotify.fileno())

    def read(self) -> list[FileEvent]:
        return [
            FileEvent(x.wd, x.name, bool(x.mask & flags.MODIFY), bool(x.mask & flags.ISDIR))
            for x in self._inotify.read(timeout=0)
        ]

    def close(self) -> None:
        self._inotify.close()


async def await_exit(pid: int) -> None:
    """Returns when the process has ended, or at once if the kernel will not say when."""
    with suppress(OSError, AttributeError):  # Some builds of Python lack the call.
        descriptor = os.pidfd_open(pid)
        try:
            await anyio.wait_readable(descriptor)
        finally:
            os.close(descriptor)
