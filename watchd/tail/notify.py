"""Cues that something may have changed: a file, a folder's contents, a process, the clock.

A cue is only a hint to look. The kernel gives it at once, by inotify and pidfds or by kqueue, and
a slow ``stat`` backs that up. Where a path cannot be watched, as when the watches have run out,
the ``stat`` is fast.

SQLite's log is a case of its own. A commit is written there first, and becomes readable a little
later through shared memory, which raises no event. So a write to one is cued several times.
"""

import os
import time
from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count, islice

import anyio
from anyio.abc import TaskGroup

from watchd.system.events import open_queue, process_exit, reports_all
from watchd.system.interface import OVERFLOW, FileEvent, FileEvents, Interest
from watchd.tail.cues import Cue, Probe
from watchd.tail.folder_watches import FolderWatches
from watchd.util.stat_key import StatKey, key_at

FAST_POLL_SECONDS = 0.025
SLOW_POLL_SECONDS = 1.0
PROBE_SECONDS = 0.35
_CLOCK_JUMP_SECONDS = 1.0
# The slow poll only backs up the kernel, so many cues take turns in it.
_CUES_PER_SLOW_POLL, _MOST_SLOW_TURNS = 100, 3
# Folders can number thousands. Those of which the kernel reports all take turns without limit.
_INNER_FOLDERS_PER_SLOW_POLL = 10
LOG_SUFFIX = "-wal"
#: The pauses between the further cues that follow a write to a log. They allow for a slow sync.
ECHO_SECONDS = (0.01, 0.02, 0.07, 0.4, 2.0)
_TICKS_PER_FOLDER_POLL = 10  # Folders can number thousands.

Callback = Callable[[], None]


@dataclass(slots=True, eq=False)
class _Watched:
    cue: Cue
    callbacks: set[Callback] = field(default_factory=set)
    signature: Hashable = None
    descriptor: int | None = None
    is_folder: bool = False
    is_log: bool = False
    #: The kernel reports each change to that folder. None until that has been asked.
    is_reported: bool | None = None
    scope: anyio.CancelScope | None = None

    def fire(self) -> None:
        for callback in tuple(self.callbacks):
            callback()


