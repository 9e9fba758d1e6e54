"""What each system provides. Standard library only."""

import os
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import socket

#: The ``watch`` of the event which says that others have been lost.
OVERFLOW = -1
#: What psutil raises besides its own errors. On macOS a call that fails with no errno gives
#: RuntimeError, or SystemError if it reads a command line or an environment.
PSUTIL_FAILURES = (OSError, RuntimeError, SystemError)


class CannotTell(Exception):
    """The system does not say whether a process exists."""


class ProcessStatus(NamedTuple):
    """What the kernel says of a process that exists."""

    zombie: bool
    suspended: bool
    parent: int
    started_at: float
    #: A time by which it had started. Unlike ``started_at``, it stays when the clock is set.
    started_by: float
    #: It runs, or waits only for a processor or a disk. Only Linux shows that.
    runnable: bool = False


class Kernel(Protocol):
    """The calls that differ. Unless one says otherwise, None means that it cannot tell."""

    #: ``linux`` or ``darwin``.
    PLATFORM: str

    def status(self, pid: int) -> ProcessStatus | None:
        """None if there is no such process. Raises CannotTell."""

    def start_ticks(self, pid: int) -> int | None:
        """Clock ticks from boot to its start. With the pid, this names one process."""

    def all_pids(self) -> list[int] | None: ...

    def children(self, pid: int) -> list[int] | None: ...

    def command_line(self, pid: int) -> list[str] | None: ...

    def directory(self, pid: int) -> str | None: ...

    def open_file(self, pid: int, descriptor: int) -> str | None:
        """A path, or a name such as ``pipe:[123]``."""

    def seconds_kept_waiting(self) -> float | None:
        """For how long this process has been ready to run, and had no processor."""

    def pid_namespace(self, pid: int | None = None) -> int | None:
        """By default, that of this process."""

    def pids_known_inside_as(self, inner_pid: int) -> list[int]:
        """The processes that have that id in a sandbox or container below this one."""

    def in_container(self) -> bool:
        """Whether this process sees only a part of the machine's processes."""

    def peer(self, connection: "socket.socket") -> int | None:
        """The process at the other end of a Unix socket. 0 if it is invisible from here."""

    def short_name(self, folder: str) -> AbstractContextManager[str]:
        """Another path of the folder, which leaves room in a socket's address."""

    def real_path(self, path: str | os.PathLike[str]) -> str:
        """With no links, and spelt as on the disk, so that one folder has one name."""

    def sync(self, descriptor: int) -> None:
        """Returns once what was written would survive a loss of power."""


class LockHolders(Protocol):
    """The holders of exclusive ``flock`` locks. No lock is ever taken."""

    def holder(self, path: str, inode: int, as_of: float) -> int | None:
        """None if no holder is seen. ``may_be_hidden`` then says whether there may be one."""

    def may_be_hidden(self, path: str, *, was_seen: bool = False) -> bool:
        """``was_seen`` says that a holder was visible before, so it is known to have let go."""


class Interest(Enum):
    """What a watch reports. Each also reports that the watched path itself has moved or gone."""

    #: A file is written to.
    WRITES = auto()
    #: The same, or its attributes change, or on Linux a writer closes it.
    FILE = auto()
    #: An entry of a folder comes or goes.
    ENTRIES = auto()
    #: The same, or one is written to or its attributes change. Only Linux has this.
    CONTENTS = auto()


class FileEvent(NamedTuple):
    """One change to a watched path, or to the entry ``name`` of a watched folder."""

    watch: int
    name: str
    is_write: bool
    is_folder: bool
    #: It was moved elsewhere, or unmounted.
    is_departure: bool = False
    #: Its mode, owner or times were set.
    is_of_attributes: bool = False
    #: The kernel has ended the watch.
    is_last: bool = False


class FileEvents(Protocol):
    """A kernel's queue. A change is in it by the time the call that made it returns."""

    def watch(self, path: str, interest: Interest) -> int:
        """A number that is the same for each path of one file. Raises OSError."""

    def unwatch(self, watch: int) -> None: ...

    async def wait(self) -> None: ...

    def read(self) -> list[FileEvent]:
        """All that is in the queue. It does not block."""

    def close(self) -> None: ...


def require_absent(pid: int) -> None:
    """For a process that the system will not describe. Raises CannotTell unless it has gone."""
    try:
        if pid > 0:
            os.kill(pid, 0)
            raise CannotTell
    except (ProcessLookupError, OverflowError):
        return
    except OSError as error:
        raise CannotTell from error
