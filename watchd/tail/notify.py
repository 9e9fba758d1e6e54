"""Cues that something may have changed: a file, a folder's contents, a process, the clock.

A cue is only a hint to look. On Linux inotify and pidfds give it at once, and a slow ``stat``
backs them up. Where they cannot (macOS reports nothing while a writer keeps its file open, and
inotify's watches can run out) the ``stat`` is fast.

SQLite's log is a case of its own. A commit is written there first, and becomes readable a little
later through shared memory, which raises no event. So a write to one is cued several times.
"""

import os
import stat
import sys
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import anyio
import psutil
from anyio.abc import TaskGroup

if TYPE_CHECKING or sys.platform == "linux":
    from inotify_simple import INotify, flags

FAST_POLL_SECONDS = 0.025
SLOW_POLL_SECONDS = 1.0
PROCESS_POLL_SECONDS = 0.2
PROBE_SECONDS = 0.35
_CLOCK_JUMP_SECONDS = 1.0
# The slow poll only backs up the kernel, so many cues take turns in it.
_CUES_PER_SLOW_POLL, _MOST_SLOW_TURNS = 100, 3
LOG_SUFFIX = "-wal"
#: The pauses between the further cues that follow a write to a log. They allow for a slow sync.
ECHO_SECONDS = (0.01, 0.02, 0.07, 0.4, 2.0)
_TICKS_PER_FOLDER_POLL = 10  # Folders can number thousands.

#: Blocks, and gives another value once something has changed. All who follow it share its calls.
Probe = Callable[[], Hashable]
#: A path, the id of a process whose end matters, or a probe.
Cue = str | int | Probe
Callback = Callable[[], None]


class _Habits(NamedTuple):
    """How a kind of file shows that it has changed."""

    #: A change of its attributes counts, and so does a writer that closes it.
    more_than_writes: bool = True
    echo_seconds: tuple[float, ...] = ()


_OF_A_FILE = _Habits()
# Its readers open it for writing, and as root set its owner anew, so they would cue themselves.
_OF_A_LOG = _Habits(more_than_writes=False, echo_seconds=ECHO_SECONDS)


@dataclass(slots=True, eq=False)
class _Watched:
    cue: Cue
    callbacks: set[Callback] = field(default_factory=set)
    signature: Hashable = None
    descriptor: int | None = None
    is_folder: bool = False
    habits: _Habits = _OF_A_FILE
    scope: anyio.CancelScope | None = None

    def fire(self) -> None:
        for callback in tuple(self.callbacks):
            callback()


class Subscription:
    def __init__(self, notifier: "Notifier", callback: Callback) -> None:
        self._notifier = notifier
        self._callback = callback
        self._cues: frozenset[Cue] = frozenset()

    def follow(self, cues: frozenset[Cue]) -> bool:
        """Replace the cues. True if any is new: what happened to it before now was not seen."""
        if cues is self._cues:
            return False
        added, dropped, self._cues = cues - self._cues, self._cues - cues, cues
        for cue in added:
            self._notifier.add(cue, self._callback)
        for cue in dropped:
            self._notifier.drop(cue, self._callback)
        return bool(added)

    def close(self) -> None:
        self.follow(frozenset())


