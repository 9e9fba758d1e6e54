"""The last sequence number that ``signals.db`` gave out, noted in a file beside it.

The note is written after the commit, so it is ahead only of a store that an older copy has
replaced. It is not synced: a note that is lost or old only tells less. It all blocks.
"""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

_DIGITS = 20


class HighWater:
    def __init__(self, store: Path) -> None:
        self._path = store.with_name("high-water")

    def read(self) -> int:
        with suppress(OSError, ValueError):
            return int(self._path.read_bytes())
        return 0

    def write(self, sequence: int) -> None:
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"%0*d" % (_DIGITS, sequence))
            finally:
                os.close(descriptor)

    def check(self, connection: sqlite3.Connection) -> None:
        """Gives a store that has gone back a new identity, so that every cursor finds a gap."""
        if (newest := newest_in(connection)) < self.read():
            self.write(newest)
            if self.read() == newest:  # Or a note that cannot be written would do so each time.
                connection.execute("UPDATE meta SET identity = randomblob(4)")


def newest_in(connection: sqlite3.Connection) -> int:
    sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'signals'"
    [(newest,)] = connection.execute(sql)
    return int(newest)
