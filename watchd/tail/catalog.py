"""Which files lie under some folders, kept current for the price of one ``stat`` a folder."""

import errno
import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from watchd.util.litter import is_litter
from watchd.util.stat_key import StatKey, settled_key

_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class _Listing(NamedTuple):
    #: None if the folder must be listed again next time.
    version: StatKey | None
    folders: tuple[str, ...]
    #: Path to key.
    files: Mapping[str, str]


_EMPTY = _Listing(None, (), {})


class Catalog:
    """Files by key. ``tops`` maps each folder to the number of levels to descend from it.

    ``key_of`` and ``enters`` are given paths: of any entry, and of a folder to descend into.
    """

    def __init__(
        self,
        tops: Mapping[str, int],
        key_of: Callable[[str], str | None],
        enters: Callable[[str], bool] = bool,
    ) -> None:
        self._enters = enters
        self._tops = tops
        self._key_of = key_of
        self._listings: dict[str, _Listing] = {}
        self._refreshed_at = float("-inf")
        self._lock = threading.Lock()
        # These three are replaced, never changed, so any thread may read them.
        self.files: Mapping[str, tuple[str, ...]] = {}
        self.folders = frozenset(tops)
        self.unreadable: tuple[OSError, ...] = ()

    def refresh(self, as_of: float) -> None:
        """Reflect every change made before ``as_of``, on the monotonic clock."""
        with self._lock:
            if self._refreshed_at < as_of:
                started = time.monotonic()
                self._walk()
                self._refreshed_at = started

    def _walk(self) -> None:
        listings: dict[str, _Listing] = {}
        unreadable = []
        todo = list(self._tops.items())
        while todo:
            folder, depth = todo.pop()
            try:
                listings[folder] = self._list(folder, depth)
            except OSError as error:
                listings[folder] = _EMPTY
                if error.errno not in _NO_FOLDER:
                    unreadable.append(error)
            todo += ((child, depth - 1) for child in listings[folder].folders)
        self._index(listings)
        if listings.keys() != self.folders:
            self.folders = frozenset(listings)
        self._listings, self.unreadable = listings, tuple(unreadable)

    def _list(self, folder: str, depth: int) -> _Listing:
        version, known = settled_key(os.stat(folder)), self._listings.get(folder, _EMPTY)
        if version and known.version == version:
            return known
        folders, files = [], {}
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_litter(entry.name):
                    continue
                if key := known.files.get(entry.path) or self._key_of(entry.path):
                    files[entry.path] = key
                elif depth and (entry.is_symlink() or entry.is_dir()) and self._enters(entry.path):
                    folders.append(entry.path)  # A link's folder may appear later.
        return _Listing(version, tuple(folders), files)

    def _index(self, listings: Mapping[str, _Listing]) -> None:
        changes = [
            (old, new)
            for folder in listings.keys() | self._listings.keys()
            if (old := self._listings.get(folder, _EMPTY).files)
            is not (new := listings.get(folder, _EMPTY).files)
            and old != new
        ]
        if not changes:
            return
        files = dict(self.files)
        for old, new in changes:
            for path in old.keys() - new.keys():
                if others := tuple(other for other in files.pop(old[path]) if other != path):
                    files[old[path]] = others
            for path in new.keys() - old.keys():
                files[new[path]] = tuple(sorted((*files.get(new[path], ()), path)))
        self.files = files
