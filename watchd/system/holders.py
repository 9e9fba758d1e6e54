"""Who holds the lock on an agent's file."""

import sys

from watchd.system.interface import LockHolders

if sys.platform == "darwin":
    from watchd.system.macos.holders import LockTable
else:
    from watchd.system.linux.holders import LockTable


def lock_holders(program: str) -> LockHolders:
    """``program`` is a part of the name of the processes that take the locks."""
    return LockTable(program)
