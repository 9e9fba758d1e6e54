"""Telling by one ``stat`` that a file or a folder is as it was."""

import os
import time

_TICK_SECONDS = 2.0  # The coarsest that a file system's times are.

Version = tuple[int, int, int, int]


def stat_key(status: os.stat_result) -> Version | None:
    """None while it could change again within the same tick, and so keep its times."""
    if abs(time.time() - status.st_ctime) <= _TICK_SECONDS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
