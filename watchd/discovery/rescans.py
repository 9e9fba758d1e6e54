"""What to look at each minute, although the kernel has reported nothing."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping

from watchd.providers.base import Provider
from watchd.providers.reading import SizeAndTime
from watchd.util.stat_key import key_at

#: A longer history is rescanned less often, so that an idle daemon costs the same for any.
SESSIONS_PER_RESCAN = 500


class Rescans:
    """For a provider whose folders are all watched, on a file system that reports each change."""

    def __init__(self, provider: Provider, peers: Collection[Provider] = ()) -> None:
        self._provider, self._peers = provider, peers
        self._turns = 0
        #: The sessions with a file that has another name. A write by that name raises no event.
        self._linked: dict[str, SizeAndTime] = {}
        self._names: Mapping[str, str] = {}
        self._side_keys: object = None

    def begin(self) -> None:
        """Call it before each hint that names all sessions. Blocks."""
        files = self._provider.files.items()
        self._linked = self._extents(name for name, paths in files if any(map(_is_link, paths)))
        self._turns, self._side_keys = 0, self._keys()
        self._names = self._provider.indexing.names()

    def next(self) -> set[str] | None:
        """The sessions that may have changed with no event, or None for all. Blocks."""
        self._turns += 1
        roots = [x for x in {self._provider, *self._peers} if x.name == self._provider.name]
        is_due = self._turns * SESSIONS_PER_RESCAN >= sum(len(each.files) for each in roots)
        if is_due or self._provider.indexing.database_files or self._keys() != self._side_keys:
            self.begin()
            return None
        names, linked = self._provider.indexing.names(), self._extents(self._linked)
        changed = _differing(self._names, names) | _differing(self._linked, linked)
        self._names, self._linked = names, linked
        return changed

    def _extents(self, session_ids: Iterable[str]) -> dict[str, SizeAndTime]:
        return {each: self._provider.extent(each) for each in session_ids}

    def _keys(self) -> object:
        root = self._provider.root
        return [key_at(os.path.join(root, each)) for each in self._provider.unwatched_paths]


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    return set() if new is old else {key for key in new if new[key] != old.get(key)}


def _is_link(path: str) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or status.st_nlink > 1
