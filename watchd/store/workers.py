"""The workers that `run` has started: for each a record, a log and an exit code. It blocks.

They are files, because a worker's recorder writes the last two with only the standard library.
"""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watchd.system import kernel, processes
from watchd.util.colours import without_codes
from watchd.util.digest import digest
from watchd.util.stat_key import StatKey, key_at
from watchd.util.times import Time

RECORD, LOG, EXIT = ".record", ".log", ".exit"
_STOPPED = ".stopped"
KEPT_SECONDS = 7 * 86400
_SAME_START_SECONDS = 1.0
_EXIT_SECONDS = 3.0  # The recorder first reads the last of the output.
_LAST_LINES, _LAST_CHARACTERS = 20, 2000
_CONTEXT_BYTES = 64 << 10  # A secret may be known only by the lines before it.


class Worker(Struct, frozen=True, kw_only=True):
    """One start of a command. Its command line may hold secrets, and is not kept."""

    #: The path of its files, without their endings.
    stem: bytes
    name: str | None
    pid: int
    started_at: Time
    namespace: int | None
    directory: bytes
    #: Both are None until its session has been found.
    provider: str | None = None
    session_id: str | None = None

    @property
    def log(self) -> str:
        return os.fsdecode(self.stem) + LOG

    @property
    def is_alive(self) -> bool:
        is_visible = self.namespace == kernel.pid_namespace()
        return is_visible and processes.is_alive(self.pid, self.started_at + _SAME_START_SECONDS)

    def exit_code(self) -> int | None:
        """Of a worker that has ended. None if its recorder was killed."""
        give_up = time.monotonic() + _EXIT_SECONDS
        while time.monotonic() < give_up:
            with suppress(OSError, ValueError):
                return int(Path(os.fsdecode(self.stem) + EXIT).read_bytes())
            time.sleep(0.01)
        return None

    def last_lines(self) -> str:
        """They are masked here, since half a secret could no longer be recognised."""
        from watchd.masking import mask  # The index's workers load this module, and mask nothing.

        with suppress(OSError), open(self.log, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _CONTEXT_BYTES))
            text = without_codes(mask(file.read().decode(errors="replace"))).strip()
            return "\n".join(text[-_LAST_CHARACTERS:].splitlines()[-_LAST_LINES:])
        return ""


class WorkerStore:
    """The folder of workers. With None for a folder, there are none."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self._guard = threading.Lock()
        self._folder_key: StatKey | None = None
        self._read: dict[str, tuple[StatKey | None, Worker]] = {}
        self._newest_first: list[Worker] = []

    def all(self) -> list[Worker]:
        """The newest comes first. Every event asks, so this is mostly one ``stat``."""
        if not (self.folder and (key := key_at(self.folder))):
            return []
        with self._guard:
            if key != self._folder_key:
                self._folder_key = key if key.is_settled else None
                self._read = dict(self._records_in(self.folder))
                found = (worker for _, worker in self._read.values())
                self._newest_first = sorted(found, key=lambda each: -each.started_at)
            return self._newest_first

    def _records_in(self, folder: str) -> Iterable[tuple[str, tuple[StatKey | None, Worker]]]:
        for path in map(str, Path(folder).glob(f"*{RECORD}")):
            key, known = key_at(path), self._read.get(path)
            if known and known[0] == key:
                yield path, known
                continue
            with suppress(OSError, ValueError, RecursionError):
                worker = msgspec.msgpack.decode(Path(path).read_bytes(), type=Worker)
                # The folder may have been moved or copied since.
                yield path, (key, replace(worker, stem=os.fsencode(path.removesuffix(RECORD))))

    def named(self, name: str) -> Worker | None:
        """A name that is used again passes to the newer worker."""
        return next((each for each in self.all() if each.name == name), None)

    def of_session(self, session_id: str) -> Worker | None:
        return next((each for each in self.all() if each.session_id == session_id), None)

    def of_process(self, pid: int, started_at: float) -> Worker | None:
        same = (each for each in self.all() if each.pid == pid)
        return next((x for x in same if abs(x.started_at - started_at) < _SAME_START_SECONDS), None)

    def name_of(self, session_id: str) -> str | None:
        worker = self.of_session(session_id)
        return worker.name if worker and worker.name and self.named(worker.name) == worker else None

    def put(self, worker: Worker) -> None:
        stem = os.fsdecode(worker.stem)
        draft = Path(f"{stem}.{os.urandom(4).hex()}.new")
        draft.write_bytes(msgspec.msgpack.encode(worker))
        draft.replace(stem + RECORD)

    def note_session(self, worker: Worker, provider: str, session_id: str) -> None:
        if worker.session_id != session_id:
            with suppress(OSError):  # A wait must work where nothing can be written.
                self.put(replace(worker, provider=provider, session_id=session_id))

    def note_stop(self, session_id: str) -> None:
        """For a session that a server keeps for a while after `stop` has ended its terminal."""
        if self.folder:
            with suppress(OSError):  # It must be stopped even if nothing can be written.
                Path(self.folder).mkdir(mode=0o700, exist_ok=True)
                Path(self.folder, _stop_file(session_id)).touch()

    def stopped_at(self, session_id: str) -> float:
        key = key_at(os.path.join(self.folder, _stop_file(session_id))) if self.folder else None
        return key.written_ns / 1e9 if key else 0.0

    def prune(self, now: float) -> None:
        for path in Path(self.folder).glob(f"*{_STOPPED}") if self.folder else ():
            if (key := key_at(str(path))) and now - key.written_ns / 1e9 > KEPT_SECONDS:
                path.unlink(missing_ok=True)
        for worker in self.all():
            stem = Path(os.fsdecode(worker.stem))
            keys = (key_at(f"{stem}{ending}") for ending in (RECORD, LOG, EXIT))
            written_at = max((key.written_ns / 1e9 for key in keys if key), default=0)
            if now - written_at > KEPT_SECONDS and not worker.is_alive:
                for path in stem.parent.glob(f"{stem.name}.*"):
                    path.unlink(missing_ok=True)


def _stop_file(session_id: str) -> str:
    return digest(session_id).hex() + _STOPPED
