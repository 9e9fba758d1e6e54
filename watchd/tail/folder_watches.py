"""One queue of the kernel's for the contents of all agents' folders, however many there are.

Its followers get the events in the folders that they watch. It also keeps a short journal of the
entries that came or went, by which a ``Catalog`` need not look at the other folders.

The queue is not the ``Notifier``'s. That one is read at once, for the few files that have waiters.
This one is read at leisure, so that the kernel merges a burst of writes.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from watchd.system import events
from watchd.system.interface import OVERFLOW, FileEvent, FileEvents, Interest
from watchd.tail.journal import Entry, Identity, Journal, JournalPosition

_JOURNAL_ENTRIES = 4096
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


@dataclass(slots=True, eq=False)
class Follower:
    """One user of the queue. Only ``FolderWatches`` changes it."""

    #: Is called on the event loop when there are events to take.
    wake: Callable[[], None]
    #: How long the queue may be left unread after an event.
    rest_seconds: float
    folders: set[str] = field(default_factory=set)
    #: By path. That of an overflow is empty.
    events: set[tuple[str, FileEvent]] = field(default_factory=set)


class _Watch(NamedTuple):
    number: int
    #: None where the file system can change with no event.
    identity: Identity | None


class FolderWatches(Journal):
    """Any thread may call its methods, except for ``join``."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._queue: FileEvents | None = None
        self._followers: set[Follower] = set()
        self._watches: dict[str, _Watch] = {}
        #: Links can give one folder several paths.
        self._paths: dict[int, tuple[str, ...]] = {}
        self._followers_of: dict[str, tuple[Follower, ...]] = {}
        self._journal: deque[Entry] = deque(maxlen=_JOURNAL_ENTRIES)
        self._noted = 0
        self._lock = threading.RLock()

    # For followers

    def join(self, follower: Follower) -> None:
        """Raises OSError if this user has no queue left."""
        if self._queue is None:
            self._queue, self._loop = events.open_queue(), asyncio.get_running_loop()
            self._tasks.start_soon(self._keep_reading, self._queue)
        Journal.current = self
        self._followers.add(follower)

    def leave(self, follower: Follower) -> None:
        with self._lock:
            self._followers.discard(follower)
            for folder in tuple(follower.folders):
                self.unwatch(follower, folder)

    def watch(self, follower: Follower, folder: str) -> None:
        """Watch whichever folder is at that path now. Raises OSError."""
        try:
            status = os.stat(folder)
            identity = (status.st_dev, status.st_ino) if events.reports_all(folder) else None
            with self._lock:
                if self._queue and follower in self._followers:
                    number = self._queue.watch(folder, Interest.CONTENTS)
                    self._add(follower, folder, _Watch(number, identity))
        except OSError:
            self.unwatch(follower, folder)
            raise

    def unwatch(self, follower: Follower, folder: str) -> None:
        with self._lock:
            if folder in follower.folders:
                follower.folders.remove(folder)
                others = tuple(x for x in self._followers_of.pop(folder) if x is not follower)
                if others:
                    self._followers_of[folder] = others
                else:
                    self._release(folder)

    def compare(self, follower: Follower, folders: frozenset[str]) -> tuple[set[str], set[str]]:
        """Those of the folders that it does not watch, and the others that it does."""
        with self._lock:
            differing = follower.folders ^ folders
        return differing & folders, {each for each in differing if each not in folders}

    def take(self, follower: Follower) -> set[tuple[str, FileEvent]]:
        """All that has happened in its folders until now, and that it has not taken yet."""
        with self._lock:
            self._read(unwoken=follower)
            taken, follower.events = follower.events, set()
        return taken

    def reports_all(self, follower: Follower) -> bool:
        with self._lock:
            return all(self._watches[folder].identity for folder in follower.folders)

    # For catalogues

    def changes_since(
        self, last: JournalPosition | None
    ) -> tuple[JournalPosition, list[Entry] | None]:
        with self._lock:
            self._read()
            now = JournalPosition(self, self._noted)
            if (
                not last
                or last.journal is not self
                or now.length - last.length > len(self._journal)
            ):
                return now, None
            return now, list(islice(reversed(self._journal), now.length - last.length))

    def covers(self, folder: str, identity: Identity) -> bool:
        watch = self._watches.get(folder)
        return watch is not None and watch.identity == identity

    def note(self, folder: str, name: str = "") -> None:
        """For a change that was seen in another way, which can be before it is in this queue."""
        with self._lock:
            if folder in self._watches:
                self._journal.append((folder, name))
                self._noted += 1

    def _add(self, follower: Follower, folder: str, watch: _Watch) -> None:
        if (old := self._watches.get(folder)) != watch:
            if old and old.number != watch.number:
                self._release(folder)
            self._watches[folder] = watch
            self._paths[watch.number] = (*{*self._paths.get(watch.number, ()), folder},)
            self.note(folder)
        if folder not in follower.folders:
            follower.folders.add(folder)
            self._followers_of[folder] = (*self._followers_of.get(folder, ()), follower)

    def _release(self, folder: str) -> None:
        self.note(folder)
        number = self._watches.pop(folder).number
        if others := tuple(each for each in self._paths.pop(number) if each != folder):
            self._paths[number] = others
        elif self._queue:
            self._queue.unwatch(number)

    async def _keep_reading(self, queue: FileEvents) -> None:
        try:
            while True:
                await queue.wait()
                with self._lock:
                    self._read()
                await anyio.sleep(min((each.rest_seconds for each in self._followers), default=0))
        finally:
            with self._lock:
                self._queue = None
                queue.close()
                self._forget_journal()
                if Journal.current is self:
                    Journal.current = None

    def _read(self, unwoken: Follower | None = None) -> None:
        told: set[Follower] = set()
        for event in self._queue.read() if self._queue else ():
            if event.is_of_attributes and event.name.endswith(_SQLITE_SIDE_FILES):
                continue  # A reader that runs as root sets their owner, and so would never rest.
            if event.watch == OVERFLOW:
                self._forget_journal()
                for follower in tuple(self._followers):
                    follower.events.add(("", event))
                    told.add(follower)
            for folder in self._paths.get(event.watch, ()):
                if not event.is_write:
                    self.note(folder, event.name)
                path = os.path.join(folder, event.name) if event.name else folder
                for follower in self._followers_of[folder]:
                    follower.events.add((path, event))
                    told.add(follower)
                    if event.is_last:
                        self.unwatch(follower, folder)
        for follower in told - {unwoken}:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(follower.wake)

    def _forget_journal(self) -> None:
        self._journal.clear()
        self._noted += 1
