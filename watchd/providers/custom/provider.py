"""Files that globs match, each read as if it were a standalone file of the format named."""

import os
import threading
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse

from watchd import next_steps
from watchd.errors import InvalidArgument, quoted
from watchd.model import Condition, Details
from watchd.providers.base import Provider
from watchd.providers.kit.file_provider import statuses_of
from watchd.providers.kit.readers import foreign_db
from watchd.providers.parts.files import SessionFiles, standalone_among
from watchd.providers.parts.indexing import Indexing
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime
from watchd.settings.custom_agents import CustomAgent
from watchd.tail.catalog import Catalog
from watchd.tail.globs import depth_of, globs_in, matches, top_of
from watchd.util.stat_key import stat_key

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
# Every reader of a database touches these, so watching them would never let it rest.
_SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")


class _CustomFiles(SessionFiles[Provider]):
    provider: "CustomProvider"

    def copy_under(self, folder: str, paths: Iterable[str], session_id: str) -> Provider:
        return standalone_among(self.provider.kind, paths, session_id)

    def check_movable(self) -> None:
        raise InvalidArgument(
            f"ccwatch does not know where {self.provider.title} wants a session of another "
            f"directory. {next_steps.RESTORE()}"
        )


class CustomProvider(Provider):
    """An agent from the user's config.toml. It passes each call to the provider of one file."""

    files_kind = _CustomFiles

    def __init__(self, name: str, agent: CustomAgent, kind: type[Provider]) -> None:
        self.name = self.title = name
        super().__init__(top_of(agent.sessions[0]))
        self.agent, self.kind = agent, kind
        self.has_exact_times = kind.has_exact_times
        tops: dict[str, int] = {}
        for pattern in agent.sessions:
            tops[top_of(pattern)] = max(tops.get(top_of(pattern), 0), depth_of(pattern))
        self.transcript_folders = tuple(tops)
        self._catalog = Catalog(tops, self._key_of)
        self._guard = threading.Lock()
        self.standalones: dict[str, Provider] = {}
        #: The version at which each of the other files was last found to be no transcript.
        self._unknown: dict[str, object] = {}
        self._errors: list[OSError] = []
        self.owners: dict[str, Provider] = {}
        self._files: dict[str, tuple[str, ...]] = {}
        self.indexing = _CustomIndexing(self)
        self.waiting = _CustomWaiting(self)

    @property
    def place(self) -> str:
        return ""

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        if (owner := self.owners.get(session_id or "")) and os.path.exists(owner.root):
            owner.refresh(as_of, session_id)
            return
        self._catalog.refresh(as_of)
        with self._guard:
            errors: list[OSError] = []
            found = {x: self._standalone_at(x, errors) for x in sorted(self._catalog.files)}
            self.standalones = {path: each for path, each in found.items() if each}
            for standalone in self.standalones.values():
                standalone.refresh_all(as_of)
                errors += standalone.unreadable
            self._list_sessions()
            self._errors = errors

    def refresh_listing(self, as_of: float) -> None:
        """Files that have only come, each with sessions of its own, leave the others alone."""
        self._catalog.refresh(as_of)
        with self._guard:
            listed, errors = self._catalog.files.keys(), list[OSError]()
            if not self._errors and self.standalones.keys() <= listed:
                new = sorted(listed - self.standalones.keys())
                found = {x: each for x in new if (each := self._standalone_at(x, errors))}
                if self._take_in(found, as_of) and not errors:
                    return
        self.refresh(as_of)

    def _take_in(self, found: Mapping[str, Provider], as_of: float) -> bool:
        for standalone in found.values():
            standalone.refresh_all(as_of)
        owners = {key: each for each in found.values() for key in each.files}
        is_plain = len(owners) == len(found) and self.owners.keys().isdisjoint(owners)
        if not is_plain or any(each.unreadable for each in found.values()):
            return False
        if found:
            self.standalones, self.owners = {**self.standalones, **found}, self.owners | owners
            self._files = self._files | {key: owner.files[key] for key, owner in owners.items()}
        return True

    def _list_sessions(self) -> None:
        self.owners = {key: each for each in self.standalones.values() for key in each.files}
        self._files = {key: owner.files.get(key, ()) for key, owner in self.owners.items()}

    def embedded_subagents(self, session_id: str) -> Collection[str]:
        owner = self.owners.get(session_id)
        if embedded := owner.embedded_subagents(session_id) if owner else ():
            with self._guard:
                self._list_sessions()
        return embedded

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        return self._files

    @property
    def folders(self) -> frozenset[str]:
        # An empty file, or a database, gets a session with no change to any folder.
        growing = [*self._unknown, *filter(_has_db_suffix, self.standalones)]
        return self._catalog.folders.union(*map(_files_of, growing))

    @property
    def all_folders(self) -> frozenset[str]:
        return self._catalog.folders

    @property
    def unreadable(self) -> Sequence[OSError]:
        return [*self._catalog.unreadable, *self._errors]

    def session_at(self, path: str) -> str | None:
        if not self._is_wanted(path):
            return None
        self.refresh(time.monotonic())
        standalone = self.standalones.get(path)
        session_id = next(iter(standalone.files), None) if standalone else None
        files = self._files.get(session_id or "", (path,))
        # Only there is an id made up, so that two files can have it and be unrelated.
        if self.agent.format == "generic" and path not in files:
            raise InvalidArgument(
                f"{quoted(path, 300)} and {quoted(files[0], 300)} would both be session "
                f"{session_id}. Rename one, or give each an agent of its own in config.toml."
            )
        return session_id

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        standalone = self.standalones.get(path)
        if standalone and len(standalone.files) == 1 and not _has_db_suffix(path):
            return set(standalone.files)
        return None if self._is_wanted(path.removesuffix("-wal")) else ()

    def sessions_found_in(self, path: str, as_of: float) -> Collection[str] | None:
        self.refresh_listing(as_of)
        is_nobodys = path in self._unknown or os.path.isdir(path)
        return () if is_nobodys else self.sessions_affected_by(path)

    def extent(self, session_id: str) -> SizeAndTime:
        owner = self.owners.get(session_id)
        return owner.extent(session_id) if owner else SizeAndTime(0, 0.0)

    def sidecar_details(self, session_id: str) -> Details:
        owner = self.owners.get(session_id)
        return owner.sidecar_details(session_id) if owner else Details()

    def reader(self, session_id: str) -> Reader:
        # One that is gone is read where no file can be, which gives the gap.
        owner = self.owners.get(session_id) or self.kind(f"{os.devnull}/gone.jsonl", session_id)
        return owner.reader(session_id)

    def _key_of(self, path: str) -> str | None:
        wanted = self._is_wanted(path) and not path.endswith(_SQLITE_SIDE_FILES)
        return path if wanted and os.path.isfile(path) else None  # Opening a pipe would block.

    def _is_wanted(self, path: str) -> bool:
        return any(matches(pattern, path) for pattern in self.agent.sessions)

    def _standalone_at(self, path: str, errors: list[OSError]) -> Provider | None:
        if path in self.standalones:
            return self.standalones[path]
        try:
            with suppress(FileNotFoundError):
                statuses = os.stat(path), *statuses_of(_files_of(path)[1:])
                version = list(map(stat_key, statuses))
                if self._unknown.pop(path, None) != version:
                    session_id = self.kind.standalone_id_of(path)
                    if session_id is not None:
                        return self.kind(path, session_id)
                self._unknown[path] = version
        except OSError as error:
            errors.append(error)
        return None


