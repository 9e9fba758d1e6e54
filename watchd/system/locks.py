"""Locks on ccwatch's own files. Standard library only."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_RETRY_SECONDS = 0.02


@contextmanager
def locked(path: Path, patience: float, pause: float = _RETRY_SECONDS) -> Iterator[None]:
    """An exclusive lock that the kernel frees when its holder dies. Raises TimeoutError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        give_up = time.monotonic() + patience
        while not took_lock(descriptor):
            if time.monotonic() >= give_up:
                raise TimeoutError(f"{path} is locked")
            time.sleep(pause)
        yield
    finally:
        os.close(descriptor)


def took_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
