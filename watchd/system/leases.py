"""Whether any process has a file open for writing, even one in another pid namespace.

Linux grants a read lease only if none has. The lease is given up at once. Unlike a lock, it turns
nobody away: whoever opens the file in that moment waits for it.
"""

import errno
import fcntl
import os
import signal
import sys
from functools import lru_cache

import psutil

# On a network or a virtual machine's share, this kernel does not know of every writer.
_LOCAL = frozenset("bcachefs btrfs ext2 ext3 ext4 f2fs overlay tmpfs xfs zfs".split())


def is_open_for_writing(path: str) -> bool | None:
    """None where that cannot be told, as for another user's file."""
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if not _is_local(os.path.dirname(path), os.fstat(descriptor).st_dev):
            return None
        # An opener makes the kernel signal the lease's holder, by default with a fatal SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    finally:
        os.close(descriptor)
    return False


@lru_cache(maxsize=64)
def _is_local(folder: str, _device: int) -> bool:
    place = os.path.join(os.path.realpath(folder), "")
    kinds = {each.mountpoint: each.fstype for each in psutil.disk_partitions(all=True)}
    above = [point for point in kinds if place.startswith(os.path.join(point, ""))]
    return bool(above) and kinds[max(above, key=len)] in _LOCAL
