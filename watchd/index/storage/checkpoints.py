"""Copying the log into the main file in a thread, so that a large backlog never waits for the disk.

SQLite would do it within a commit. That takes two syncs, for which a writer would sleep while it
holds the write lock.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

import apsw

_DUE_PAGES = 1000  # As in SQLite.
#: The log starts over only once it has all been copied, so with a slow disk a writer must wait.
_OVERDUE_PAGES = 8000


class BackgroundCheckpoints:
    """A connection's WAL hook. It is called after each commit, with the write lock still held."""

    def __init__(self, connect: Callable[[], apsw.Connection]) -> None:
        self._connect = connect
        self._thread: threading.Thread | None = None

    def __call__(self, _db: apsw.Connection, _name: str, pages: int) -> int:
        if pages >= _DUE_PAGES and not (self._thread and self._thread.is_alive()):
            self._start()
        if pages >= _OVERDUE_PAGES and self._thread:
            self._thread.join()
        return apsw.SQLITE_OK

    def _start(self) -> None:
        with suppress(apsw.Error):  # The commit holds, and the next one meets any lasting fault.
            # Its files are opened under the lock, since a salvage may put others in their place.
            db = self._connect()
            self._thread = threading.Thread(target=_checkpoint, args=[db], daemon=True)
            self._thread.start()


def _checkpoint(db: apsw.Connection) -> None:
    with suppress(apsw.Error), closing(db):
        db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_PASSIVE)
