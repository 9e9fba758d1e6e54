"""What waiters on the same session share: its readers, and the cues that it may have changed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from anyio.abc import TaskGroup

from watchd.discovery.registry import SessionRef
from watchd.providers.base import Provider
from watchd.tail.cues import Cue
from watchd.tail.notify import Callback, Notifier
from watchd.util.log import log
from watchd.watch.shared_reader import SharedReader
from watchd.watch.work.own_waits import OwnWaits

_LINGER_SECONDS = 60.0  # A waiter usually comes straight back with its next cursor.
_KEPT_READERS = 3


class FolderSubscription:
    """Tells its listeners when files have appeared, moved or gone in a provider's folders."""

    def __init__(self, provider: Provider, notifier: Notifier, tasks: TaskGroup) -> None:
        self._provider = provider
        self._tasks = tasks
        self._cues = notifier.subscribe(self._cue)
        #: Each listener with a session id, which says how deep to look.
        self._listeners: dict[Callback, str] = {}
        #: Those not notified yet. To notify all at each arrival would take quadratic time.
        self._newcomers: dict[Callback, str] = {}
        self._followed: frozenset[Cue] = frozenset()
        self._cued_at = 0.0
        self._concerns_all = self._scanning = False

    def listen(self, listener: Callback, session_id: str) -> None:
        self._listeners[listener] = self._newcomers[listener] = session_id
        self._cue(concerns_all=not self._followed)

    def leave(self, listener: Callback) -> None:
        self._listeners.pop(listener, None)
        self._newcomers.pop(listener, None)
        if not self._listeners:
            self._followed = frozenset()
            self._cues.close()

    def _cue(self, *, concerns_all: bool = True) -> None:
        self._cued_at = time.monotonic()
        self._concerns_all |= concerns_all
        if not self._scanning:
            self._scanning = True
            self._tasks.start_soon(self._scan)

    async def _scan(self) -> None:
        while self._newcomers or (self._concerns_all and self._listeners):
            concerns_all, self._concerns_all = self._concerns_all, False
            due, self._newcomers = dict(self._listeners) if concerns_all else self._newcomers, {}
            try:
                folders = await anyio.to_thread.run_sync(self._list, self._cued_at, {*due.values()})
                if self._listeners:
                    self._followed = folders if concerns_all else folders | self._followed
                    if self._cues.follow(self._followed):
                        self._cue()  # So a file made before its new folder was watched is found.
            except Exception:  # It would end the daemon. Each waiter meets the error itself.
                log.exception("Cannot list the sessions of %s", self._provider.name)
            for listener in filter(self._listeners.__contains__, due):
                listener()
        self._scanning = False

    def _list(self, as_of: float, session_ids: set[str]) -> frozenset[Cue]:
        for session_id in session_ids:
            self._provider.refresh(as_of, session_id)
        return frozenset().union(*{self._provider.folders_for(each) for each in session_ids})


class SessionSubscription:
    """Tells the waiters on one session when it may have changed, and keeps their readers."""

    def __init__(
        self, session: SessionRef, notifier: Notifier, folders: FolderSubscription
    ) -> None:
        self.session = session
        self.listeners: set[Callback] = set()
        #: Those who wait for `blocked`. Any waiter's look sets the cues, so each must ask for them.
        self.wants_blocked: set[Callback] = set()
        #: When the last cue came, on the monotonic clock.
        self.changed_at = 0.0
        self.used_at = time.monotonic()
        self._readers: list[SharedReader] = []
        self._paths = session.provider.files.get(session.id, ())
        self._cues = notifier.subscribe(self._notify)
        self._folders = folders
        folders.listen(self._notify_if_moved, session.id)

    def reader_for(
        self, position: bytes, own: SharedReader | None, *, all_jobs: bool
    ) -> SharedReader:
        """The oldest reader that has passed there, so that a waiter who catches up joins it."""
        self._readers = [reader for reader in self._readers if not reader.failed]
        for reader in (*self._readers, own):
            if reader and reader.knows(position) and reader.has_all_jobs >= all_jobs:
                return reader
        self._readers.append(reader := SharedReader(self.session, position, all_jobs=all_jobs))
        del self._readers[:-_KEPT_READERS]
        return reader

    def follow(self, cues: frozenset[Cue]) -> None:
        if self._cues.follow(cues):
            self._notify()

    def close(self) -> None:
        self._cues.close()
        self._folders.leave(self._notify_if_moved)

    def _notify_if_moved(self) -> None:
        if (paths := self.session.provider.files.get(self.session.id, ())) != self._paths:
            self._paths = paths
            self._notify()

    def _notify(self) -> None:
        self.changed_at = time.monotonic()
        for on_change in tuple(self.listeners):
            on_change()


class Subscriptions:
    """This process's subscriptions. Each lasts a while after its last waiter has left."""

    def __init__(self, notifier: Notifier, own_waits: OwnWaits, tasks: TaskGroup) -> None:
        self.notifier = notifier
        self.own_waits = own_waits
        self._tasks = tasks
        self._sessions: dict[SessionRef, SessionSubscription] = {}
        self._folders: dict[Provider, FolderSubscription] = {}
        tasks.start_soon(self._close_unused)

    def folders(self, provider: Provider) -> FolderSubscription:
        if provider not in self._folders:
            self._folders[provider] = FolderSubscription(provider, self.notifier, self._tasks)
        return self._folders[provider]

    @contextmanager
    def join(self, session: SessionRef, on_change: Callback) -> Iterator[SessionSubscription]:
        if session not in self._sessions:
            folders = self.folders(session.provider)
            self._sessions[session] = SessionSubscription(session, self.notifier, folders)
        subscription = self._sessions[session]
        subscription.listeners.add(on_change)
        try:
            yield subscription
        finally:
            subscription.listeners.discard(on_change)
            subscription.used_at = time.monotonic()

    async def _close_unused(self) -> None:
        while True:
            await anyio.sleep(_LINGER_SECONDS)
            for session, subscription in tuple(self._sessions.items()):
                unused_for = time.monotonic() - subscription.used_at
                if not subscription.listeners and unused_for > _LINGER_SECONDS:
                    self._sessions.pop(session).close()
