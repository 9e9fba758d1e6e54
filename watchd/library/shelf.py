"""The saved files. specs/stores.md gives the layout.

A save makes a new edition of a session's folder and never changes an old one, so the commit that
names the edition in ``state.db`` is all that makes it count. A label repeats that row.
"""

import json
import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec

from watchd.config import Home
from watchd.launch import took_lock
from watchd.library import disk
from watchd.model import digest
from watchd.providers.base import Provider
from watchd.providers.packing import chunks_of, files_below
from watchd.providers.roster import Session
from watchd.providers.transcribed import Transcribed, transcription_of
from watchd.store.bookmarks import Bookmark

_LOCK_POLL_SECONDS = 0.05
_LABEL = "bookmark.json"
_CONVERSATION = "/conversation.jsonl"


class Edition(NamedTuple):
    """Below its folder, each file has the whole path that it had."""

    folder: str

    @property
    def paths(self) -> list[str]:
        """Where its files came from."""
        return [path.removeprefix(self.folder) for path in files_below(self.folder)]

    @property
    def is_transcribed(self) -> bool:
        """It has the conversation in ccwatch's own form, which no agent can take back."""
        return os.path.exists(self.folder + _CONVERSATION)

    def provider_of(self, session: Session) -> Provider:
        if self.is_transcribed:
            copy = Transcribed(self.folder + _CONVERSATION, session.id, session.provider.name)
            copy.refresh(time.monotonic())
            return copy
        return session.provider.packing().copy_under(
            self.folder, files_below(self.folder), session.id
        )


class _Copy(NamedTuple):
    #: Where it lies, and where the agent had it.
    source: str
    path: str
    is_live: bool = False


class Shelf:
    """One session's part of the library. Its methods block, and writing needs ``locked``."""

    def __init__(self, home: Home, provider: str, session_id: str) -> None:
        self.folder = str(home.library / f"{provider}-{digest(session_id).hex()}")

    def edition(self, number: int | None) -> Edition:
        return Edition(f"{self.folder}/{number}")

    def add_edition(self, session: Session) -> tuple[int, list[str]]:
        """All that is live and all that was saved. Returns its number, and warnings."""
        packing, slots = session.provider.packing(), defaultdict(list)
        numbers, draft = self._numbers(), f"{self.folder}/draft"
        for edition in map(self.edition, reversed(numbers)):
            for path in edition.paths:
                slots[packing.slot_of(path)].append(_Copy(edition.folder + path, path))
        warnings: list[str] = []
        shutil.rmtree(draft, ignore_errors=True)
        disk.make_folder(draft)
        try:
            for copy in _live_copies(session, draft):
                slots[packing.slot_of(copy.path)].append(copy)
            own = _CONVERSATION, *session.provider.files.get(session.id, ())
            transcripts = set(map(packing.slot_of, own))
            for slot, copies in slots.items():
                notes = self._keep(copies, f"{draft}/edition")
                warnings += notes if slot in transcripts else ()
            number = max(numbers, default=0) + 1
            os.rename(f"{draft}/edition", self.edition(number).folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        disk.sync_folder(self.folder)
        return number, warnings

    def label(self, bookmark: Bookmark) -> None:
        text = json.dumps(msgspec.to_builtins(bookmark))  # Escapes keep a name that is not UTF-8.
        disk.write_whole(f"{self.folder}/{_LABEL}", [text.encode()])

    def keep_only(self, number: int | None) -> None:
        for other in set(self._numbers()) - {number}:
            shutil.rmtree(self.edition(other).folder)

    def purge(self) -> None:
        if os.path.lexists(self.folder):
            Path(self.folder, _LABEL).unlink(missing_ok=True)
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
            if copy == best or (is_same and copy == first):
                continue
            name = "This conversation" if copy.path == _CONVERSATION else copy.path
            if not disk.continues(kept, copy.source):
                which = name if copy.is_live else f"{name}, as it was saved before,"
                aside = self._set_aside(copy)
                notes.append(f"{which} differs from the copy that counts. It is kept in {aside}.")
            elif copy.is_live and not best.is_live:
                notes.append(f"{name} has shrunk, so the longer copy that was saved stays.")
        return notes

    def _set_aside(self, copy: _Copy) -> str:
        content = blake2b(digest_size=8)
        for chunk in chunks_of(copy.source):
            content.update(chunk)
        path = f"{self.folder}/aside/{content.hexdigest()}/{os.path.basename(copy.path)}"
        if not os.path.exists(path):
            disk.write_whole(path, chunks_of(copy.source))
        return path


def shelf_folders(home: Home) -> set[str]:
    with suppress(OSError):
        return {str(home.library / name) for name in os.listdir(home.library)}
    return set()


def label_in(folder: str) -> Bookmark | None:
    with suppress(OSError, ValueError):
        return msgspec.convert(json.loads(Path(folder, _LABEL).read_bytes()), Bookmark)
    return None


def _live_copies(session: Session, draft: str) -> list[_Copy]:
    packing = session.provider.packing()
    if not packing.is_in_database(session.id):
        return [_Copy(path, path, is_live=True) for path in packing.files_of(session.id)]
    disk.write_new(path := draft + _CONVERSATION, transcription_of(*session))
    written_at = session.provider.written_at(session.id)
    os.utime(path, (written_at, written_at))  # It dates the messages that have no time.
    return [_Copy(path, _CONVERSATION, is_live=True)]


def _size(copy: _Copy) -> int:
    return os.path.getsize(copy.source)


def _put(copy: _Copy, path: str) -> None:
    disk.make_folder(folder := os.path.dirname(path))
    if not copy.is_live:  # A live file is never linked, since its agent may change it.
        with suppress(OSError):
            os.link(copy.source, path)
    if not os.path.exists(path):
        status = os.stat(copy.source)
        disk.write_new(path, chunks_of(copy.source))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    disk.sync_folder(folder)


@asynccontextmanager
async def locked(home: Home, patience: float = math.inf) -> AsyncIterator[None]:
    """One change at a time, among all processes. The lock needs no right to write.

    Raises TimeoutError if another has it for more than ``patience`` seconds.
    """
    if not home.library.is_dir():
        home.create()
        disk.make_folder(str(home.library))
    descriptor = os.open(home.library, os.O_RDONLY)
    try:
        with anyio.fail_after(patience):  # A blocking lock could not be cancelled.
            while not took_lock(descriptor):  # noqa: ASYNC110
                await anyio.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)
