"""Hints of which sessions have been written to, among all of a provider's."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import anyio

from watchd.providers.base import Provider
from watchd.tail.notify import Notifier
from watchd.util.log import log

RESCAN_SECONDS = 60.0
_UNAIDED_RESCAN_SECONDS = 2.0
_LIVE_POLL_SECONDS = 0.25
# The library wakes once a step, so this trades idle CPU against delay.
_STEP_MILLISECONDS = 40
_ADDED = 1


#: Is given the ids, or None when any session may have changed. It must be quick.
Listener = Callable[[set[str] | None], None]


class ChangeWatcher:
    """Events can be lost without a word, so a slow rescan stands behind them."""

    def __init__(self, provider: Provider, notifier: Notifier, listener: Listener) -> None:
        self._provider = provider
        self._notifier = notifier
        self._listener = listener
        self._folders = [
            os.path.normpath(os.path.join(provider.root, each))
            for each in provider.transcript_folders
        ]
        self._crowded = {os.path.join(provider.root, each) for each in provider.crowded_folders}
        self._watched: dict[str, int] = {}
        self._stop = threading.Event()
        self._life = anyio.CancelScope()
        #: A file may have come or gone since whoever listens last cleared this.
        self.files_moved = True

    async def run(self) -> None:
        """Its first hint is None, and comes once nothing more can be missed."""
        with self._life:
            await self._run()

    def end(self) -> None:
        self._life.cancel()

    async def _run(self) -> None:
        subscription = self._notifier.subscribe(self._check_folders)
        try:
            subscription.follow(frozenset(self._folders))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._watch)
                if sys.platform != "linux":
                    tasks.start_soon(self._poll_live)
                await self._rescan_slowly()
        except Exception:  # One agent's fault must not end the daemon, or go unheard.
            log.exception("Cannot watch the folders of %s", self._provider.name)
        finally:
            subscription.close()
        while True:
            self._listener(None)
            await anyio.sleep(_UNAIDED_RESCAN_SECONDS)

    def flush(self) -> None:
        """Give the listener a hint that covers all that has happened until now."""
        self._listener(None)

    async def _rescan_slowly(self) -> None:
        try:
            while True:
                await anyio.sleep(RESCAN_SECONDS)
                self._listener(None)
        finally:
            self._stop.set()  # The watching thread cannot be cancelled.

    async def _poll_live(self) -> None:
        """macOS reports no write to a file that is kept open."""
        while True:
            await anyio.sleep(_LIVE_POLL_SECONDS)
            live = await anyio.to_thread.run_sync(
                self._provider.liveness.live_session_ids, time.monotonic()
            )
            self._listener(set(live))

    def _existing(self) -> dict[str, int]:
        found = {}
        for folder in self._folders:
            with suppress(OSError):
                found[folder] = os.stat(folder).st_ino
        return found

    def _check_folders(self) -> None:
        if self._existing() != self._watched:
            self._stop.set()

    async def _watch(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch_trees)
            while self._crowded:
                await anyio.sleep(_UNAIDED_RESCAN_SECONDS)
                self._listener(None)

    async def _watch_trees(self) -> None:
        own_thread = anyio.CapacityLimiter(1)
        while True:
            self._watched, self._stop = self._existing(), threading.Event()
            try:
                await anyio.to_thread.run_sync(self._relay_events, limiter=own_thread)
            except (OSError, RuntimeError):  # No watches are left, or a name is not UTF-8.
                self._listener(None)
                await anyio.sleep(_UNAIDED_RESCAN_SECONDS)

    def _relay_events(self) -> None:
        if not (trees := list(self._watched.keys() - self._crowded)):
            anyio.from_thread.run_sync(self._listener, None)
            self._stop.wait()
            return

        # Unlike `watch`, this shows when the watches are in place, and filters nothing.
        from watchfiles._rust_notify import RustNotify

        with RustNotify(trees, False, False, 0, True, False) as watcher:
            anyio.from_thread.run_sync(self._listener, None)
            step = _STEP_MILLISECONDS
            while isinstance(changes := watcher.watch(1, step, 0, self._stop), set):
                anyio.from_thread.run_sync(self._listener, self._sessions_in(changes))

    def _sessions_in(self, changes: set[tuple[int, str]]) -> set[str] | None:
        self.files_moved = True
        # A file made just after its folder is made before that folder is watched.
        if any(kind == _ADDED and os.path.isdir(path) for kind, path in changes):
            return None
        affected = [self._provider.sessions_affected_by(path) for _, path in changes]
        return None if None in affected else {each for some in affected for each in some or ()}
