"""The files in which running Claude Code processes say what they are doing."""

import os
import re
import threading
import time
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from watchd.errors import is_shortage
from watchd.system import kernel, processes
from watchd.system.sandbox import in_sandbox
from watchd.tail.records import object_in
from watchd.util.stat_key import StatKey, key_at

_ENTRY_NAME = re.compile(r"([0-9]{1,9})\.json")
_START_SLACK_SECONDS = 2.0


class Life(Enum):
    """Whether an entry's process runs. HIDDEN means that it cannot be seen from here."""

    ALIVE = auto()
    HIDDEN = auto()
    DEAD = auto()


class RegistryEntry(msgspec.Struct, rename="camel", frozen=True, dict=True):
    """The contents of ``sessions/PID.json``, and its path. Its times are in milliseconds."""

    path: str
    pid: int
    session_id: str
    cwd: Any = None
    name: Any = None
    name_source: Any = None
    status: Any = None
    waiting_for: Any = None
    proc_start: Any = None
    pid_domain: Any = None
    messaging_socket_path: Any = None
    entrypoint: Any = None
    #: For a background session, and for the terminal that handed it over.
    job_id: Any = None
    parked_job_id: Any = None
    #: It was started ahead of need, and is nobody's session yet.
    spare: Any = False
    started_at: float = 0
    status_updated_at: float = 0

    @property
    def given_name(self) -> str | None:
        """A name that Claude Code made up is none."""
        is_given = isinstance(self.name, str) and self.name_source not in ("auto", "derived")
        return self.name if is_given else None

    @property
    def title(self) -> str | None:
        """The name that Claude Code made up from the first prompt."""
        return self.name if isinstance(self.name, str) and self.name_source == "auto" else None

    @property
    def is_open(self) -> bool:
        """Whether somebody's conversation goes on in this process."""
        return not (self.parked_job_id or self.spare)

    @cached_property
    def life(self) -> Life:
        """As it was when first asked. Most callers want only one session's."""
        return _life_of(self)

    @property
    def is_alive(self) -> bool:
        return self.life is Life.ALIVE


class RegistryListing(NamedTuple):
    """The whole registry at one moment."""

    entries: tuple[RegistryEntry, ...] = ()
    #: The registry cannot be listed, so a missing entry means nothing.
    absent: bool = False
    #: Live processes whose entries cannot be read. Any session may be theirs.
    unreadable: tuple[str, ...] = ()


class Registry:
    """Reads the folder of entries. Callers that ask at about the same time share one listing."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._guard = threading.Lock()
        self._listing = RegistryListing()
        self._listed_at = float("-inf")
        #: The entries that need not be read again while their files stay as they are.
        self._settled: dict[tuple[str, StatKey | None], RegistryEntry] = {}

    def listing(self, as_of: float) -> RegistryListing:
        with self._guard:
            if self._listed_at < as_of:
                self._listed_at, self._listing = time.monotonic(), self._list()
            return self._listing

    def held_by(self, pid: int) -> RegistryEntry | None:
        entry = _read_entry(os.path.join(self.folder, f"{pid}.json"))
        return entry if entry and entry.is_alive else None

    def _list(self) -> RegistryListing:
        try:
            names = os.listdir(self.folder)
        except OSError as error:
            if is_shortage(error):
                raise
            return RegistryListing(absent=True)
        entries, unreadable = [], []
        known, self._settled = self._settled, {}
        for named in filter(None, map(_ENTRY_NAME.fullmatch, names)):
            path = f"{self.folder}/{named[0]}"
            key = key_at(path)
            is_settled = key is not None and key.is_settled
            earlier = known.get((path, key))
            # A copy does not remember the earlier one's ``life``.
            if entry := msgspec.structs.replace(earlier) if earlier else _read_entry(path):
                entries.append(entry)
                if is_settled:
                    self._settled[path, key] = entry
            elif os.path.exists(path) and (processes.is_alive(int(named[1])) or in_sandbox()):
                unreadable.append(path)
        return RegistryListing(tuple(entries), unreadable=tuple(unreadable))


def _read_entry(path: str) -> RegistryEntry | None:
    with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
        return msgspec.convert((object_in(file.read()) or {}) | {"path": path}, RegistryEntry)
    return None


def _life_of(entry: RegistryEntry) -> Life:
    system = entry.pid_domain if isinstance(entry.pid_domain, str) else ""
    if system and system.startswith("linux") != (kernel.PLATFORM == "linux"):
        return Life.HIDDEN  # A Mac's home is mounted in a container, or a container writes to one.
    status, ticks = processes.status(entry.pid), kernel.start_ticks(entry.pid)
    # Linux's procStart counts ticks, and a Mac's is what `ps -o lstart=` prints in UTC.
    start = status and (time.asctime(time.gmtime(status.started_at)) if ticks is None else ticks)
    if status and str(start).split() == str(entry.proc_start).split():
        return Life.DEAD if status.zombie else Life.ALIVE
    if _is_elsewhere(entry):
        return Life.HIDDEN
    if ticks is not None and str(entry.proc_start).isdigit():
        return Life.DEAD  # Its id has gone to another process.
    started_by = entry.started_at / 1000 + _START_SLACK_SECONDS if entry.started_at else None
    if (is_alive := processes.life(entry.pid, started_by)) is None:
        return Life.HIDDEN
    return Life.ALIVE if is_alive else Life.DEAD


def _is_elsewhere(entry: RegistryEntry) -> bool:
    """Whether its pid belongs to another namespace or machine, where it means nothing here."""
    domain = re.fullmatch(r"linux:(\w*):pid:\[(\d+)\]", str(entry.pid_domain))
    if domain is None:
        return in_sandbox()
    if int(domain[2]) != kernel.pid_namespace():
        return True
    with suppress(OSError), open("/etc/machine-id") as file:
        ours, theirs = file.read().strip(), domain[1]
        return bool(ours and theirs.strip("0") and ours != theirs)
    return False
