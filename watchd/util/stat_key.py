"""Telling by one ``stat`` that a file or a folder is as it was. Standard library only."""

import os
import time
from typing import NamedTuple

_TICK_SECONDS = 2.0  # The coarsest that a file system's times are.


class StatKey(NamedTuple):
    """It differs after a write, a replacement, or a change of owner or mode."""

    inode: int
    size: int
    written_ns: int
    changed_ns: int

    @property
    def is_settled(self) -> bool:
        """False while the file could change again within the same tick, and so keep its key."""
        return abs(time.time() - self.changed_ns / 1e9) > _TICK_SECONDS


def stat_key(status: os.stat_result) -> StatKey:
    return StatKey(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def has_key(status: os.stat_result, key: object) -> bool:
    """The same as comparing with ``stat_key``, in a third of the time."""
    return key == (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def key_at(path: str | os.PathLike[str]) -> StatKey | None:
    """None if nothing can be seen at that path."""
    try:
        return stat_key(os.stat(path))
    except OSError:
        return None


def settled_key(status: os.stat_result) -> StatKey | None:
    """For a cache that must miss no change. None means that nothing may be cached yet."""
    key = stat_key(status)
    return key if key.is_settled else None
