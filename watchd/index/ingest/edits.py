"""Noticing an edit in place that a session's size and times do not show.

An append hides an earlier edit of a log, and a row of a database can change without a trace. Only
reading the old bytes again finds those, so for a large file that gets a small share of the time.
"""

import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from watchd.discovery.provider_errors import ProviderErrors
from watchd.index.budget import Throttle
from watchd.index.storage.database import IndexDatabase, WriteTarget
from watchd.index.storage.schema import Document
from watchd.index.storage.writing import mark_for_rereading
from watchd.providers.base import Provider
from watchd.providers.reading import SizeAndTime
from watchd.tail.records import scrub
from watchd.util.digest import digest
from watchd.util.stat_key import key_at

ALWAYS_CHECKED_BYTES = 8 << 20
#: A document's ``changed_at`` while its check is put off, so that the next rescan returns to it.
UNCHECKED = 0.0
_SHARE_OF_TIME = 0.01


class LogCheck:
    """Keeps a document's ``stamp``: a checksum of which files were read, and of their bytes."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._throttle = Throttle(_SHARE_OF_TIME)
        self._files_stamp: int | None = None

    def update(self, document: Document, extent: SizeAndTime, files_stamp: int) -> bool:
        """Extend the stamp to ``extent``. False if what was read before has changed."""
        name, old, size = document.name, document.stamp, max(document.size, 0)
        may_wait = ALWAYS_CHECKED_BYTES < size < extent.size and files_stamp == self._files_stamp
        if old is not None and may_wait and not self._throttle.is_due():
            checksum, document.changed_at = old, UNCHECKED
        else:
            with self._throttle.timing():
                checksum = self._provider.indexing.checksum(name, range(size), files_stamp)
        document.stamp = self._provider.indexing.checksum(name, range(size, extent.size), checksum)
        self._files_stamp = files_stamp
        return checksum == old


class DatabaseCheck:
    """Takes the checksums of the sessions in agents' databases that have changed.

    A file for each provider says what was last checked, since most commands do not last. Its
    time is set to when the next check of a large database is due.
    """

    def __init__(self, database: IndexDatabase, providers: Sequence[Provider], force: bool) -> None:
        self.checksums: dict[Provider, Mapping[str, int]] = {}
        self._notes: list[tuple[Path, bytes, float]] = []
        for provider in (each for each in providers if each.indexing.database_files):
            note = database.folder / f"checked-{digest(provider.place, size=8).hex()}"
            keys = list(filter(None, map(key_at, provider.indexing.database_files)))
            # The inode's change time is left out, since even a reader can touch that of a log.
            state = repr([(key.inode, key.size, key.written_ns) for key in keys]).encode()
            began = time.time()
            may_wait = not force and sum(key.size for key in keys) > ALWAYS_CHECKED_BYTES
            with suppress(OSError):
                if note.read_bytes() == state or (may_wait and note.stat().st_mtime > began):
                    continue
            with suppress(OSError):  # Listing its sessions meets the same error, and reports it.
                self.checksums[provider] = provider.indexing.checksums()
                self._notes.append((note, state, began + (time.time() - began) / _SHARE_OF_TIME))

    def record(self) -> None:
        """Call it once the sessions whose checksums differ have been read."""
        for note, state, due_at in self._notes:
            with suppress(OSError):
                note.touch(0o600)
                note.write_bytes(state)
                os.utime(note, (due_at, due_at))


def check_side_files(
    target: WriteTarget, provider: Provider, only: Collection[str] | None = None
) -> list[str]:
    """Mark for rereading the sessions whose oversized tool outputs were edited or removed.

    A note for each provider has the change time of every such file. A new one needs nothing,
    since it is read with the record that names it. ``only`` are paths. Returns the sessions.
    """
    note = target.database.folder / f"side-files-{digest(provider.place, size=8).hex()}"
    known: dict[bytes, int] = {}
    with suppress(OSError, msgspec.DecodeError):
        known = msgspec.msgpack.decode(note.read_bytes(), type=dict[bytes, int])
    found, edited = known, list[str]()
    with ProviderErrors().of(provider):  # Listing its sessions reports such a fault.
        paths = known.keys() if only is None else set(map(os.fsencode, only))
        now = provider.indexing.side_files() if only is None else _looked_at_again(known, paths)
        changed = [path for path in paths if path in known and known[path] != now.get(path)]
        found, edited = now, list(map(scrub, provider.indexing.sessions_naming(changed)))
    if edited:
        with target.writing() as db:
            for session_id in edited:
                mark_for_rereading(db, "provider = ? AND name = ?", provider.name, session_id)
    if found != known and target.overlay is None:
        with suppress(OSError), target.database.write_lock():
            (draft := note.with_suffix(".new")).touch(0o600)
            draft.write_bytes(msgspec.msgpack.encode(found))
            draft.replace(note)
    return edited


def _looked_at_again(known: dict[bytes, int], paths: Iterable[bytes]) -> dict[bytes, int]:
    now = known.copy()
    for path in paths:
        now.pop(path, None)
        with suppress(OSError):
            now[path] = os.lstat(path).st_ctime_ns
    return now