class _CustomIndexing(Indexing[CustomProvider]):
    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        """One that is not absolute is looked for in each session's directory."""
        if directory is None:
            return filter(os.path.isabs, self.provider.agent.memory)
        return globs_in(directory, *filterfalse(os.path.isabs, self.provider.agent.memory))

    def checksum(self, session_id: str, stretch: range, start: int) -> int:
        owner = self.provider.owners.get(session_id)
        return owner.indexing.checksum(session_id, stretch, start) if owner else start


class _CustomWaiting(Waiting[CustomProvider]):
    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        owner = self.provider.owners.get(session_id)
        of_format = owner.waiting.unsupported(session_id) if owner else {}
        return {**super().unsupported(session_id), **of_format}

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        owner = self.provider.owners.get(session_id)
        if owner is None:
            return
        yield from owner.waiting.caveats(session_id, conditions)
        read = owner.files.get(session_id, ())
        is_generic = self.provider.agent.format == "generic"
        for path, other in self.provider.standalones.items():
            if is_generic and session_id in other.files and path not in read:
                yield f"only {quoted(owner.root, 300)} is read, and {quoted(path, 300)} has its id"


def _has_db_suffix(path: str) -> bool:
    return path.endswith(_DATABASE_SUFFIXES)


def _files_of(path: str) -> tuple[str, ...]:
    return foreign_db.files_of(path) if _has_db_suffix(path) else (path,)
