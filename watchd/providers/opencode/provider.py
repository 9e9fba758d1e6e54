"""OpenCode's data folder, or one database that lies elsewhere."""

import errno
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile

from watchd.agents import Agent
from watchd.model import Caller, Condition, Details, GapReason
from watchd.providers.base import Provider
from watchd.providers.kit.readers import foreign_db
from watchd.providers.kit.readers.snapshots import SnapshotReader
from watchd.providers.opencode.decoder import OpenCodeDecoder
from watchd.providers.opencode.live.delivery import OpenCodeDelivery
from watchd.providers.opencode.live.liveness import OpenCodeLiveness
from watchd.providers.opencode.live.permissions import OpenCodePermissions
from watchd.providers.opencode.source import RowSource
from watchd.providers.opencode.tables import SessionRow, Tables
from watchd.providers.opencode.tracker import SessionTracker
from watchd.providers.parts.indexing import Indexing
from watchd.providers.parts.resuming import Resuming, Unresumable
from watchd.providers.parts.waiting import Waiting
from watchd.providers.reading import Reader, SizeAndTime
from watchd.system import kernel
from watchd.tail.catalog import Catalog
from watchd.tail.globs import globs_in
from watchd.tail.marks import Gap

_FOLDER = "opencode"
_DATABASE = re.compile(r"opencode(-[\w.-]+)?\.db")
_ID_START = "ses"
_NO_TERMINAL = (
    "OpenCode 2 keeps it in a server, and no terminal that has ccwatch's plugin "
    "(`ccwatch install opencode`) has shown it. Use `done`"
)


class OpenCode(Provider):
    """The provider for OpenCode. Its sessions are rows in SQLite, so they share their files."""

    name = "opencode"
    title = "OpenCode"
    liveness: OpenCodeLiveness

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        is_folder = os.path.isdir(root) or os.path.basename(root) == _FOLDER
        self._is_one_file = self.is_standalone or not is_folder
        folder = os.path.dirname(root) if self._is_one_file else root
        if self._is_one_file:
            self.transcript_folders = (folder,)
        self._catalog = Catalog({folder: 0}, lambda path: path if self._is_ours(path) else None)
        self._guard = threading.Lock()
        # These two are replaced, never changed, so any thread may read them.
        self.trackers: Mapping[str, SessionTracker] = {}
        self._files: Mapping[str, tuple[str, ...]] = {}
        self._refreshed_at: dict[str, float] = {}
        #: The number of each session's last change, in that order.
        self._changes: dict[str, int] = {}
        self._change_count = 0
        self.liveness = liveness = OpenCodeLiveness(self)
        self.delivery = OpenCodeDelivery(liveness)
        self.permissions = OpenCodePermissions(liveness)
        self.indexing = _OpenCodeIndexing(self)
        self.waiting = _OpenCodeWaiting(self)
        self.resuming = _OpenCodeResuming(self)

    @classmethod
    def roots_in_env(cls, caller: Caller, agent: Agent) -> Iterable[str]:
        folder = os.path.join(caller.home, agent.default_root)
        if data_home := caller.env.get("XDG_DATA_HOME"):
            folder = caller.absolute(os.path.join(data_home, _FOLDER))
        if (named := caller.env.get("OPENCODE_DB", "")) not in ("", ":memory:"):
            path = os.path.normpath(os.path.join(folder, named))
            if not _DATABASE.fullmatch(os.path.relpath(path, folder)):
                yield path
        if data_home:
            yield folder

    @classmethod
    def standalone_id_of(cls, path: str) -> str | None:
        """Any one of its sessions stands for the file. One with none yet may get some."""
        try:
            return foreign_db.read(path, lambda db: Tables(db).any_session())
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return None

    def sessions_affected_by(self, path: str) -> Collection[str] | None:
        return None if self._is_ours(path.removesuffix("-wal")) else ()

    def changes_since(self, token: object) -> tuple[object, Collection[str] | None]:
        self.refresh(time.monotonic())
        broken = [error.filename for error in self.unreadable]
        with self._guard:
            now = self._change_count, broken
            # A database that breaks or is mended has to be reported, so every session is looked at.
            if not isinstance(token, tuple) or token[1] != broken:
                return now, None
            newest_first = reversed(self._changes)
            return now, list(takewhile(lambda key: self._changes[key] > token[0], newest_first))

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        if session_id is None:
            for tracker in self._refresh_trackers(as_of):
                tracker.refresh(as_of)
        elif self._refreshed_at.get(session_id, float("-inf")) < as_of:
            started = time.monotonic()
            for tracker in self._refresh_trackers(as_of):
                tracker.refresh_some(lambda _: [session_id])
            if session_id in self._files:
                self._refreshed_at[session_id] = started

    def ids_starting(self, prefix: str, as_of: float) -> list[str]:
        if not prefix.startswith(_ID_START):  # Spares other agents' ids the listing.
            return []
        self.refresh(as_of)
        return [each for each in self._files if each.startswith(prefix)]

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        return self._files

    @property
    def folders(self) -> frozenset[str]:
        return self.all_folders.union(*map(foreign_db.files_of, self.trackers))

    @property
    def all_folders(self) -> frozenset[str]:
        return self._catalog.folders.union(map(os.path.dirname, self.trackers))

    def folders_for(self, session_id: str) -> frozenset[str]:
        """A session that has been found is followed by its reader."""
        return self.all_folders if session_id in self._files else self.folders

    @property
    def unreadable(self) -> Sequence[OSError]:
        errors = (tracker.error for tracker in self.trackers.values())
        return [*self._catalog.unreadable, *filter(None, errors)]

    def reader(self, session_id: str) -> Reader:
        source = RowSource(session_id, partial(self.database_of, session_id))
        return SnapshotReader(OpenCodeDecoder, source, lambda: source.details)

    def extent(self, session_id: str) -> SizeAndTime:
        for path in self._files.get(session_id, ()):
            if extent := self.trackers[path].extents.get(session_id):
                return extent
        return SizeAndTime(0, 0.0, seekable=False)

    def sidecar_details(self, session_id: str) -> Details:
        head = self.head_of(session_id)
        return head.details if head else Details()

    def details(self, session_id: str) -> Details:
        return self.sidecar_details(session_id)

    def _is_ours(self, path: str) -> bool:
        if path in self.trackers or self._is_one_file:
            return path in self.trackers or path == self.root
        return bool(_DATABASE.fullmatch(os.path.relpath(path, self.root)))

    def head_of(self, session_id: str) -> SessionRow | None:
        with suppress(Gap, OSError):
            path = self.database_of(session_id)
            return foreign_db.read(path, lambda db: Tables(db).head(session_id))
        return None

    def database_of(self, session_id: str) -> str:
        paths = self._files.get(session_id, ())
        if not (paths and os.path.exists(paths[0])):
            self._refreshed_at.pop(session_id, None)
            self.refresh(time.monotonic(), session_id)
            paths = self._files.get(session_id, ())
        if not paths:  # If a database is unreadable it may be there, so that is no gap.
            raise next(iter(self.unreadable), Gap(GapReason.DELETED))
        return paths[0]

    def _refresh_trackers(self, as_of: float) -> Iterable[SessionTracker]:
        """One whose file has gone stays, and finds that it has no sessions."""
        self._catalog.refresh(as_of)
        # SQLite puts its log beside the file that a link leads to.
        if new := set(map(kernel.real_path, self._catalog.files)) - self.trackers.keys():
            with self._guard:
                added = {path: SessionTracker(path, self._note) for path in new}
                self.trackers = {**added, **self.trackers}
        return self.trackers.values()

    def _note(self, path: str, changed: Mapping[str, SizeAndTime | None]) -> None:
        with self._guard:
            for key in changed:
                self._change_count += 1
                self._changes.pop(key, None)
                self._changes[key] = self._change_count
            holders = self._files.get
            if moved := [k for k, new in changed.items() if bool(new) != (path in holders(k, ()))]:
                files = dict(self._files)
                for key in moved:
                    if paths := {path}.symmetric_difference(files.pop(key, ())):
                        files[key] = tuple(sorted(paths, reverse=True))  # The stable channel first.
                self._files = files


