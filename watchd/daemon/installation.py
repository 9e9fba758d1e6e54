"""Noticing that ccwatch was installed again, or removed, while its daemon was running."""

import os
import sys
from pathlib import Path

import watchd

# An installer writes RECORD each time, also for an editable install. Some systems ship none.
_FILES = [
    Path(watchd.__file__),
    *(file for folder in sys.path for file in Path(folder).glob("ccwatchd-*.dist-info/RECORD")),
]


def _stamps() -> list[tuple[int, int]] | None:
    try:
        return [(status.st_ino, status.st_mtime_ns) for status in map(os.stat, _FILES)]
    except OSError:
        return None


_AT_START = _stamps()


def is_outdated() -> bool:
    """Whether the installation that this process runs from has changed since it started.

    A daemon is compared only with its own installation, so two installations of one version
    never replace each other's daemon.
    """
    return _stamps() != _AT_START
