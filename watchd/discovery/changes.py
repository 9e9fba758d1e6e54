"""Hints of which sessions have been written to, among all of a provider's.

With inotify, each of the provider's folders is watched, and an empty queue
proves that nothing has changed. On macOS the top folders are watched as trees, which proves
nothing. Either way events can be lost with no error, so a slow rescan stands behind them.

This queue is not the ``Notifier``'s. That one is read at once, for the few files that have
waiters. This one is read at leisure, so that the kernel merges a burst of writes.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

import anyio

from watchd.providers.base import Provider
from watchd.system import events
from watchd.system.interface import OVERFLOW, FileEvents, Interest
from watchd.tail.notify import ECHO_SECONDS, LOG_SUFFIX, Notifier
from watchd.util.log import log

RESCAN_SECONDS = 60.0
_UNWATCHED_RESCAN_SECONDS = 2.0
_REST_SECONDS, _EAGER_REST_SECONDS = 0.2, 0.04

#: Is given the ids, or None when any session may have changed. It must be quick.
Listener = Callable[[set[str] | None], None]


class ChangeWatcher:
    """Tells a listener of one provider's sessions. ``eager`` is for one that a person waits on."""

    def __init__(
        self, provider: Provider, notifier: Notifier, listener: Listener, *, eager: bool = False
    ) -> None:
        self._provider, self._notifier, self._listener = provider, notifier, listener
        self._is_eager = eager
        self._tops = self._in_root(provider.transcript_folders)
        #: The inode of each top folder that existed when the watches were set.
        self._inodes: dict[str, int] = {}
        self._queue: FileEvents | None = None
        self._folder_of: dict[int, str] = {}
        #: Every folder is watched, so silence means that nothing has changed.
        self._is_covered = False
        # Both are set when the watches must be set anew. The second is for the thread of trees.
        self._outdated, self._stop = anyio.Event(), threading.Event()
        #: When each database's log was written, for as long as that commit may be out of sight.
        self._fresh_logs: dict[str, float] = {}
        self._life = anyio.CancelScope()
        #: A file may have come or gone since whoever listens last cleared this.
        self.files_moved = True

    async def run(self) -> None:
        """Its first hint is None, and comes once nothing more can be missed."""
        watch = self._watch_folders if events.REPORTS_CONTENTS else self._watch_trees
        with self._life:
            try:
                with closing(self._notifier.subscribe(self._check_tops)) as subscription:
                    subscription.follow(frozenset(self._tops))
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(watch)
                        try:
                            await self._rescan_every(RESCAN_SECONDS)
                        finally:
                            self._stop.set()  # A thread cannot be cancelled.
            except Exception:  # One agent's fault must not end the daemon, or go unheard.
                log.exception("Cannot watch the folders of %s", self._provider.name)
            self._listener(None)
            await self._rescan_every(_UNWATCHED_RESCAN_SECONDS)

    def end(self) -> None:
        self._life.cancel()

    def flush(self) -> None:
        """Give the listener hints that cover all that has happened until now."""
        if self._queue:
            self._check_tops()
            self._drain(self._queue)
        if not (self._queue and self._is_covered):
            self._listener(None)

    async def _rescan_every(self, seconds: float) -> None:
        while True:
            await anyio.sleep(seconds)
            self._listener(None)

    def _in_root(self, folders: Iterable[str]) -> set[str]:
        return {os.path.normpath(os.path.join(self._provider.root, each)) for each in folders}

    def _top_inodes(self) -> dict[str, int]:
        found = {}
        for folder in self._tops:
            with suppress(OSError):
                found[folder] = os.stat(folder).st_ino
        return found

    def _check_tops(self) -> None:
        if self._top_inodes() != self._inodes:
            self._renew_watches()

    def _renew_watches(self) -> None:
        self._is_covered = False
        self._outdated.set()
        self._stop.set()

    def _sessions_in(self, paths: Iterable[str]) -> set[str] | None:
        affected = [self._provider.sessions_affected_by(path) for path in paths]
        return None if None in affected else {each for some in affected for each in some or ()}

    # With the kernel's queue

    async def _watch_folders(self) -> None:
        rest = _EAGER_REST_SECONDS if self._is_eager else _REST_SECONDS
        try:
            queue = self._queue = events.open_queue()
        except OSError:  # This user has no instance left.
            self._listener(None)
            return await self._rescan_if_eager()
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_covering, queue)
                while True:
                    with anyio.move_on_after(rest if self._fresh_logs else None):
                        await queue.wait()
                    self._drain(queue)
                    await anyio.sleep(rest)
        finally:
            self._queue = None
            queue.close()

    async def _rescan_if_eager(self) -> None:
        """Stands in for missing watches. Other listeners call ``flush`` when they need to know."""
        if self._is_eager:
            await self._rescan_every(_UNWATCHED_RESCAN_SECONDS)

    async def _keep_covering(self, queue: FileEvents) -> None:
        while True:
            self._outdated, self._inodes = anyio.Event(), self._top_inodes()
            is_covered = await anyio.to_thread.run_sync(self._cover, queue)
            self._is_covered = is_covered and not self._outdated.is_set()
            self._listener(None)
            async with anyio.create_task_group() as tasks:
                if not is_covered:
                    tasks.start_soon(self._rescan_if_eager)
                await self._outdated.wait()
                tasks.cancel_scope.cancel()

    def _cover(self, queue: FileEvents) -> bool:
        """Lists again after watching, since a folder may get another before its watch is set."""
        done: set[str] = set()
        is_covered = True
        while True:
            self._provider.refresh_all(time.monotonic())
            if not (folders := self._provider.all_folders - done):
                return is_covered
            for folder in folders:
                try:
                    self._folder_of[queue.watch(folder, Interest.CONTENTS)] = folder
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:  # It is unreadable, or no watches are left.
                    is_covered = False
            done |= folders

    def _drain(self, queue: FileEvents) -> None:
        now, paths = time.monotonic(), set(self._fresh_logs)
        fresh = {path: at for path, at in self._fresh_logs.items() if now - at < sum(ECHO_SECONDS)}
        for event in queue.read():
            paths.add(path := os.path.join(self._folder_of.get(event.watch, ""), event.name))
            if not event.is_write:
                self.files_moved = True
                if event.is_folder or event.watch == OVERFLOW or os.path.islink(path):
                    self._renew_watches()
            elif path.endswith(LOG_SUFFIX):
                fresh[path] = now
        self._fresh_logs = fresh
        if (sessions := self._sessions_in(paths)) != set():
            self._listener(sessions)

    # Without it

    async def _watch_trees(self) -> None:
        crowded = self._in_root(self._provider.crowded_folders)
        own_thread = anyio.CapacityLimiter(1)
        async with anyio.create_task_group() as tasks:
            if crowded:
                tasks.start_soon(self._rescan_every, _UNWATCHED_RESCAN_SECONDS)
            while True:
                self._inodes, self._stop = self._top_inodes(), threading.Event()
                tops = self._inodes.keys() - crowded
                try:
                    await anyio.to_thread.run_sync(self._relay, tops, limiter=own_thread)
                except (OSError, RuntimeError):  # No watches are left, or a name is not UTF-8.
                    self._listener(None)
                    await anyio.sleep(_UNWATCHED_RESCAN_SECONDS)

    def _relay(self, tops: set[str]) -> None:
        if not tops:
            anyio.from_thread.run_sync(self._listener, None)
            self._stop.wait()
            return
        for paths in events.tree_changes(tops, self._stop, eager=self._is_eager):
            self.files_moved |= paths != set()
            sessions = None if paths is None else self._sessions_in(paths)
            if sessions is not None:  # macOS reports no write to a file that is kept open.
                sessions.update(self._provider.liveness.live_session_ids(time.monotonic()))
            if sessions != set():
                anyio.from_thread.run_sync(self._listener, sessions)