class Subscription:
    """One callback, and the cues that it follows."""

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
    """Calls back when a cue fires. Callbacks must be quick, and must not raise.

    It runs in ``tasks`` until they are cancelled.
    """

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._watched: dict[Cue, _Watched] = {}
        self._by_descriptor: dict[int, set[_Watched]] = {}
        self._polled: set[_Watched] = set()
        #: Each path is in one of these. The second has the longest unchecked first.
        self._paths: dict[_Watched, None] = {}
        self._inner_folders: dict[_Watched, None] = {}
        self._polling = False
        self.folder_watches = FolderWatches(tasks)
        self._queue: FileEvents | None = None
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
                watched.is_log = cue.endswith(LOG_SUFFIX)
                self._bind(watched)
                watched.signature = _signature(watched)
                self._paths[watched] = None
        self._watched[cue].callbacks.add(callback)

    def drop(self, cue: Cue, callback: Callback) -> None:
        watched = self._watched[cue]
        watched.callbacks.discard(callback)
        if not watched.callbacks:
            del self._watched[cue]
            self._rebind(watched, None)
            self._polled.discard(watched)
            self._paths.pop(watched, None)
            self._inner_folders.pop(watched, None)
            if watched.scope:
                watched.scope.cancel()

    def _bind(self, watched: _Watched) -> None:
        """Watch whatever is at the path now, or while nothing is, the nearest folder above it."""
        descriptor, watched.is_folder = None, os.path.isdir(str(watched.cue))
        with suppress(OSError):
            descriptor = self._add_kernel_watch(str(watched.cue), is_log=watched.is_log)
        self._rebind(watched, descriptor)
        if descriptor is not None:
            self._polled.discard(watched)
            return
        self._polled.add(watched)
        if not self._polling:
            self._polling = True
            self._tasks.start_soon(self._poll_fast)

    def _add_kernel_watch(self, path: str, *, is_log: bool) -> int:
        if self._queue is None:
            self._queue = open_queue()
            self._tasks.start_soon(self._read_kernel_events, self._queue)
        while not os.path.exists(path) and path != (folder := os.path.dirname(path)):
            path = folder
        if os.path.isdir(path):
            return self._queue.watch(path, Interest.ENTRIES)
        # A log's readers open it for writing, so they would cue themselves by closing it.
        return self._queue.watch(path, Interest.WRITES if is_log else Interest.FILE)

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
                if self._queue:
                    self._queue.unwatch(previous)

    def _check(self, watched: _Watched, *, touched: bool = False) -> None:
        before, now = watched.signature, _signature(watched)
        if now == before and not touched:
            return
        if not touched:
            self.folder_watches.note(str(watched.cue))
        is_same_file = now and isinstance(before, StatKey) and now.inode == before.inode
        if not is_same_file:
            watched.is_reported = None
            self._suspect_folders_in(watched)
        if not is_same_file or touched:
            self._bind(watched)
            now = _signature(watched)
        watched.signature = now
        if now or before:
            watched.fire()
        if now and watched.is_log:
            if watched.scope:
                watched.scope.cancel()
            watched.scope = anyio.CancelScope()
            self._tasks.start_soon(_echo, watched, watched.scope)

    async def _read_kernel_events(self, queue: FileEvents) -> None:
        with closing(queue):
            while True:
                await queue.wait()
                descriptors = {event.watch for event in map(self._note, queue.read())}
                if OVERFLOW in descriptors:
                    descriptors = set(self._by_descriptor)
                touched = {w for wd in descriptors for w in self._by_descriptor.get(wd, ())}
                for watched in touched:
                    if watched.callbacks:
                        self._check(watched, touched=True)

    def _note(self, event: FileEvent) -> FileEvent:
        """A waiter must find the entry that woke it, even if the other queue lacks it as yet."""
        for watched in self._by_descriptor.get(event.watch, ()) if event.name else ():
            self.folder_watches.note(str(watched.cue), event.name)
        return event

    async def _poll_fast(self) -> None:
        for tick in count():
            if not self._polled:
                break
            await anyio.sleep(FAST_POLL_SECONDS)
            for watched in tuple(self._polled):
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
            turns = min(1 + len(self._paths) // _CUES_PER_SLOW_POLL, _MOST_SLOW_TURNS)
            due = [*islice(self._paths, tick % turns, None, turns)]
            due += islice(self._inner_folders, _INNER_FOLDERS_PER_SLOW_POLL)
            for watched in due:
                if watched.callbacks:
                    self._check(watched)
                if watched.callbacks:
                    self._reschedule(watched)

    def _reschedule(self, watched: _Watched) -> None:
        path = str(watched.cue)
        # The kernel does not say that a link has been turned, or a folder above has been moved.
        is_inner = watched.is_folder and os.path.dirname(path) in self._watched
        self._inner_folders.pop(watched, None)
        if is_inner and watched.is_reported is None:
            watched.is_reported = reports_all(path) and not os.path.islink(path)
        if is_inner and watched.descriptor and watched.is_reported:
            self._paths.pop(watched, None)
            self._inner_folders[watched] = None
        else:
            self._paths[watched] = None

    def _suspect_folders_in(self, replaced: _Watched) -> None:
        """Their watches may be on folders that are elsewhere now, so the next polls check them."""
        if replaced.is_folder:
            prefix = f"{replaced.cue}/"
            for inner in [each for each in self._inner_folders if str(each.cue).startswith(prefix)]:
                self._paths[inner] = self._inner_folders.pop(inner)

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
            await process_exit(pid)
            watched.fire()


async def _echo(watched: _Watched, scope: anyio.CancelScope) -> None:
    with scope:
        for pause in ECHO_SECONDS:
            await anyio.sleep(pause)
            watched.fire()


def _signature(watched: _Watched) -> StatKey | None:
    key = key_at(str(watched.cue))
    # A log's readers set its owner anew when they run as root, which is no change to it.
    return key._replace(changed_ns=0) if key and watched.is_log else key
