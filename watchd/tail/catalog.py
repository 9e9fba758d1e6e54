"""Which files lie under some folders, kept current.

In a folder that the kernel watches, only the entries that came or went are looked at. Any other
folder costs one ``stat``.
"""

import errno
import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from watchd.tail.journal import Identity, Journal, JournalPosition
from watchd.util.litter import is_litter
from watchd.util.stat_key import StatKey, settled_key

_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
# A mount raises no event. So even watched folders get their `stat`, at about this rate.
_FOLDERS_PER_SECOND, _LEAST_WALK_SECONDS = 10, 60.0


class Move(NamedTuple):
    """A file has come or gone."""

    key: str
    path: str
    has_come: bool


def after_moves(
    files: Mapping[str, tuple[str, ...]], moves: Iterable[Move]
) -> dict[str, tuple[str, ...]]:
    files = dict(files)
    for key, path, has_come in moves:
        paths = [other for other in files.pop(key, ()) if other != path]
        if has_come:
            paths.append(path)
        if paths:
            files[key] = tuple(sorted(paths))
    return files


@dataclass(slots=True)
class _Listing:
    #: How many levels are still to be descended.
    depth: int
    #: It is a top or a link, so another folder can come to lie at its path with no event.
    can_be_swapped: bool
    identity: Identity | None = None
    #: None if a `stat` cannot show that the listing still holds.
    version: StatKey | None = None
    is_watched: bool = False
    folders: set[str] = field(default_factory=set)
    #: Path to key.
    files: dict[str, str] = field(default_factory=dict)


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
        self._listings = {top: _Listing(depth, True) for top, depth in tops.items()}
        #: The folders whose changes the journal may lack.
        self._polled = set(tops)
        self._errors: dict[str, OSError] = {}
        self._position: JournalPosition | None = None
        # What `files` and `folders` lack as yet.
        self._moved: list[Move] = []
        self._has_other_folders = False
        self._refreshed_at = self._walked_at = float("-inf")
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
                self._update(Journal.current, started)
                self._publish()
                self._refreshed_at = started

    def _update(self, journal: Journal | None, now: float) -> None:
        last, self._position = self._position, None  # After a failure, all is walked.
        position, changes = journal.changes_since(last) if journal else (None, None)
        pause = max(_LEAST_WALK_SECONDS, len(self._listings) / _FOLDERS_PER_SECOND)
        if changes is None or now > self._walked_at + pause:
            self._walk(self._tops, journal)
            self._walked_at = now
        else:
            names = defaultdict[str, set[str]](set, {folder: set() for folder in self._polled})
            for folder, name in changes:
                names[folder].add(name)
            for folder in sorted(names):  # A folder comes before those in it, which it may drop.
                if folder in self._listings:
                    self._walk(self._visit(folder, journal, names[folder]), journal)
        self._position = position

    def _walk(self, folders: Iterable[str], journal: Journal | None) -> None:
        todo = list(folders)
        while todo:
            if listing := self._listings.get(folder := todo.pop()):
                self._visit(folder, journal, {""})
                todo += listing.folders

    def _visit(self, folder: str, journal: Journal | None, names: set[str]) -> Iterable[str]:
        """Given the names that the journal has of it. Returns the folders in it that may be new."""
        listing = self._listings[folder]
        old_identity, was_watched = listing.identity, listing.is_watched
        self._errors.pop(folder, None)
        try:
            status = os.stat(folder)
            listing.identity = status.st_dev, status.st_ino
            listing.is_watched = bool(journal and journal.covers(folder, listing.identity))
            is_same = listing.identity == old_identity
            if is_same and was_watched and listing.is_watched and "" not in names:
                entered = self._look_at(listing, [os.path.join(folder, name) for name in names])
            elif (version := settled_key(status)) and version == listing.version and is_same:
                entered = set()
            else:
                entered = self._list(folder, listing)
                listing.version = version
        except OSError as error:
            self._empty(listing)
            is_same = False
            if error.errno not in _NO_FOLDER:
                self._errors[folder] = error
        if listing.is_watched and not listing.can_be_swapped:
            self._polled.discard(folder)
        else:
            self._polled.add(folder)
        return entered if is_same else listing.folders

    def _list(self, folder: str, listing: _Listing) -> set[str]:
        """Returns the folders in it that the journal may lack news of."""
        listing.version = None
        with os.scandir(folder) as scan:
            entries = {entry.path: entry for entry in scan}
        for path in (listing.files.keys() | listing.folders) - entries.keys():
            self._remove(listing, path)
        for path, entry in entries.items():
            if path not in listing.files:
                is_link = entry.is_symlink()
                self._add(listing, path, is_link=is_link, is_folder=is_link or entry.is_dir())
        return listing.folders

    def _look_at(self, listing: _Listing, paths: Collection[str]) -> set[str]:
        """Returns the folders among them."""
        for path in paths:
            listing.version = None
            try:
                mode = os.lstat(path).st_mode
            except FileNotFoundError:
                self._remove(listing, path)
                continue
            if path not in listing.files:
                is_link = stat.S_ISLNK(mode)
                self._add(listing, path, is_link=is_link, is_folder=is_link or stat.S_ISDIR(mode))
        return listing.folders.intersection(paths)

    def _add(self, listing: _Listing, path: str, *, is_link: bool, is_folder: bool) -> None:
        """A link counts as a folder, since its folder may appear later."""
        if is_litter(path):
            return
        if key := self._key_of(path):
            self._remove(listing, path)
            listing.files[path] = key
            self._moved.append(Move(key, path, has_come=True))
        elif listing.depth and is_folder and self._enters(path):
            listing.folders.add(path)
            if path not in self._listings:
                self._listings[path], self._has_other_folders = _Listing(0, is_link), True
            child = self._listings[path]
            child.can_be_swapped = is_link or path in self._tops
            if child.depth < listing.depth - 1:
                child.depth, child.identity = listing.depth - 1, None
        else:
            self._remove(listing, path)

    def _remove(self, listing: _Listing, path: str) -> None:
        if path in listing.files:
            self._moved.append(Move(listing.files.pop(path), path, has_come=False))
        elif path in listing.folders:
            listing.folders.remove(path)
            if path not in self._tops:
                self._empty(self._listings.pop(path))
                self._polled.discard(path)
                self._errors.pop(path, None)
                self._has_other_folders = True

    def _empty(self, listing: _Listing) -> None:
        for path in (*listing.files, *listing.folders):
            self._remove(listing, path)
        listing.identity, listing.version, listing.is_watched = None, None, False

    def _publish(self) -> None:
        if self._moved:
            self.files, self._moved = after_moves(self.files, self._moved), []
        if self._has_other_folders:
            self.folders, self._has_other_folders = frozenset(self._listings), False
        self.unreadable = tuple(self._errors.values())
