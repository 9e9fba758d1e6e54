"""Finding sessions whose waits and wakes can be ended only by each other."""

import threading
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from watchd.discovery.registry import SessionRef
from watchd.model import Condition
from watchd.watch.cursor import SessionTarget, Watch
from watchd.watch.shared_reader import ObserverCache
from watchd.watch.state import HOLD_SECONDS, SessionState

# The first wait to hear of a deadlock ends it. The others that were there must hear of it too.
_REMEMBERED_SECONDS = 2.0
# An agent writes a call down a moment after it has made it.
_CALL_SLACK_SECONDS = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class RunningWait:
    """A wait that is under way, or a pending wake."""

    #: The session that waits; None for a person or a script.
    session: SessionRef | None
    watch: Watch
    since: float
    cursor: str = ""
    is_wake: bool = False
    #: In a wait for an answer, the session that was asked. No cursor says which that is.
    receivers: list[str] = field(default_factory=list)

    @property
    def awaited(self) -> list[str]:
        sessions = (each.name for each in self.watch.targets if isinstance(each, SessionTarget))
        return [*sessions, *self.receivers]

    def needs(self, session_ids: Collection[str]) -> bool:
        """Whether only those sessions can end it."""
        if self.watch.wants(Condition.STALLED):
            return False
        among = sum(each in session_ids for each in self.awaited)
        return among > 0 if self.watch.all else among == len(self.watch.targets)


class Deadlock(NamedTuple):
    """A cycle of sessions that wait for each other."""

    #: Each waits for the next, and the last for the first.
    session_ids: tuple[str, ...]
    cause: object
    #: When it will have lasted long enough to count, on the monotonic clock.
    due_at: float
    seen_at: float

    @property
    def description(self) -> str:
        return " waits for ".join((*self.session_ids, self.session_ids[0]))


Waits = Mapping[str, Sequence[RunningWait]]


class Deadlocks:
    """Finds deadlocks, and remembers each for a moment after it was reported."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._observers = ObserverCache()
        self._seen: dict[str, Deadlock] = {}

    def just_reported(self, session_id: str, watched_since: float) -> Deadlock | None:
        """A deadlock that has just been reported, for whoever was watching before it was."""
        now = time.monotonic()
        for deadlock in tuple(self._seen.values()):
            is_recent = max(deadlock.due_at, now - _REMEMBERED_SECONDS) <= deadlock.seen_at
            ids = deadlock.session_ids
            if is_recent and watched_since <= deadlock.due_at and session_id in ids:
                first = ids.index(session_id)
                return deadlock._replace(session_ids=ids[first:] + ids[:first])
        return None

    def find(self, session_id: str, waits: Waits) -> Deadlock | None:
        """The deadlock that the session is in. It blocks."""
        waiting = [each[0].session for each in waits.values() if each[0].session]
        reached = _reached_from(session_id, waits)
        self._observers.prepare(sessions := [each for each in waiting if each.id in reached])
        with self._lock:
            now = time.monotonic()
            self._observers.keep_only(waiting)
            looks = (self._observers.look(each, now, ask_prompts=False) for each in sessions)
            stuck = {x.session.id: _blocking_waits(waits[x.session.id], x.state) for x in looks}
            # A session that a free one can release is free too, so this goes on until none is.
            while free := [
                key
                for key, waiters in stuck.items()
                if not (waiters and all(each.needs(stuck) for each in waiters))
            ]:
                stuck = {key: waiters for key, waiters in stuck.items() if key not in free}
            lasting = stuck.keys() | (waits.keys() - reached)
            seen = {key: each for key, each in self._seen.items() if key in lasting}
            if way := cycle_through(session_id, stuck):
                cause = sorted({each.watch.id for key in way for each in stuck[key]})
                known = (deadlock.due_at for deadlock in seen.values() if deadlock.cause == cause)
                seen[session_id] = Deadlock(way, cause, min(known, default=now + HOLD_SECONDS), now)
            self._seen = seen
            return seen[session_id] if way else None


def _blocking_waits(waiters: Sequence[RunningWait], state: SessionState) -> Sequence[RunningWait]:
    """The waits of which one must end before the session does anything more; none if it will."""
    commands = [each for each in waiters if not each.is_wake]
    if state.pending_prompt:
        return ()
    if state.present_pause is None:
        # A wait in the background is older than the call that the turn is now making.
        called_at = max((call.at or 0 for call in state.turns.pending), default=None)
        return [x for x in commands if called_at and called_at - _CALL_SLACK_SECONDS <= x.since]
    pause = state.present_pause.pause
    has_other_work = pause.queued or state.says_busy or len(pause.jobs) > len(commands)
    return () if has_other_work or pause.left else waiters


def _reached_from(session_id: str, waits: Waits) -> set[str]:
    """That session, and all that it waits for through any chain of waits."""
    reached, new = set[str](), {session_id}
    while new:
        reached |= new
        new = {x for key in new for waiter in waits.get(key, ()) for x in waiter.awaited} - reached
    return reached


def cycle_through(session_id: str, waits: Waits) -> tuple[str, ...]:
    """The shortest chain of waits from a session to itself; empty if there is none."""
    ways: list[tuple[str, ...]] = [(session_id,)]
    seen = {session_id}
    for way in ways:
        for awaited in (each for waiter in waits.get(way[-1], ()) for each in waiter.awaited):
            if awaited == session_id:
                return way
            if awaited not in seen:
                seen.add(awaited)
                ways.append((*way, awaited))
    return ()
