"""``interface.LockHolders`` on macOS, which says that a file is locked but not by whom.

The holder is taken to be the agent's process that has the file open. To find it means a look at
every process, so that is done only when a lock is new or has changed hands, and seldom otherwise.
"""

import fcntl
import os
import struct
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from watchd.errors import is_shortage
from watchd.system.interface import CannotTell
from watchd.system.macos import calls
from watchd.system.sandbox import in_sandbox

assert sys.platform == "darwin"

_SEARCH_AGAIN_SECONDS = 30.0
#: struct flock: the start, the length, the pid, the type and the origin.
_FLOCK = struct.Struct("qqihh")


class _Finding(NamedTuple):
    """What a search found for one lock file."""

    inode: int
    was_locked: bool | None
    searched_at: float
    pid: int | None
    started_at: float | None


class LockTable:
    """``program`` is a part of the name of the processes that take these locks."""

    def __init__(self, program: str) -> None:
        self._program = program
        self._guard = threading.Lock()
        self._findings: dict[str, _Finding] = {}

    def holder(self, path: str, inode: int, as_of: float) -> int | None:
        with self._guard:
            is_locked, known = _is_locked(path), self._findings.get(path)
            if known and known.inode == inode and _still_stands(known, is_locked):
                return known.pid
            now, pid = time.monotonic(), self._search(inode, is_locked)
            self._findings = {x: old for x, old in self._findings.items() if os.path.exists(x)}
            self._findings[path] = _Finding(inode, is_locked, now, pid, _start_of(pid))
            return pid

    def may_be_hidden(self, path: str, *, was_seen: bool = False) -> bool:
        if (is_locked := _is_locked(path)) is None:
            return in_sandbox() or not self._can_search()
        # That it is not locked counts only together with a search that found no holder.
        return is_locked or (not was_seen and in_sandbox())

    def _can_search(self) -> bool:
        """Whether each live process of the program shows its open files."""
        if not (pids := calls.all_pids()):
            return False
        alive = filter(_start_of, self._named_among(pids))
        return all(calls.ask(pid, lambda x: x.open_files()) is not None for pid in alive)

    def _named_among(self, pids: list[int]) -> list[int]:
        return [x for x in pids if self._program in (calls.ask(x, lambda p: p.name()) or "")]

    def _search(self, inode: int, is_locked: bool | None) -> int | None:
        pids = calls.all_pids() or []
        found = [pid for pid in self._named_among(pids) if _has_open(pid, inode)]
        if is_locked and not found:  # Its program may have been renamed.
            found = [pid for pid in pids if _has_open(pid, inode) and not _is_watcher(pid)]
        # A child can inherit the open file.
        parents = {pid: calls.ask(pid, lambda process: process.ppid()) for pid in found}
        return next((pid for pid in found if parents[pid] not in found), None)


def _is_watcher(pid: int) -> bool:
    """ccwatch keeps a file open to have kqueue watch it."""
    words = map(os.path.basename, calls.command_line(pid) or ())
    return pid == os.getpid() or not {"ccwatch", "ccwatch_cli"}.isdisjoint(words)


def _still_stands(known: _Finding, is_locked: bool | None) -> bool:
    if known.was_locked != is_locked:
        return False
    if known.pid is None:
        return time.monotonic() < known.searched_at + _SEARCH_AGAIN_SECONDS
    is_same = known.started_at is not None and _start_of(known.pid) == known.started_at
    return is_same and (is_locked or _has_open(known.pid, known.inode))


def _start_of(pid: int | None) -> float | None:
    with suppress(CannotTell):
        if pid and (status := calls.status(pid)) and not status.zombie:
            return status.started_at
    return None


def _has_open(pid: int, inode: int) -> bool:
    for file in calls.ask(pid, lambda process: process.open_files()) or ():
        with suppress(OSError):
            if os.stat(file.path).st_ino == inode:
                return True
    return False


def _is_locked(path: str) -> bool | None:
    """Here ``flock`` and ``fcntl`` share their locks, so F_GETLK sees one without taking it."""
    question = _FLOCK.pack(0, 0, 0, fcntl.F_RDLCK, os.SEEK_SET)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, question)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return False
    except OSError as error:
        if is_shortage(error):
            raise
        return None
    return bool(_FLOCK.unpack(answer)[3] != fcntl.F_UNLCK)
