"""What the kernel can tell without being polled: a file has changed, or a process has ended."""

import os
import sys
import threading
from collections.abc import Collection, Iterator

import anyio

from watchd.errors import is_shortage
from watchd.system import processes
from watchd.system.interface import FileEvents

if sys.platform == "darwin":
    from watchd.system.macos import events as _native
else:
    from watchd.system.linux import events as _native

#: Whether a queue takes ``Interest.CONTENTS``. If not, there is only ``tree_changes``.
REPORTS_CONTENTS: bool = _native.REPORTS_CONTENTS
PROCESS_POLL_SECONDS = 0.2
# A step and a quiet while. watchfiles wakes once a step, so these trade idle CPU against delay.
_EAGER_MILLISECONDS, _IDLE_MILLISECONDS = (40, 250), (250, 2000)


def open_queue() -> FileEvents:
    """Raises OSError if the system has none left for this user."""
    return _native.EventQueue()


def reports_all(path: str) -> bool:
    """Whether a watch on that folder is sure to hear of each change, whoever makes it."""
    return _native.reports_all(path)


def tree_changes(
    tops: Collection[str], stop: threading.Event, *, eager: bool
) -> Iterator[set[str] | None]:
    """The paths that change below those folders, batch by batch, until ``stop`` is set. Blocks.

    None stands for any path. It comes first, once the watches are in place. An empty batch comes
    after each while with no change, which is short if ``eager``. Raises OSError or RuntimeError.
    """
    from watchfiles import Change, watch  # It is slow to import, and Linux does without.

    step, quiet = _EAGER_MILLISECONDS if eager else _IDLE_MILLISECONDS
    batches = watch(
        *tops,
        watch_filter=None,
        force_polling=False,
        debounce=1,
        step=step,
        rust_timeout=quiet,
        yield_on_timeout=True,
        stop_event=stop,
    )
    for number, changes in enumerate(batches):
        # A file that is made just after its folder is made before that folder is watched.
        added = [path for kind, path in changes if kind is Change.added and os.path.isdir(path)]
        if number == 0 or any(map(os.path.islink, added)):
            yield None
        else:
            yield {path for _, path in changes}.union(*map(_files_below, added))


def _files_below(top: str) -> Iterator[str]:
    return (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)


async def process_exit(pid: int) -> None:
    """Returns when the process has ended. It polls where the kernel's event is refused or early."""
    await _native.await_exit(pid)
    while _may_be_running(pid):  # noqa: ASYNC110
        await anyio.sleep(PROCESS_POLL_SECONDS)


def _may_be_running(pid: int) -> bool:
    try:
        return processes.is_alive(pid)
    except OSError as error:
        return is_shortage(error)
