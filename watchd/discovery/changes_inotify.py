"""A scout that reads inotify itself, so that it can say at any moment that nothing has changed."""

import os
import sys
import time
from typing import TYPE_CHECKING

import anyio

from watchd.discovery.changes import ChangeWatcher, Listener
from watchd.providers.base import Provider
from watchd.tail.notify import ECHO_SECONDS, LOG_SUFFIX, Notifier

if TYPE_CHECKING or sys.platform == "linux":
    from inotify_simple import INotify, flags

# Reading at leisure lets the kernel merge a burst of writes, and leaves the loop to the waits.
_REST_SECONDS = 0.2


def best_scout(provider: Provider, notifier: Notifier, listener: Listener) -> ChangeWatcher:
    return (InotifyWatcher if sys.platform == "linux" else ChangeWatcher)(
        provider, notifier, listener
    )


class InotifyWatcher(ChangeWatcher):
    def __init__(self, provider: Provider, notifier: Notifier, listener: Listener) -> None:
        super().__init__(provider, notifier, listener)
        self._inotify: INotify | None = None
        self._folder_of: dict[int, str] = {}
        #: Every folder is watched, so silence means that nothing has changed.
        self._covered = False
        self._reshaped = anyio.Event()
        #: When each database's log was written, while that commit may have been out of sight.
        self._fresh_logs: dict[str, float] = {}

    def flush(self) -> None:
        self._check_folders()
        self._read_events()
        if not self._covered or (self._inotify and self._inotify.closed):
            self._listener(None)
        for path, written_at in tuple(self._fresh_logs.items()):
            affected = self._provider.sessions_affected_by(path)
            self._listener(None if affected is None else set(affected))
            if time.monotonic() - written_at > sum(ECHO_SECONDS):
                del self._fresh_logs[path]

    def _check_folders(self) -> None:
        if self._existing() != self._watched:
            self._reshape()

    def _reshape(self) -> None:
        self._covered = False
        self._reshaped.set()

    async def _watch(self) -> None:
        try:
            self._inotify = INotify(nonblocking=True)
        except OSError:  # This user has no instance left. Only the slow rescan remains.
            self._listener(None)
            return
        with self._inotify:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_covering)
                while True:
                    await anyio.wait_readable(self._inotify.fileno())
                    self._read_events()
                    await anyio.sleep(_REST_SECONDS)

    async def _keep_covering(self) -> None:
        while True:
            self._reshaped, self._watched = anyio.Event(), self._existing()
            covered = await anyio.to_thread.run_sync(self._cover)
            self._covered = covered and not self._reshaped.is_set()
            self._listener(None)
            await self._reshaped.wait()

    def _cover(self) -> bool:
        """Lists again after watching, since a folder may get another before its watch is set."""
        assert self._inotify is not None
        mask = flags.MODIFY | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        done: set[str] = set()
        while True:
            self._provider.refresh_all(time.monotonic())
            if not (folders := self._provider.all_folders - done):
                return True
            for folder in folders:
                try:
                    self._folder_of[self._inotify.add_watch(folder, mask | flags.ONLYDIR)] = folder
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:  # It is unreadable, or no watches are left.
                    return False
            done |= folders

    def _read_events(self) -> None:
        if self._inotify is None or self._inotify.closed:
            return
        sessions: set[str] = set()
        any_of_them = False
        for event in self._inotify.read(timeout=0):
            path = os.path.join(self._folder_of.get(event.wd, ""), event.name)
            affected, is_write = (
                self._provider.sessions_affected_by(path),
                event.mask & flags.MODIFY,
            )
            sessions.update(affected or ())
            any_of_them |= affected is None
            self.files_moved |= not is_write
            if is_write and path.endswith(LOG_SUFFIX):
                self._fresh_logs[path] = time.monotonic()
            if event.mask & (flags.ISDIR | flags.Q_OVERFLOW) or (
                not is_write and os.path.islink(path)
            ):
                self._reshape()
        if sessions or any_of_them:
            self._listener(None if any_of_them else sessions)
