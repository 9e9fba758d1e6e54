"""Finding a session's copies, and telling when it began from times that are rounded down."""

import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar
from weakref import WeakValueDictionary
from zlib import crc32

from watchd.providers.base import Provider
from watchd.providers.kit.file_provider import FileIndexing, FileProvider, newest_write, statuses_of
from watchd.providers.kit.mirrored.copies import DATABASE_SUFFIX, Copy, with_logs
from watchd.providers.kit.mirrored.reader import MirroredReader
from watchd.providers.parts.liveness import Liveness
from watchd.providers.presence import Presence
from watchd.providers.reading import Reader, SizeAndTime, TurnPosition
from watchd.providers.turns import Turns

_KEPT_COPIES = 8
# A commit shows only after its last write to the log, and then no file changes.
_COMMIT_SECONDS, _COMMIT_POLL_SECONDS = 2.0, 0.01


class _CommitPolling(Liveness):
    """Sees no process. It asks for another look while a commit may be about to show."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider.root)
        self._provider = provider

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        paths = self._provider.files.get(session_id, ())
        if len(paths) == 1 and paths[0].endswith(DATABASE_SUFFIX):
            quiet_for = abs(time.time() - self._provider.written_at(session_id))
            if quiet_for < _COMMIT_SECONDS:
                return Presence(recheck_after=max(quiet_for, _COMMIT_POLL_SECONDS))
        return Presence()


class MirroredProvider(FileProvider):
    """For an agent that writes each session in several formats, any of which may be missing."""

    has_exact_times = False
    reader_kind: ClassVar[type[MirroredReader[Any]]] = MirroredReader
    #: By how much a prompt can be later than its record says.
    rounding_seconds: ClassVar[float]

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.liveness = _CommitPolling(self)
        self.guard = threading.Lock()
        self.copies: WeakValueDictionary[str, Copy[Any]] = WeakValueDictionary()
        #: Keeps a copy parsed from one reader to the next.
        self._recent: deque[Copy[Any]] = deque(maxlen=_KEPT_COPIES)
        self.indexing = MirroredIndexing(self)

    @abstractmethod
    def _open(self, path: str) -> Copy[Any]: ...

    @abstractmethod
    def _rank(self, path: str) -> tuple[int, int]:
        """Sorts a session's copies, the best first."""

    @abstractmethod
    def _side_version(self, session_id: str) -> object:
        """Its ``repr`` changes when what ``sidecar_details`` says does."""

    @abstractmethod
    def _own_folders(self, session_id: str) -> Iterable[str]:
        """Those that are made when it begins. Linux does not say when a file was made."""

    def reader(self, session_id: str) -> Reader:
        copies = partial(self._copies_of, session_id)
        sidecar = partial(self.sidecar_details, session_id)
        correct_times = partial(self._correct_times, session_id)
        return self.reader_kind(self.decoder, copies, sidecar, correct_times)

    def written_at(self, session_id: str) -> float:
        return newest_write(with_logs(self.files.get(session_id, ())))

    def extent(self, session_id: str) -> SizeAndTime:
        if not (statuses := statuses_of(with_logs(self.files.get(session_id, ())))):
            return SizeAndTime(0, 0.0, seekable=False)
        # A new title is no sign of life, so it shows in the size and not in the time.
        side = crc32(repr(self._side_version(session_id)).encode()) % 4096
        size = sum(status.st_size for status in statuses) + side
        written_at = max(status.st_mtime for status in statuses)
        # Opening a database can touch its log, so that is left out.
        own = statuses_of(self.files.get(session_id, ()))
        changed_at = max((status.st_ctime for status in own), default=None)
        return SizeAndTime(
            size, written_at, seekable=False, changed_at=changed_at, is_rewritten=True
        )

    def folders_for(self, session_id: str) -> frozenset[str]:
        """Each session has folders of its own, which are of no use for watching another."""
        files = self.files
        if not (paths := files.get(session_id)):
            return self.folders
        others = files.keys() - {name for path in paths for name in path.split("/")} - {session_id}
        return frozenset(each for each in self.folders if others.isdisjoint(each.split("/")))

    def database_of(self, session_id: str) -> str | None:
        paths = self.files.get(session_id, ())
        return next((path for path in paths if path.endswith(DATABASE_SUFFIX)), None)

    def _copies_of(self, session_id: str) -> list[Copy[Any]]:
        return list(map(self._copy_at, sorted(self._existing_paths(session_id), key=self._rank)))

    def _copy_at(self, path: str) -> Copy[Any]:
        with self.guard:
            if (copy := self.copies.get(path)) is None:
                copy = self.copies[path] = self._open(path)
                self._recent.append(copy)
            return copy

    def _correct_times(
        self, session_id: str, turn_starts: list[TurnPosition]
    ) -> list[TurnPosition]:
        """Times are rounded down, so a turn begun just after a watch could seem older than it."""
        if not turn_starts:
            return turn_starts
        timed, written_at = list(turn_starts), self.written_at(session_id)
        if last := timed[-1].at:
            timed[-1] = timed[-1]._replace(at=self._latest(last, written_at))
        alone = written_at if len(timed) == 1 else None
        folders = statuses_of(self._own_folders(session_id))
        if existed_by := min((status.st_mtime for status in folders), default=alone):
            bound, first = min(existed_by, written_at), turn_starts[0].at
            timed[0] = timed[0]._replace(at=self._latest(first, bound) if first else bound)
        return timed

    def _latest(self, recorded: float, bound: float) -> float:
        return max(recorded, min(recorded + self.rounding_seconds, bound))


class MirroredIndexing(FileIndexing):
    """What the index needs to know of sessions in several formats."""

    provider: MirroredProvider

    def forget(self, session_id: str) -> None:
        with self.provider.guard:
            for path in self.provider.files.get(session_id, ()):
                self.provider.copies.pop(path, None)
