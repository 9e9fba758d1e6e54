"""Adding several files to an agent's folders, all of them or none, even if the process is killed.

No file system adds two names in one step, so a journal stands in for that step. Its first line
names the folder of the drafts. Once its second line says where they go, the addition is
committed, and whoever finds the journal finishes it. It all blocks, and needs the lock.
"""

import errno
import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from watchd.bookmarks import disk
from watchd.providers.parts.files import OutputFile
from watchd.settings.paths import Home

_DRAFT = ".ccwatch-staged-"


class AtomicFileSet:
    """Adds files in two steps, ``stage`` and ``publish``."""

    def __init__(self, home: Home) -> None:
        self._journal = os.path.join(home.library, "delivery")

    @property
    def has_journal(self) -> bool:
        """Whether an addition is under way, or was cut short. It is quick, and needs no lock."""
        return os.path.exists(self._journal)

    @property
    def is_committed(self) -> bool:
        """Whether some of its files may be in place. It needs no lock."""
        return len(self._read_journal()) > 1

    @contextmanager
    def stage(self, files: Sequence[OutputFile], folder: str) -> Iterator[dict[str, str]]:
        """Writes each file under a name that no agent reads, and yields those drafts by path."""
        self.finish()
        drafts = {x.path: f"{folder}/{_DRAFT}{number}" for number, x in enumerate(files)}
        try:
            if files:
                disk.make_folder(folder)
                self._append_to_journal(folder)
                _remove_drafts(folder)
            for file in files:
                disk.write_new(drafts[file.path], file.content)
            yield drafts
        finally:
            self._close(folder)

    def publish(self, drafts: Mapping[str, str]) -> list[str]:
        """Adds them in their order, and gives the paths that were free."""
        if not drafts:
            return []
        _sync_folders_of(list(drafts.values()))
        self._append_to_journal(drafts)
        added: list[str] = []
        try:
            for path in _link_all(drafts):
                added.append(path)
        except BaseException:
            for path in reversed(added):
                os.unlink(path)
            raise
        return added

    def finish(self) -> None:
        """Completes an addition that was committed, and clears away one that was not."""
        if not self.has_journal:
            return
        folder, drafts, *_ = *self._read_journal(), None, None
        # With a draft gone too, somebody has removed the session since.
        if isinstance(drafts, dict) and all(any(map(os.path.lexists, x)) for x in drafts.items()):
            list(_link_all(drafts))
        self._close(folder if isinstance(folder, str) else None)

    def _read_journal(self) -> list[object]:
        entries = []
        with suppress(FileNotFoundError, ValueError):  # A line that was cut is no JSON.
            for line in Path(self._journal).read_bytes().splitlines():
                entries.append(json.loads(line))
        return entries

    def _append_to_journal(self, entry: object) -> None:
        disk.extend(self._journal, [json.dumps(entry).encode() + b"\n"])
        _sync_folders_of([self._journal])

    def _close(self, folder: str | None) -> None:
        if self.has_journal:
            if folder:
                _remove_drafts(folder)
            os.unlink(self._journal)


def _link_all(drafts: Mapping[str, str]) -> Iterator[str]:
    for path, draft in drafts.items():
        disk.make_folder(os.path.dirname(path))
        if _add(draft, path):
            yield path
    _sync_folders_of(list(drafts))


def _add(draft: str, path: str) -> bool:
    try:
        os.link(draft, path)  # Unlike a rename, this never replaces a file.
    except OSError as error:
        if os.path.lexists(path):
            return False
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        os.rename(draft, path)  # The file system has no links.
    return True


def _sync_folders_of(paths: Sequence[str]) -> None:
    for folder in set(map(os.path.dirname, paths)):
        disk.sync_folder(folder)


def _remove_drafts(folder: str) -> None:
    for path in glob.glob(f"{glob.escape(folder)}/{_DRAFT}*"):
        os.unlink(path)
