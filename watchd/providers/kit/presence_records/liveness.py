"""Who holds a session and what it is doing, by the presence records."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.kit.presence_records.record import (
    RECORD_NAME,
    PresenceRecord,
    folder_of,
    read,
)
from watchd.providers.parts.liveness import Liveness
from watchd.providers.presence import Activity, Claim, Holding, Presence
from watchd.providers.turns import Turns
from watchd.system import kernel, processes
from watchd.system.sandbox import in_sandbox
from watchd.tail.catalog import Catalog

_SLACK_SECONDS = 2.0  # A record and the transcript are written this far apart, at most.
_KEPT_SECONDS = 7 * 24 * 3600.0
_CLEANING_SECONDS = 3600.0
_ACTIVITIES = {
    "open": Activity.HELD,
    "idle": Activity.IDLE,
    "busy": Activity.BUSY,
    "blocked": Activity.BLOCKED,
}


class Holder(NamedTuple):
    """A record, with what has become of its process."""

    record: PresenceRecord
    #: The process's id here. None if it has ended, has left the session, or cannot be seen.
    pid: int | None = None
    is_hidden: bool = False


class RecordLiveness(Liveness):
    """A session with no record is unknown: its agent may run without our extension."""

    sees_exits = sees_prompts = True

    def __init__(self, provider: Provider) -> None:
        super().__init__(folder_of(provider.name))
        self.provider = provider
        self._records = Catalog({self.folder: 0}, _session_of)
        #: Looking into other namespaces reads every process, and the dead stay dead.
        self._outer_pids: dict[tuple[int, float], int | None] = {}
        #: The records of ended processes, by path, with the time at which each file was written.
        self._ended: dict[str, tuple[int, Holder]] = {}
        #: By session, the latest turn's start and the holder that was seen alive after it.
        self._seen_holding: dict[str, tuple[float, int]] = {}
        self._cleaned_at = float("-inf")

    def is_installed(self) -> bool:
        """Whether a process that starts now will write records. A subclass knows where to look."""
        return False

    def owns(self, record: PresenceRecord) -> bool:
        """Whether it is about this provider's root. All roots of an agent share one folder."""
        if record.path is None:
            return not (self.provider.is_standalone or self.provider.is_saved_copy)
        root, path = self.provider.root, kernel.real_path(record.path)
        tops = [root, *(os.path.join(root, each) for each in self.provider.transcript_folders)]
        return any(f"{path}/".startswith(f"{kernel.real_path(top)}/") for top in tops)

    def holder_of(self, session_id: str, as_of: float) -> Holder | None:
        """Of several processes, a live one that works goes first, and then the latest to write."""
        return max(self._holders_of(session_id, as_of), key=_precedence, default=None)

    def unseen_because(self, session_id: str) -> str | None:
        if self.is_installed() or self.holder_of(session_id, time.monotonic()):
            return None
        title, name = self.provider.title, self.provider.name
        return f"{title} shows its process and its prompts only after `ccwatch install {name}`"

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        cues = frozenset({self.folder})
        if (holder := self.holder_of(session_id, as_of)) is None:
            return Presence(cues=cues)
        record = holder.record
        # Then the turn is that of a process which writes no record, or has ceased to.
        is_outdated = (start := _latest_start(turns)) > record.at + _SLACK_SECONDS
        if holder.pid:
            if is_outdated:
                self._seen_holding[session_id] = start, record.pid
            is_wrong = is_outdated and record.state == "idle"
            return Presence(
                Activity.HELD if is_wrong else _ACTIVITIES[record.state],
                since=record.since,
                pid=holder.pid,
                held_since=min(
                    (x.record.held_since for x in self._holders_of(session_id, as_of) if x.pid),
                    default=record.held_since,
                ),
                one_shot=record.headless,
                reason=record.reason,
                asks=record.asks,
                occasion=record.since if record.state == "blocked" else None,
                cues=cues | {holder.pid},
            )
        if holder.is_hidden:
            works = record.state in ("busy", "blocked")
            return Presence(claims_work=works, hidden_because=processes.HIDDEN, cues=cues)
        # A kill can come before the hook that would have renewed the record.
        if is_outdated and self._seen_holding.get(session_id) != (start, record.pid):
            return Presence(cues=cues)
        return Presence(
            Activity.GONE, successor_id=record.successor, was_one_shot=record.headless, cues=cues
        )

    def holders(self, as_of: float) -> Iterator[Holding]:
        return (Holding(x.pid, x.record.session) for x in self.all_holders(as_of) if x.pid)

    def held_earlier(self, pid: int, since: float, as_of: float) -> list[str]:
        ended = (x.record for x in self.all_holders(as_of) if not x.pid and x.record.pid == pid)
        here = (x for x in ended if x.pid_namespace == kernel.pid_namespace())
        return [x.session for x in here if x.held_since >= since]

    def live_session_ids(self, as_of: float) -> list[str]:
        held = (x.record.session for x in self.all_holders(as_of) if x.pid or x.is_hidden)
        return list(dict.fromkeys(held))

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """Of a process's several sessions, this picks the latest to write. That is a guess."""
        above = [x for x in self.all_holders(as_of) if x.pid and x.pid in ancestors]
        claims = (
            Claim(ancestors.index(x.pid or 0), x.record.session, x.record.held_since)
            for x in sorted(above, key=_precedence, reverse=True)
        )
        return min(claims, key=lambda claim: claim.distance, default=None)

    def all_holders(self, as_of: float) -> Iterator[Holder]:
        """With those that have ended."""
        self._records.refresh(as_of)
        if time.monotonic() > self._cleaned_at + _CLEANING_SECONDS:
            self._cleaned_at = time.monotonic()
            self._clean()
        for session_id in self._records.files:
            yield from self._holders_of(session_id, as_of)

    def _holders_of(self, session_id: str, as_of: float) -> Iterator[Holder]:
        self._records.refresh(as_of)
        return filter(None, map(self._holder_in, self._records.files.get(session_id, ())))

    def _holder_in(self, path: str) -> Holder | None:
        try:
            written_at = os.stat(path).st_mtime_ns
        except OSError:
            return None
        if (ended := self._ended.get(path)) and ended[0] == written_at:
            return ended[1]
        if (record := read(path)) is None or not self.owns(record):
            return None
        holder = Holder(record) if record.state == "closed" else self._find_process(record)
        # A file that has only just been written may change again within the same tick.
        if not (holder.pid or holder.is_hidden) and record.at < time.time() - _SLACK_SECONDS:
            self._ended[path] = written_at, holder
        return holder

    def _find_process(self, record: PresenceRecord) -> Holder:
        started_by = record.held_since + _SLACK_SECONDS
        if record.pid_namespace == kernel.pid_namespace():
            ticks = None if record.start_ticks is None else kernel.start_ticks(record.pid)
            if ticks is None:
                is_alive = processes.life(record.pid, started_by)
            else:
                is_alive = ticks == record.start_ticks and processes.life(record.pid)
            if is_alive:
                return Holder(record, record.pid)
            is_hidden = is_alive is None or (record.pid_namespace is None and in_sandbox())
            return Holder(record, is_hidden=is_hidden)
        key = record.pid, record.held_since
        if key not in self._outer_pids:
            self._outer_pids[key] = processes.known_inside_as(record.pid, started_by)
        if (outer := self._outer_pids[key]) is None:
            return Holder(record, is_hidden=not processes.sees_every_process())
        return Holder(record, outer if processes.is_alive(outer, started_by) else None)

    def _clean(self) -> None:
        """Deletes old files, but for the records and sockets of processes that are alive."""
        self._ended.clear()
        with suppress(OSError):  # A sandbox may not write here.
            paths = [os.path.join(self.folder, name) for name in os.listdir(self.folder)]
            kept = set()
            for path in filter(_session_of, paths):
                record = read(path)
                if record and record.state != "closed" and self._find_process(record).pid:
                    kept |= {path, os.path.join(self.folder, record.socket or "")}
            for path in set(paths) - kept:
                if os.lstat(path).st_mtime < time.time() - _KEPT_SECONDS:
                    os.unlink(path)


def _session_of(path: str) -> str | None:
    named = RECORD_NAME.fullmatch(os.path.basename(path))
    return named["session"] if named else None


def _precedence(holder: Holder) -> tuple[bool, bool, bool, float]:
    works = holder.record.state in ("busy", "blocked")
    return bool(holder.pid), holder.is_hidden, bool(holder.pid) and works, holder.record.at


def _latest_start(turns: Turns | None) -> float:
    latest = turns and (turns.running or turns.last)
    return (latest.started_at or 0.0) if latest else 0.0
