"""File events by inotify, and the ends of processes by pidfd."""

import ctypes
import errno
import os
import sys
from contextlib import suppress

import anyio
from inotify_simple import Event, INotify, flags

from watchd.system.interface import FileEvent, Interest

assert sys.platform == "linux"

REPORTS_CONTENTS = True
# By `statfs` type: ext2 to ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs and overlayfs.
_LOCAL_FILE_SYSTEMS = frozenset(
    {0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x2FC12FC1, 0xCA451A4E, 0x01021994, 0x794C7630}
)
_STATFS_WORDS = 64  # More than the structure has on any machine.
_LIBC = ctypes.CDLL(None)
_DEPARTURES = int(flags.MOVED_FROM | flags.MOVE_SELF | flags.UNMOUNT)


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
            Interest.CONTENTS: entries | flags.MODIFY | flags.ATTRIB | flags.ONLYDIR,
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
        return list(map(_translate, self._inotify.read(timeout=0)))

    def close(self) -> None:
        self._inotify.close()


def _translate(event: Event) -> FileEvent:
    mask: int = event.mask
    return FileEvent(
        event.wd,
        event.name,
        is_write=bool(mask & flags.MODIFY.value),
        is_folder=bool(mask & flags.ISDIR.value),
        is_departure=bool(mask & _DEPARTURES),
        is_of_attributes=bool(mask & flags.ATTRIB.value),
        is_last=bool(mask & flags.IGNORED.value),
    )


def reports_all(path: str) -> bool:
    """On a network's or a host's file system, inotify sees only what this machine does."""
    answer = (ctypes.c_uint32 * _STATFS_WORDS)()
    return _LIBC.statfs(os.fsencode(path), answer) == 0 and answer[0] in _LOCAL_FILE_SYSTEMS


async def await_exit(pid: int) -> None:
    """Returns when the process has ended, or at once if the kernel will not say when."""
    with suppress(OSError, AttributeError):  # Some builds of Python lack the call.
        descriptor = os.pidfd_open(pid)
        try:
            await anyio.wait_readable(descriptor)
        finally:
            os.close(descriptor)