class _OpenCodeIndexing(Indexing[OpenCode]):
    deletes_rewound_turns = True

    def text_readers(self, session_id: str) -> Iterator[Reader]:
        source = RowSource(
            session_id, partial(self.provider.database_of, session_id), with_asides=True
        )
        yield SnapshotReader(OpenCodeDecoder, source, lambda: source.details)

    @property
    def database_files(self) -> Sequence[str]:
        return [each for path in self.provider.trackers for each in foreign_db.files_of(path)]

    def checksums(self) -> Mapping[str, int]:
        sums: Counter[str] = Counter()
        for path in filter(os.path.exists, self.provider.trackers):
            sums.update(foreign_db.read(path, lambda db: Tables(db).checksums()))
        return sums

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        if directory:
            return globs_in(directory, "AGENTS.md")
        home, found, _ = self.provider.root.rpartition("/.local/share/")
        return globs_in(home, ".config/opencode/AGENTS.md") if found else ()


class _OpenCodeWaiting(Waiting[OpenCode]):
    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        trackers = (
            self.provider.trackers[path] for path in self.provider.files.get(session_id, ())
        )
        found = (each.refresh_some(lambda tables: tables.children(session_id)) for each in trackers)
        return max((extent.written_at for some in found for extent in some), default=0.0)

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        reasons, liveness = dict(super().unsupported(session_id)), self.provider.liveness
        if liveness.workload(session_id) and not liveness.holder_of(session_id, time.monotonic()):
            reasons[Condition.EXIT] = _NO_TERMINAL
        return reasons

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        for each in (Condition.IDLE, Condition.DONE):
            if each in conditions and self.provider.liveness.unseen_because(session_id):
                yield f"OpenCode's background jobs are not seen, so `{each}` fires at a turn's end"


class _OpenCodeResuming(Resuming[OpenCode]):
    prompt_flag = "--prompt"

    def command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        if fork and (head := self.provider.head_of(session_id)) and head.is_v2:
            raise Unresumable(
                "OpenCode 2 forks only a run that is given its prompt. "
                f"Use `opencode run --session {session_id} --fork PROMPT`."
            )
        return "opencode", "--session", session_id, *(["--fork"] if fork else [])
