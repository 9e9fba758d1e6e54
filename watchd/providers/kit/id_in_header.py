"""Listing transcripts whose names do not tell their sessions."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from watchd.providers.kit.file_provider import FileProvider
from watchd.tail.catalog import Catalog, Move, after_moves
from watchd.util.stat_key import stat_key


class HeaderCatalog(Catalog):
    """Files by the id that ``id_in`` reads from each, once. ``candidates`` is keyed by path."""

    def __init__(self, candidates: Catalog, id_in: Callable[[str], str | None]) -> None:
        super().__init__({}, id_in)
        self.folders = candidates.folders
        self.ids: Mapping[str, str] = {}
        self._candidates = candidates
        self._listed: object = None
        #: The version at which each of the other files last had no id.
        self.undecided: dict[str, object] = {}
        self._guard = threading.Lock()

    def refresh(self, as_of: float) -> None:
        self._candidates.refresh(as_of)
        with self._guard:
            listed, errors = self._candidates.files, list(self._candidates.unreadable)
            if listed is not self._listed or self.undecided:
                self._identify(listed, errors)
            self._listed, self.unreadable = listed, tuple(errors)
            # An empty file tells whose it is only once written to, which changes no folder.
            folders = self._candidates.folders
            self.folders = folders.union(self.undecided) if self.undecided else folders

    def _identify(self, listed: Mapping[str, object], errors: list[OSError]) -> None:
        found: dict[str, str] = {}
        undecided: dict[str, object] = {}
        for path in listed.keys() - self.ids.keys():
            try:
                with suppress(FileNotFoundError, IsADirectoryError):
                    if session_id := self._read(path, undecided):
                        found[path] = session_id
            except OSError as error:
                undecided[path] = None
                errors.append(error)
        self.undecided = undecided
        gone = self.ids.keys() - listed.keys()
        if found or gone:
            ids = {**self.ids, **found}
            moves = [Move(ids.pop(path), path, has_come=False) for path in gone]
            moves += [Move(found[path], path, has_come=True) for path in sorted(found)]
            self.ids, self.files = ids, after_moves(self.files, moves)

    def _read(self, path: str, undecided: dict[str, object]) -> str | None:
        version = stat_key(os.stat(path))
        if self.undecided.get(path) != version and (session_id := self._key_of(path)):
            return session_id
        undecided[path] = version
        return None


class HeaderProvider(FileProvider):
    """For an agent whose transcripts say inside, and not in their names, whose they are."""

    @classmethod
    @abstractmethod
    def id_in(cls, path: str) -> str | None:
        """None if the file is no transcript, or not yet. May raise OSError."""

    def may_hold(self, path: str) -> bool:
        """Whether a transcript could have that path."""
        return path.endswith(".jsonl")

    def _new_catalog(self) -> Catalog:
        candidates = self._catalog_by(lambda path: path if self.may_hold(path) else None)
        return HeaderCatalog(candidates, self.id_in)

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        if isinstance(self._catalog, HeaderCatalog) and path in self._catalog.ids:
            return {self._catalog.ids[path]}
        return None if self.may_hold(path) else ()

    def sessions_found_in(self, path: str, as_of: float) -> Collection[str] | None:
        self.refresh(as_of)
        is_nobodys = isinstance(self._catalog, HeaderCatalog) and path in self._catalog.undecided
        return () if is_nobodys else self.sessions_affected_by(path)
