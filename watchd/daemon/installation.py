"""Noticing that a daemon must be replaced, since its code has changed or has failed to load."""

import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import anyio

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
_failed_imports: set[str] = set()


async def import_late(name: str) -> ModuleType:
    """Imports a slow module in a thread, so that waits do not stall meanwhile.

    An import that runs out of descriptors can leave Python's caches wrong for good: one then takes
    an installed package for missing. Only a new process is sure to be rid of that.
    """
    try:
        return await anyio.to_thread.run_sync(import_module, name)
    except Exception:
        _failed_imports.add(name)
        raise


def is_outdated() -> bool:
    """Whether the installation that this process runs from has changed, or failed to load.

    A daemon is compared only with its own installation, so two installations of one version
    never replace each other's daemon.
    """
    return bool(_failed_imports) or _stamps() != _AT_START
