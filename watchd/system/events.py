"""What the kernel can tell without being polled: a file has changed, or a process has ended.

Only Linux has a queue of file events here. Elsewhere ``EventQueue()`` raises, and its users poll,
or take the slower and less exact reports of ``tree_changes``.
"""

import errno
import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import anyio
import psutil

if TYPE_CHECKING or sys.platform == "linux":
    from inotify_simple import INotify, flags

HAS_EVENT_QUEUE = sys.platform == "linux"
PROCESS_POLL_SECONDS = 0.2
#: The ``watch`` of the event which says that others have been lost.
OVERFLOW = -1
# watchfiles wakes once a step, so this trades idle CPU against delay.
_STEP_MILLISECONDS, _QUIET_MILLISECONDS = 40, 250


class Interest(Enum):
    """What a watch reports. Each also reports that the watched path itself has moved or gone."""

    #: A file is written to.
    WRITES = auto()
    #: The same, or its attributes change, or a writer closes it.
    FILE = auto()
    #: An entry of a folder comes or goes.
    ENTRIES = auto()
    #: The same, or a file in it is written to.
    CONTENTS = auto()


class FileEvent(NamedTuple):
    """One change to a watched path, or to the entry ``name`` of a watched folder."""

    watch: int
    name: str
    is_write: bool
    is_folder: bool


class EventQueue:
    """An inotify instance. A change is in the queue by the time the call that made it returns."""

    def __init__(self) -> None:
        """Raises OSError if the system has no such queue, or none left for this user."""
        if not HAS_EVENT_QUEUE:
            raise OSError(errno.ENOSYS, "This system has no inotify")
        self._inotify = INotify(nonblocking=True)

    def watch(self, path: str, interest: Interest) -> int:
        """A number that is the same for each path of one file. Raises OSError."""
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
        """All that is in the queue. It does not block."""
        return [
            FileEvent(x.wd, x.name, bool(x.mask & flags.MODIFY), bool(x.mask & flags.ISDIR))
            for x in self._inotify.read(timeout=0)
        ]

    def close(self) -> None:
        self._inotify.close()


def tree_changes(tops: Collection[str], stop: threading.Event) -> Iterator[set[str] | None]:
    """The paths that change below those folders, batch by batch, until ``stop`` is set. Blocks.

    None stands for any path. It comes first, once the watches are in place. An empty batch comes
    after each quarter of a second with no change. Raises OSError or RuntimeError.
    """
    from watchfiles import Change, watch  # It is slow to import, and Linux does without.

    batches = watch(
        *tops,
        watch_filter=None,
        force_polling=False,
        debounce=1,
        step=_STEP_MILLISECONDS,
        rust_timeout=_QUIET_MILLISECONDS,
        yield_on_timeout=True,
        stop_event=stop,
    )
    for number, changes in enumerate(batches):
        # A file that is made just after its folder is made before that folder is watched.
        has_new_folder = any(kind is Change.added and os.path.isdir(x) for kind, x in changes)
        yield None if number == 0 or has_new_folder else {path for _, path in changes}


async def process_exit(pid: int) -> None:
    """Returns when the process has ended."""
    try:
        descriptor = os.pidfd_open(pid)
    except (OSError, AttributeError):  # Only Linux has the call, and some builds of Python lack it.
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:  # noqa: ASYNC110
                await anyio.sleep(PROCESS_POLL_SECONDS)
        return
    try:
        await anyio.wait_readable(descriptor)
    finally:
        os.close(descriptor)
