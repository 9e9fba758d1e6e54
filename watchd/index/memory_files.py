"""Finding the memory files, and telling cheaply that the same would be found again."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from stat import S_ISREG
from typing import NamedTuple

from watchd.index.storage.schema import Db
from watchd.providers.base import Provider
from watchd.tail.globs import top_of
from watchd.util.stat_key import has_key, settled_key


class MemoryFile(NamedTuple):
    """A file of notes that an agent loads, such as CLAUDE.md."""

    path: str
    provider: str
    directory: str | None
    project: str | None
    size: int
    written_at: float
    #: Changes with every edit, even one that keeps the size and puts the time back.
    stamp: bytes


class MemoryScan:
    """One search for memory files, which remembers every path that decided what it found."""

    def __init__(self, db: Db, providers: Sequence[Provider]) -> None:
        self._basis = _directories_in(db), tuple(providers)
        #: The state of each file and folder that decided what was found.
        self._tracked: dict[str, object] = {}
        self._absent: set[str] = set()
        found: dict[object, MemoryFile] = {}  # By inode: one name is often a link to the other.
        for inode, file in self._search():
            found.setdefault(inode, file)
        self.files = {os.fsencode(file.path): file for file in found.values()}

    def holds(self, db: Db, providers: Sequence[Provider]) -> bool:
        """Whether another search would find the same."""
        return self._basis == (_directories_in(db), tuple(providers)) and all(
            starmap(_is_in_state, self._tracked.items())
        )

    def _search(self) -> Iterator[tuple[object, MemoryFile]]:
        directories, providers = self._basis
        projects = {each: project for cwd, project in directories for each in _up_to(project, cwd)}
        for directory in (*sorted(projects), None):
            project = projects.get(directory or "")
            for pattern, top, provider in _patterns(providers, directory):
                for path in self._matches(pattern) if self._track(top) else ():
                    try:
                        status = os.stat(path)
                    except OSError:
                        continue
                    if S_ISREG(status.st_mode):
                        size, at = status.st_size, status.st_mtime
                        stamp = b"%d:%d" % (status.st_ino, status.st_ctime_ns)
                        file = MemoryFile(path, provider, directory, project, size, at, stamp)
                        yield (status.st_dev, status.st_ino), file

    def _matches(self, pattern: str) -> list[str]:
        if glob.has_magic(folder := os.path.dirname(pattern)):
            self._matches(folder)  # Only to track the folders on the way.
        return [path for path in sorted(glob.glob(pattern)) if self._track(path)]

    def _track(self, path: str) -> bool:
        """Whether it exists. If not, the nearest folder above is tracked, to show when it comes."""
        if path not in self._tracked and path not in self._absent:
            folder = os.path.dirname(path)
            if folder not in self._absent and os.access(path, os.F_OK, follow_symlinks=False):
                self._tracked[path] = _state_of(path)
            else:
                self._absent.add(path)
                self._track(folder)
        return path in self._tracked


def _state_of(path: str) -> object:
    """None while the file is too new for its key to be trusted."""
    try:
        return settled_key(os.stat(path))
    except OSError:
        return "absent"


def _is_in_state(path: str, state: object) -> bool:
    """Every search asks this of every path. A key that was settled once still is."""
    try:
        return has_key(os.stat(path), state)
    except OSError:
        return state == "absent"


def _directories_in(db: Db) -> set[tuple[str, str]]:
    sql = f"SELECT DISTINCT cwd, project FROM {db.top}.sources WHERE is_memory = 0 AND cwd NOT NULL"
    return set(db.execute(sql))


def read_by(db: Db, providers: Sequence[Provider]) -> list[int]:
    """The memory files that those agents read, by number. Each is stored as only one agent's."""
    documents = db.documents("is_memory = 1 AND is_present") if providers else []
    inodes = {
        _inode_of(path)
        for directory in {None, *(each.cwd for each in documents)}
        for pattern, _, _ in _patterns(tuple(providers), directory)
        for path in glob.glob(pattern)
    } - {None}
    return [each.id for each in documents if _inode_of(each.place) in inodes]


def _inode_of(path: str | bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


@lru_cache(maxsize=4096)
def _patterns(providers: tuple[Provider, ...], directory: str | None) -> list[tuple[str, str, str]]:
    """Each glob, a path that must exist for it to match, and its agent."""
    in_use_first = sorted(providers, key=lambda each: not os.path.exists(each.root))
    owners = {
        p: each.name
        for each in in_use_first[::-1]
        for p in each.indexing.memory_patterns(directory)
    }
    return [(p, top_of(p) if glob.has_magic(p) else p, owners[p]) for p in sorted(owners)]


def _up_to(project: str, directory: str) -> Iterator[str]:
    yield from (project, directory)
    while (directory := os.path.dirname(directory)).startswith(f"{project}/"):
        yield directory
