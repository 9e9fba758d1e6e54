"""Hints of which sessions have been written to, among all of a provider's.

With inotify, each of the provider's folders is watched, and an empty queue
proves that nothing has changed. On macOS the top folders are watched as trees, which proves
nothing. Either way events can be lost with no error, so a slow rescan stands behind them.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress

import anyio

from watchd.discovery.rescans import Rescans
from watchd.providers.base import Provider
from watchd.system import events
from watchd.system.interface import OVERFLOW, FileEvent
from watchd.tail.folder_watches import Follower
from watchd.tail.notify import ECHO_SECONDS, LOG_SUFFIX, Notifier
from watchd.util.log import log
from watchd.util.stat_key import key_at

RESCAN_SECONDS = 60.0
_UNWATCHED_RESCAN_SECONDS = 2.0
_REST_SECONDS, _EAGER_REST_SECONDS = 0.2, 0.04

#: Is given the ids, or None when any session may have changed. It must be quick.
Listener = Callable[[set[str] | None], None]


class ChangeWatcher:
    """Tells a listener of one provider's sessions. ``eager`` is for one that a person waits on.

    ``peers`` are the listener's providers. It rescans all the roots of an agent together.
    """

    def __init__(
        self,
        provider: Provider,
        notifier: Notifier,
        listener: Listener,
        *,
        eager: bool = False,
        peers: Collection[Provider] = (),
        on_side_file: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._provider, self._listener, self._on_side_file = provider, listener, on_side_file
        self._is_eager = eager
        self._tops = self._in_root(provider.transcript_folders)
        self._top_cues = notifier.subscribe(self.check_tops)
        #: The inode of each top folder that existed when the watches were set.
        self._inodes: dict[str, int] = {}
        self._watches, self._woken = notifier.folder_watches, anyio.Event()
        self._follower = Follower(self._wake, _EAGER_REST_SECONDS if eager else _REST_SECONDS)
        #: The provider's folders when the watches were last set.
        self._folders, self._unreadable = frozenset[str](), set[str]()
        #: Every folder is watched, so silence means that nothing has changed.
        self._is_covered = False
        # What `settle` has to do: set all watches anew, set some, and find some files' sessions.
        self._is_outdated, self._has_other_folders, self._unplaced = True, False, set[str]()
        self._settling = anyio.Lock(fast_acquire=True)
        #: Ends the thread that watches trees.
        self._stop = threading.Event()
        #: When each database's log was written, for as long as that commit may be out of sight.
        self._fresh_logs: dict[str, float] = {}
        self._rescans = Rescans(provider, peers)
        #: The sessions that were hinted at since the last rescan.
        self._recent: set[str] = set()
        self._is_following = False
        self._life = anyio.CancelScope()
        #: A file may have come or gone since whoever listens last cleared this.
        self.files_moved = True

    async def run(self) -> None:
        """Its first hint is None, and comes once nothing more can be missed."""
        watch = self._watch_folders if events.REPORTS_CONTENTS else self._watch_trees
        with self._life:
            try:
                with closing(self._top_cues):
                    self._top_cues.follow(frozenset(self._tops))
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(watch)
                        if self._is_eager and events.REPORTS_CONTENTS:
                            # Other listeners call `flush` when they need to know.
                            tasks.start_soon(self._rescan_every, _UNWATCHED_RESCAN_SECONDS)
                        try:
                            await self._rescan_slowly()
                        finally:
                            self._stop.set()  # A thread cannot be cancelled.
            except Exception:  # One agent's fault must not end the daemon, or go unheard.
                log.exception("Cannot watch the folders of %s", self._provider.name)
            self._is_covered = False
            self._listener(None)
            await self._rescan_every(_UNWATCHED_RESCAN_SECONDS)

    def end(self) -> None:
        self._life.cancel()

    def flush(self) -> None:
        """Give the listener hints that cover all that has happened until now.

        After an empty one, the rest have come by the time that ``settle`` returns.
        """
        if self._is_following:
            self.check_tops()
            self._take_events()
        if not (self._is_following and self._is_covered):
            self._listener(None)
        elif self._is_unsettled or self._settling.locked():
            self._listener(set())
        if self._is_unsettled or self._fresh_logs:
            self._wake()

    async def settle(self) -> None:
        """Watch the folders that have come, and give the hints that take a look at files."""
        async with self._settling:
            if not (self._is_following and self._is_unsettled):
                return
            is_whole, paths = not self._is_covered, self._unplaced
            self._inodes = self._top_inodes() if is_whole else self._inodes
            self._is_outdated, self._has_other_folders, self._unplaced = False, False, set()
            sessions, is_covered = None, False
            try:
                sessions, is_covered = await anyio.to_thread.run_sync(self._cover, paths, is_whole)
            except Exception:  # One agent's fault must not end the daemon, or go unheard.
                log.exception("Cannot watch the folders of %s", self._provider.name)
            finally:
                self._is_covered, self.files_moved = is_covered and not self._is_outdated, True
                self._hint(sessions if is_covered else None)

    def check_tops(self) -> None:
        if self._top_inodes() != self._inodes:
            self._renew_watches()

    @property
    def _is_unsettled(self) -> bool:
        return self._is_outdated or self._has_other_folders or bool(self._unplaced)

    def _hint(self, sessions: set[str] | None) -> None:
        if sessions != set():
            self._recent |= sessions or set()
            self._listener(sessions)

    async def _rescan_slowly(self) -> None:
        while True:
            await anyio.sleep(RESCAN_SECONDS)
            self.check_tops()
            # A root that was deleted is remembered for ever, and must not cost a watch for ever.
            is_absent = not (self._inodes or self._is_eager or key_at(self._provider.root))
            self._top_cues.follow(frozenset(() if is_absent else self._tops))
            if is_absent:
                continue
            self._has_other_folders = True  # The target of a link can come with no event.
            await self.settle()
            recent, self._recent, due = self._recent, set(), None
            if self._is_covered and self._watches.reports_all(self._follower):
                due = await anyio.to_thread.run_sync(self._rescans.next)
            # The index may have put off its check for edits in the recent ones.
            self._listener(None if due is None else due | recent)

    async def _rescan_every(self, seconds: float) -> None:
        """Stands in for missing watches."""
        while True:
            await anyio.sleep(seconds)
            if not self._is_covered:
                self._listener(None)

    def _in_root(self, folders: Iterable[str]) -> set[str]:
        return {os.path.normpath(os.path.join(self._provider.root, each)) for each in folders}

    def _top_inodes(self) -> dict[str, int]:
        found = {}
        for folder in self._tops:
            with suppress(OSError):
                found[folder] = os.stat(folder).st_ino
        return found

    def _renew_watches(self) -> None:
        self._is_covered, self._is_outdated = False, True
        self._stop.set()
        self._wake()

    def _wake(self) -> None:
        self._woken.set()

    def _sessions_in(self, paths: Iterable[str]) -> tuple[set[str], set[str]]:
        """The sessions of those files, and the files whose names do not tell."""
        sessions, unplaced = set[str](), set[str]()
        for path in paths:
            if (affected := self._provider.sessions_affected_by(path)) is None:
                unplaced.add(path)
            sessions.update(affected or ())
        return sessions, unplaced

    def _place(self, paths: Iterable[str]) -> set[str] | None:
        """Blocks."""
        as_of, (sessions, unplaced) = time.monotonic(), self._sessions_in(paths)
        for path in unplaced:
            if (found := self._provider.sessions_found_in(path, as_of)) is None:
                return None
            sessions.update(found)
        return sessions

    def _note_side_files(self, paths: Iterable[str]) -> None:
        for path in filter(self._provider.indexing.is_side_file, paths):
            self._on_side_file(path)

    # With the kernel's queue

    async def _watch_folders(self) -> None:
        try:
            self._watches.join(self._follower)
        except OSError:  # This user has no instance left.
            return self._listener(None)
        self._is_following = True
        try:
            while True:
                self._woken = anyio.Event()
                self._take_events()
                await self.settle()
                await anyio.sleep(self._follower.rest_seconds)
                if not self._fresh_logs:
                    await self._woken.wait()
        finally:
            self._is_following = False
            self._watches.leave(self._follower)

    def _take_events(self) -> None:
        now, paths = time.monotonic(), set(self._fresh_logs)
        fresh = {path: at for path, at in self._fresh_logs.items() if now - at < sum(ECHO_SECONDS)}
        for path, event in self._watches.take(self._follower):
            if not event.is_write:
                self._note_entry(path, event)
            elif path.endswith(LOG_SUFFIX):
                fresh[path] = now
            if event.name:
                paths.add(path)
        self._fresh_logs = fresh
        sessions, unplaced = self._sessions_in(paths)
        self._unplaced |= unplaced
        self._note_side_files(paths)
        self._hint(sessions)

    def _note_entry(self, path: str, event: FileEvent) -> None:
        self.files_moved = True
        is_known = path in self._folders
        if event.is_folder or not event.name:
            # The files of a watched folder are deleted one by one. These go with no such events.
            has_taken_files = event.is_departure or not (is_known or os.path.lexists(path))
            if has_taken_files or event.watch == OVERFLOW:
                self._renew_watches()
            self._has_other_folders = True
        elif is_known or os.path.islink(path):
            self._renew_watches()

    def _cover(self, paths: set[str], is_whole: bool) -> tuple[set[str] | None, bool]:
        """The sessions of those files and of all in new folders, and whether all are watched.

        It lists again after watching, since a folder may get another before its watch is set.
        """
        tried, is_covered = set[str](), True
        while True:
            self._provider.refresh_listing(time.monotonic())
            folders = self._provider.all_folders
            new, gone = self._watches.compare(self._follower, folders)
            for folder in gone:
                self._watches.unwatch(self._follower, folder)
            if not (due := (folders if is_whole else new) - tried):
                break
            for folder in due:
                try:
                    self._watches.watch(self._follower, folder)
                    paths.update(() if is_whole else _files_in(folder))
                except (FileNotFoundError, NotADirectoryError):
                    continue
                except OSError:  # It is unreadable, or no watches are left.
                    is_covered = False
            tried |= due
        was_unreadable, self._folders = self._unreadable, folders
        self._unreadable = {error.filename for error in self._provider.unreadable}
        if is_whole or self._unreadable != was_unreadable:
            self._rescans.begin()
            return None, is_covered
        anyio.from_thread.run_sync(self._note_side_files, paths)
        return self._place(paths), is_covered

    # Without it

    async def _watch_trees(self) -> None:
        crowded = self._in_root(self._provider.crowded_folders)
        own_thread = anyio.CapacityLimiter(1)
        async with anyio.create_task_group() as tasks:
            if crowded:
                tasks.start_soon(self._rescan_every, _UNWATCHED_RESCAN_SECONDS)
            while True:
                self._inodes, self._stop = self._top_inodes(), threading.Event()
                if not (tops := self._inodes.keys() - crowded):
                    self._woken = anyio.Event()
                    self._listener(None)
                    await self._woken.wait()
                    continue
                try:
                    await anyio.to_thread.run_sync(self._relay, tops, limiter=own_thread)
                except (OSError, RuntimeError):  # No watches are left, or a name is not UTF-8.
                    self._listener(None)
                    await anyio.sleep(_UNWATCHED_RESCAN_SECONDS)

    def _relay(self, tops: Collection[str]) -> None:
        for paths in events.tree_changes(tops, self._stop, eager=self._is_eager):
            self.files_moved |= paths != set()
            sessions = None if paths is None else self._place(paths)
            if paths:
                anyio.from_thread.run_sync(self._note_side_files, paths)
            if sessions is not None:  # macOS reports no write to a file that is kept open.
                sessions.update(self._provider.liveness.live_session_ids(time.monotonic()))
            if sessions != set():
                anyio.from_thread.run_sync(self._listener, sessions)


def _files_in(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.path for entry in entries if not entry.is_dir()]
