"""The saved files. specs/stores.md gives the layout.

A save makes a new edition of a session's folder and never changes an old one, so the commit that
names the edition in ``state.db`` is all that makes it count.
"""

import fcntl
import os
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b
from typing import NamedTuple

import anyio

from watchd.config import Home
from watchd.library import disk
from watchd.model import digest
from watchd.providers.base import Provider
from watchd.providers.packing import Piece, chunks_of, files_below
from watchd.providers.roster import Session

_LOCK_POLL_SECONDS = 0.05


class Edition(NamedTuple):
    """Below its folder, each file has the whole path that it had."""

    folder: str

    @property
    def paths(self) -> list[str]:
        """Where its files came from."""
        return [path.removeprefix(self.folder) for path in files_below(self.folder)]

    def provider_of(self, session: Session) -> Provider:
        return session.provider.packing().copy_under(
            self.folder, files_below(self.folder), session.id
        )


class _Copy(NamedTuple):
    #: Where it lies, and where the agent had it. They are the same for a live file.
    source: str
    path: str


class Shelf:
    """One session's part of the library. Its methods block, and writing needs ``locked``."""

    def __init__(self, home: Home, provider: str, session_id: str) -> None:
        self.folder = str(home.library / f"{provider}-{digest(session_id).hex()}")

    def edition(self, number: int | None) -> Edition:
        return Edition(f"{self.folder}/{number}")

    def add_edition(self, session: Session) -> tuple[int, list[str]]:
        """All that is live and all that was saved. Returns its number, and warnings."""
        packing, slots = session.provider.packing(), defaultdict(list)
        live, numbers = packing.files_of(session.id), self._numbers()
        for edition in map(self.edition, reversed(numbers)):
            for path in edition.paths:
                slots[packing.slot_of(path)].append(_Copy(edition.folder + path, path))
        for path in live:
            slots[packing.slot_of(path)].append(_Copy(path, path))
        transcripts = set(map(packing.slot_of, session.provider.files.get(session.id, ())))

        draft = f"{self.folder}/draft"
        warnings: list[str] = []
        shutil.rmtree(draft, ignore_errors=True)
        disk.make_folder(draft)
        try:
            for slot, copies in slots.items():
                notes = self._keep(copies, draft)
                warnings += notes if slot in transcripts else ()
            os.rename(draft, self.edition(number := max(numbers, default=0) + 1).folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        disk.sync_folder(self.folder)
        return number, warnings

    def keep_only(self, number: int | None) -> None:
        for other in set(self._numbers()) - {number}:
            shutil.rmtree(self.edition(other).folder)

    def purge(self) -> None:
        if os.path.lexists(self.folder):
            shutil.rmtree(self.folder)

    def _numbers(self) -> list[int]:
        with suppress(FileNotFoundError):
            return sorted(map(int, filter(str.isdecimal, os.listdir(self.folder))))
        return []

    def _keep(self, copies: Sequence[_Copy], draft: str) -> list[str]:
        """The fullest goes into the edition, and any that holds something else is set aside."""
        first = copies[0]  # The last one saved, if any was.
        sequels = [x for x in copies[1:] if disk.continues(x.source, first.source)]
        best = max(reversed(sequels or copies), key=lambda copy: disk.size_of(copy.source))
        # A live file that has not changed costs no second copy.
        is_same = best.path == first.path and _size(best) == _size(first) and best in sequels
        _put(first if is_same else best, kept := draft + best.path)
        notes = []
        for copy in copies:
            is_live = copy.source == copy.path
            if copy == best or (is_same and copy == first):
                continue
            if not disk.continues(kept, copy.source):
                which = copy.path if is_live else f"What was saved of {copy.path}"
                aside = self._set_aside(copy)
                notes.append(f"{which} differs from the copy that counts. It is kept in {aside}.")
            elif is_live and best.source != best.path:
                notes.append(f"{copy.path} has shrunk, so the longer copy that was saved stays.")
        return notes

    def _set_aside(self, copy: _Copy) -> str:
        content = blake2b(digest_size=8)
        for chunk in chunks_of(copy.source):
            content.update(chunk)
        path = f"{self.folder}/aside/{content.hexdigest()}/{os.path.basename(copy.path)}"
        if not os.path.exists(path):
            with disk.staged([Piece(path, chunks_of(copy.source))], self.folder) as drafts:
                disk.publish(drafts)
        return path


def _size(copy: _Copy) -> int:
    return os.path.getsize(copy.source)


def _put(copy: _Copy, path: str) -> None:
    disk.make_folder(folder := os.path.dirname(path))
    if copy.source != copy.path:  # A live file is never linked, since its agent may change it.
        with suppress(OSError):
            os.link(copy.source, path)
    if not os.path.exists(path):
        status = os.stat(copy.source)
        disk.write_new(path, chunks_of(copy.source))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    disk.sync_folder(folder)


@asynccontextmanager
async def locked(home: Home) -> AsyncIterator[None]:
    """One change at a time, among all processes. The lock needs no right to write."""
    if not home.library.is_dir():
        home.create()
        disk.make_folder(str(home.library))
    descriptor = os.open(home.library, os.O_RDONLY)
    try:
        while not _took_lock(descriptor):  # noqa: ASYNC110 (A blocking lock cannot be cancelled.)
            await anyio.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _took_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
