"""The highest sequence number that ``signals.db`` has given out, noted outside the database.

A note is written after the commit, so it is ahead only of a store that an older copy has replaced.
Notes are not synced, since one that is lost or old only tells less.
"""

import os
from contextlib import suppress
from pathlib import Path

_DIGITS = 20


class HighWater:
    """One file with that number in it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> int:
        with suppress(OSError, ValueError), open(self._path, "rb", buffering=0) as file:
            if (sequence := int(file.read(_DIGITS))) < 2**62:  # SQLite could not go on from more.
                return sequence
        return 0

    def write(self, sequence: int) -> None:
        """In place and at a fixed width, so that a reader never finds the file empty."""
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"%0*d" % (_DIGITS, sequence))
            finally:
                os.close(descriptor)
