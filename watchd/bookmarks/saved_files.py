"""A session's folder in the library.

A save makes a new version and never changes an old one, so it counts only once the bookmark's row
in ``state.db`` names it. A label in the folder repeats that row, in case the database is lost.
"""

import json
import math
import os
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec

from watchd.bookmarks import disk
from watchd.bookmarks.disk import FileDigest, digest_of
from watchd.bookmarks.saved_version import CONVERSATION, Manifest, SavedVersion
from watchd.discovery.registry import SessionRef
from watchd.providers.kit.portable import transcription_of
from watchd.providers.parts.files import chunks_of, files_below
from watchd.settings.paths import Home
from watchd.store.bookmarks import Bookmark
from watchd.system.locks import took_lock
from watchd.util.digest import digest
from watchd.util.litter import is_litter

_LOCK_POLL_SECONDS = 0.05
_LABEL = "bookmark.json"


class FileCopy(NamedTuple):
    """One of a session's files, live or saved."""

    #: Where it lies, and where the agent had it.
    source: str
    path: str
    is_live: bool = False


class SavedSession:
    """One session's part of the library. Its methods block, and writing needs ``library_lock``."""

    def __init__(self, home: Home, provider: str, session_id: str) -> None:
        self.folder = str(home.library / f"{provider}-{digest(session_id).hex()}")
        self._next_version = f"{self.folder}/draft/edition"

    def version(self, number: int | None) -> SavedVersion:
        return SavedVersion(f"{self.folder}/{number}")

    def add_version(self, session: SessionRef) -> tuple[int, list[str]]:
        """Keeps the fullest copy, live or saved, of each file. Returns the number, and warnings."""
        session_files, slots = session.provider.session_files(), defaultdict(list)
        damaged: dict[str, tuple[FileCopy, FileDigest]] = {}
        for version in map(self.version, reversed(self._numbers())):
            manifest = version.manifest or Manifest({})
            faults = dict(version.mismatches(manifest))
            for path in version.paths(session):
                slot, copy = session_files.slot_of(path), FileCopy(version.folder + path, path)
                if path in faults:
                    damaged.setdefault(slot, (copy, manifest.files[path]))
                else:
                    slots[slot].append(copy)
        warnings: list[str] = []
        with self.live_copies(session) as live:
            for copy in live:
                slots[session_files.slot_of(copy.path)].append(copy)
            own = CONVERSATION, *session.provider.files.get(session.id, ())
            transcripts, lost = set(map(session_files.slot_of, own)), {}
            for slot, copies in slots.items():
                notes = self._keep(copies)
                warnings += notes if slot in transcripts else ()
            for slot, (copy, saved) in damaged.items():
                exists = os.path.isfile(copy.source)
                if slot not in slots:  # It keeps its digest, so that the damage is still told.
                    lost[copy.path] = saved
                    if exists:
                        _put(copy, self._next_version + copy.path)
                    warnings.append(f"The saved {copy.path} is damaged, and the agent has none.")
                elif not any(digest_of(x.source, saved.size) == saved for x in slots[slot]):
                    aside = f" What is left is kept in {self._set_aside(copy)}." if exists else ""
                    problem = f"The saved {copy.path} was damaged, and the agent's differs."
                    warnings.append(problem + aside)
            return self._publish(lost), warnings

    def add_version_replacing(self, number: int, live: Mapping[str, FileCopy]) -> int:
        """Copies that version with some files replaced. Call it within ``live_copies``."""
        version = self.version(number)
        manifest = version.manifest or Manifest({})
        kept = {path: saved for path, saved in manifest.files.items() if path not in live}
        for copy in (*live.values(), *(FileCopy(version.folder + path, path) for path in kept)):
            if os.path.isfile(copy.source):
                _put(copy, self._next_version + copy.path)
        return self._publish(kept)

    @contextmanager
    def live_copies(self, session: SessionRef) -> Iterator[list[FileCopy]]:
        """What the agent has now. The draft of the next version lasts as long."""
        shutil.rmtree(draft := f"{self.folder}/draft", ignore_errors=True)
        disk.make_folder(draft)
        try:
            yield _live_copies(session, draft)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def label(self, bookmark: Bookmark) -> None:
        text = json.dumps(msgspec.to_builtins(bookmark))  # Escapes keep a name that is not UTF-8.
        disk.write_whole(f"{self.folder}/{_LABEL}", [text.encode()])

    def keep_only(self, number: int | None) -> None:
        for other in set(self._numbers()) - {number}:
            with suppress(NotADirectoryError):  # A stray file can have a number for its name.
                shutil.rmtree(self.version(other).folder)
        for path in Path(self.folder).glob("[0-9]*.json"):
            if path.stem != str(number):
                path.unlink()

    def purge(self) -> None:
        if os.path.lexists(self.folder):
            Path(self.folder, _LABEL).unlink(missing_ok=True)
            shutil.rmtree(self.folder)

    def _publish(self, known: Mapping[str, FileDigest]) -> int:
        """Makes the draft the next version. Files whose digests are not ``known`` get theirs."""
        disk.make_folder(draft := self._next_version)
        paths = (path.removeprefix(draft) for path in files_below(draft))
        files = {path: digest_of(draft + path) for path in paths if path not in known}
        version = self.version(number := max(self._numbers(), default=0) + 1)
        version.write_manifest(Manifest({**files, **known}))
        os.rename(draft, version.folder)
        disk.sync_folder(self.folder)
        return number

    def _numbers(self) -> list[int]:
        with suppress(FileNotFoundError):
            return sorted(map(int, filter(str.isdecimal, os.listdir(self.folder))))
        return []

    def _keep(self, copies: Sequence[FileCopy]) -> list[str]:
        """Puts the fullest copy into the draft, and sets aside any that holds something else."""
        first = copies[0]  # The last one saved, if any was.
        longer = [x for x in copies[1:] if disk.continues(x.source, first.source)]
        best = max(reversed(longer or copies), key=lambda copy: disk.size_of(copy.source))
        # A live file that has not changed costs no second copy.
        has_same_size = os.path.getsize(best.source) == os.path.getsize(first.source)
        is_same = best.path == first.path and has_same_size and best in longer
        _put(first if is_same else best, kept := self._next_version + best.path)
        notes = []
        for copy in copies:
            if copy == best or (is_same and copy == first):
                continue
            name = "This conversation" if copy.path == CONVERSATION else copy.path
            if not disk.continues(kept, copy.source):
                which = name if copy.is_live else f"{name}, as it was saved before,"
                aside = self._set_aside(copy)
                notes.append(f"{which} differs from the copy that counts. It is kept in {aside}.")
            elif copy.is_live and not best.is_live:
                notes.append(f"{name} has shrunk, so the longer copy that was saved stays.")
        return notes

    def _set_aside(self, copy: FileCopy) -> str:
        content = blake2b(digest_size=8)
        for chunk in chunks_of(copy.source):
            content.update(chunk)
        path = f"{self.folder}/aside/{content.hexdigest()}/{os.path.basename(copy.path)}"
        if not os.path.exists(path):
            disk.write_whole(path, chunks_of(copy.source))
        return path


def saved_folders(home: Home) -> set[str]:
    with suppress(OSError):
        return {
            str(home.library / name) for name in os.listdir(home.library) if not is_litter(name)
        }
    return set()


def label_in(folder: str) -> Bookmark | None:
    with suppress(OSError, ValueError):
        return msgspec.convert(json.loads(Path(folder, _LABEL).read_bytes()), Bookmark)
    return None


def _live_copies(session: SessionRef, draft: str) -> list[FileCopy]:
    session_files = session.provider.session_files()
    if not session_files.is_in_database(session.id):
        return [FileCopy(path, path, is_live=True) for path in session_files.files_of(session.id)]
    disk.write_new(path := draft + CONVERSATION, transcription_of(*session))
    written_at = session.provider.written_at(session.id)
    os.utime(path, (written_at, written_at))  # It dates the messages that have no time.
    others = (FileCopy(x, x, is_live=True) for x in session_files.companions(session.id))
    return [FileCopy(path, CONVERSATION, is_live=True), *others]


def _put(copy: FileCopy, path: str) -> None:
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
async def library_lock(home: Home, patience: float = math.inf) -> AsyncIterator[None]:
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