class Notifier:
    """Runs in ``tasks`` until they are cancelled. Callbacks must be quick, and must not raise."""

    def __init__(self, tasks: TaskGroup, *, use_kernel: bool = sys.platform == "linux") -> None:
        self._tasks = tasks
        self._use_kernel = use_kernel
        self._watched: dict[Cue, _Watched] = {}
        self._by_descriptor: dict[int, set[_Watched]] = {}
        self._unaided: set[_Watched] = set()
        self._polling = False
        self._inotify: INotify | None = None
        #: Called when the wall clock jumps, as after a suspend, which timers sleep through.
        self.on_clock_jump: set[Callback] = set()
        tasks.start_soon(self._poll_slowly)

    def subscribe(self, callback: Callback) -> Subscription:
        return Subscription(self, callback)

    def add(self, cue: Cue, callback: Callback) -> None:
        if cue not in self._watched:
            watched = self._watched[cue] = _Watched(cue)
            if isinstance(cue, int):
                watched.scope = anyio.CancelScope()
                self._tasks.start_soon(self._await_exit, cue, watched, watched.scope)
            elif callable(cue):
                watched.scope = anyio.CancelScope()
                self._tasks.start_soon(self._keep_probing, cue, watched, watched.scope)
            else:
                watched.habits = _OF_A_LOG if cue.endswith(LOG_SUFFIX) else _OF_A_FILE
                self._bind(watched)
                watched.signature = _signature(watched)
        self._watched[cue].callbacks.add(callback)

    def drop(self, cue: Cue, callback: Callback) -> None:
        watched = self._watched[cue]
        watched.callbacks.discard(callback)
        if not watched.callbacks:
            del self._watched[cue]
            self._rebind(watched, None)
            self._unaided.discard(watched)
            if watched.scope:
                watched.scope.cancel()

    def _bind(self, watched: _Watched) -> None:
        """Watch whatever is at the path now, or while nothing is, the nearest folder above it."""
        descriptor = None
        with suppress(OSError):
            descriptor = self._add_kernel_watch(str(watched.cue), watched.habits)
        self._rebind(watched, descriptor)
        if descriptor is not None:
            self._unaided.discard(watched)
            return
        watched.is_folder = os.path.isdir(str(watched.cue))
        self._unaided.add(watched)
        if not self._polling:
            self._polling = True
            self._tasks.start_soon(self._poll_fast)

    def _add_kernel_watch(self, path: str, habits: _Habits) -> int | None:
        if not self._use_kernel or (self._inotify and self._inotify.closed):
            return None
        if self._inotify is None:
            self._inotify = INotify(nonblocking=True)
            self._tasks.start_soon(self._read_kernel_events, self._inotify)
        while not os.path.exists(path) and path != (folder := os.path.dirname(path)):
            path = folder
        mask = flags.MOVE_SELF | flags.DELETE_SELF
        if os.path.isdir(path):
            mask |= flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        else:
            mask |= flags.MODIFY | (flags.ATTRIB | flags.CLOSE_WRITE) * habits.more_than_writes
        return int(self._inotify.add_watch(path, mask))

    def _rebind(self, watched: _Watched, descriptor: int | None) -> None:
        previous, watched.descriptor = watched.descriptor, descriptor
        if descriptor == previous:
            return
        if descriptor is not None:
            self._by_descriptor.setdefault(descriptor, set()).add(watched)
        if previous is not None:
            self._by_descriptor[previous].discard(watched)
            if not self._by_descriptor[previous]:
                del self._by_descriptor[previous]
                if self._inotify and not self._inotify.closed:
                    with suppress(OSError):  # The kernel drops the watch of a deleted file.
                        self._inotify.rm_watch(previous)

    def _check(self, watched: _Watched, *, touched: bool = False) -> None:
        before, now = watched.signature, _signature(watched)
        if now == before and not touched:
            return
        if not (now and isinstance(before, tuple) and now[0] == before[0]) or touched:
            self._bind(watched)
            now = _signature(watched)
        watched.signature = now
        if now or before:
            watched.fire()
        if now and watched.habits.echo_seconds:
            if watched.scope:
                watched.scope.cancel()
            watched.scope = anyio.CancelScope()
            self._tasks.start_soon(_echo, watched, watched.scope)

    async def _read_kernel_events(self, inotify: "INotify") -> None:
        with inotify:
            while True:
                await anyio.wait_readable(inotify.fileno())
                descriptors = {event.wd for event in inotify.read(timeout=0)}
                if -1 in descriptors:  # The kernel's queue overflowed.
                    descriptors = set(self._by_descriptor)
                touched = {w for wd in descriptors for w in self._by_descriptor.get(wd, ())}
                for watched in touched:
                    if watched.callbacks:
                        self._check(watched, touched=True)

    async def _poll_fast(self) -> None:
        for tick in count():
            if not self._unaided:
                break
            await anyio.sleep(FAST_POLL_SECONDS)
            for watched in tuple(self._unaided):
                if watched.callbacks and not (watched.is_folder and tick % _TICKS_PER_FOLDER_POLL):
                    self._check(watched)
        self._polling = False

    async def _poll_slowly(self) -> None:
        for tick in count():
            lead = time.time() - time.monotonic()
            await anyio.sleep(SLOW_POLL_SECONDS)
            if abs(time.time() - time.monotonic() - lead) > _CLOCK_JUMP_SECONDS:
                for callback in tuple(self.on_clock_jump):
                    callback()
            turns = min(1 + len(self._watched) // _CUES_PER_SLOW_POLL, _MOST_SLOW_TURNS)
            for watched in tuple(self._watched.values())[tick % turns :: turns]:
                if watched.callbacks and isinstance(watched.cue, str):
                    self._check(watched)

    async def _keep_probing(
        self, probe: Probe, watched: _Watched, scope: anyio.CancelScope
    ) -> None:
        with scope:
            while True:
                await anyio.sleep(PROBE_SECONDS)
                try:
                    now = await anyio.to_thread.run_sync(probe)
                except Exception as error:  # It would end the daemon, so its followers look.
                    now = type(error).__name__
                if now != watched.signature:
                    watched.signature = now
                    watched.fire()

    async def _await_exit(self, pid: int, watched: _Watched, scope: anyio.CancelScope) -> None:
        with scope:
            if not (self._use_kernel and await _exit_seen_by_pidfd(pid)):
                await _poll_for_exit(pid)
            watched.fire()


async def _echo(watched: _Watched, scope: anyio.CancelScope) -> None:
    with scope:
        for pause in watched.habits.echo_seconds:
            await anyio.sleep(pause)
            watched.fire()


async def _exit_seen_by_pidfd(pid: int) -> bool:
    try:
        descriptor = os.pidfd_open(pid)
    except (OSError, AttributeError):  # Some builds of Python lack the call.
        return False
    try:
        await anyio.wait_readable(descriptor)
    finally:
        os.close(descriptor)
    return True


async def _poll_for_exit(pid: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:  # noqa: ASYNC110
            await anyio.sleep(PROCESS_POLL_SECONDS)


def _signature(watched: _Watched) -> tuple[int, ...] | None:
    try:
        status = os.stat(str(watched.cue))
    except OSError:
        return None
    size = 0 if stat.S_ISDIR(status.st_mode) else status.st_size
    changed_at = status.st_ctime_ns if watched.habits.more_than_writes else 0
    return status.st_ino, size, status.st_mtime_ns, changed_at
