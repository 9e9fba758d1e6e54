"""Noticing an edit in place that a session's size and times do not show.

An append hides an earlier edit of a log, and a row of a database can change without a trace. Only
reading the old bytes again finds those, so for a large file that gets a small share of the time.
"""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from watchd.index.budget import Throttle
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.schema import Document
from watchd.model import digest
from watchd.providers.base import Provider
from watchd.providers.reading import SizeAndTime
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
                checksum = self._provider.checksum(name, range(size), files_stamp)
        document.stamp = self._provider.checksum(name, range(size, extent.size), checksum)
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
        for provider in (each for each in providers if each.database_files):
            note = database.folder / f"checked-{digest(provider.place, size=8).hex()}"
            keys = list(filter(None, map(key_at, provider.database_files)))
            # The inode's change time is left out, since even a reader can touch that of a log.
            state = repr([(key.inode, key.size, key.written_ns) for key in keys]).encode()
            began = time.time()
            may_wait = not force and sum(key.size for key in keys) > ALWAYS_CHECKED_BYTES
            with suppress(OSError):
                if note.read_bytes() == state or (may_wait and note.stat().st_mtime > began):
                    continue
            with suppress(OSError):  # Listing its sessions meets the same error, and reports it.
                self.checksums[provider] = provider.checksums()
                self._notes.append((note, state, began + (time.time() - began) / _SHARE_OF_TIME))

    def record(self) -> None:
        """Call it once the sessions whose checksums differ have been read."""
        for note, state, due_at in self._notes:
            with suppress(OSError):
                note.touch(0o600)
                note.write_bytes(state)
                os.utime(note, (due_at, due_at))
