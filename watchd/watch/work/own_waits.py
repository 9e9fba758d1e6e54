"""What sessions are themselves waiting for, which no transcript shows: their waits and wakes."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import anyio

from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.model import Job, JobKind, TurnEnd
from watchd.store.state import StateStore
from watchd.store.wakes import OPEN, WakeStatus, WakeStore
from watchd.tail.notify import Callback
from watchd.watch.cursor import Cursors, Watch, is_channel
from watchd.watch.state import PendingPrompt, SessionState
from watchd.watch.work.deadlocks import Deadlock, Deadlocks, RunningWait, cycle_through

DEADLOCK, SIGNAL = "deadlock", "signal"


class StoredWake(NamedTuple):
    """A wake, as it bears on one session."""

    since: float
    #: When it was delivered, cancelled or given up.
    until: float
    #: None once it has nothing more to wait for.
    watch: Watch | None
    has_failed: bool
    #: It has followed its terminal or conversation to another session, or would.
    follows: bool

    @property
    def job(self) -> Job:
        return Job(JobKind.WAKE, self.since, runs_while_idle=True)


@dataclass(frozen=True)
class SessionWaits:
    """What one session is waiting for, at one moment."""

    wakes: Sequence[StoredWake] = ()
    waiters: Sequence[RunningWait] = ()
    deadlock: Deadlock | None = None
    #: Its waits lead back to it, so a change in another session may make a deadlock.
    may_deadlock: bool = False

    def wakes_at(self, at: float) -> tuple[Job, ...]:
        return tuple(wake.job for wake in self.wakes if wake.since <= at < wake.until)

    def has_failed_after(self, end: TurnEnd) -> bool:
        """Whether the turn that a wake was to set off after that one never came."""
        return any(x.has_failed and x.since <= (end.at or 0) <= x.until for x in self.wakes)

    def apply_to(self, state: SessionState) -> SessionState:
        if not (self.wakes or self.waiters or self.deadlock):
            return state
        wakes = self.wakes_at(max(state.now, time.time()))
        return replace(state, wakes=wakes, own_wait=self._pending_prompt(state))

    def _pending_prompt(self, state: SessionState) -> PendingPrompt | None:
        if deadlock := self.deadlock:
            due_in = deadlock.due_at - deadlock.seen_at
            return PendingPrompt(DEADLOCK, None, deadlock.cause, due_in, deadlock.description)
        if state.present_pause is None:
            return None
        pause, due_in = state.present_pause
        if (end := pause.end) is None or pause.left or pause.queued or state.says_busy:
            return None
        # A wait that is under way with no turn running is a background command.
        watches = [wake.watch for wake in self.wakes] + [
            waiter.watch for waiter in self.waiters if waiter.since >= (end.started_at or 0)
        ]
        targets = (target for watch in watches if watch for target in watch.targets)
        channels = dict.fromkeys(target.name for target in targets if is_channel(target))
        if not channels or not all(job.may_never_end for job in pause.jobs):
            return None
        due_in = max(due_in, state.hold)
        return PendingPrompt(SIGNAL, None, (SIGNAL, end.id), due_in, ", ".join(channels))


class OwnWaits:
    """The waits and wakes of all sessions.

    Wakes are stored, so any process sees them. A wait is seen only by the process that runs it.
    """

    def __init__(self, store: StateStore) -> None:
        #: The waits that block in this process, the oldest first.
        self.under_way: dict[RunningWait, None] = {}
        #: It changes when a wake does.
        self.store_path = str(store.database.path)
        self._store = store
        self._by_session: dict[str, list[RunningWait]] = {}
        self._listeners: dict[str, set[Callback]] = defaultdict(set)
        self._deadlocks = Deadlocks()
        self._wakes: tuple[object, Mapping[str, list[StoredWake]]] = None, {}

    @contextmanager
    def waiting(self, waiter: RunningWait) -> Iterator[None]:
        self.under_way[waiter] = None
        if waiter.session:
            self._by_session.setdefault(waiter.session.id, []).append(waiter)
            self._notify()
        try:
            yield
        finally:
            del self.under_way[waiter]
            if waiter.session:
                self._notify()
                self._by_session[waiter.session.id].remove(waiter)
                if not self._by_session[waiter.session.id]:
                    del self._by_session[waiter.session.id]

    def note_receiver(self, waiter: RunningWait, session_id: str) -> None:
        if session_id not in waiter.receivers:
            waiter.receivers.append(session_id)
            self._notify()

    @contextmanager
    def listening(self, session: SessionRef, on_change: Callback) -> Iterator[None]:
        self._listeners[session.id].add(on_change)
        try:
            yield
        finally:
            self._listeners[session.id].discard(on_change)
            if not self._listeners[session.id]:
                del self._listeners[session.id]

    async def of(
        self, session: SessionRef, watched_since: float = math.inf, moved_from: Iterable[str] = ()
    ) -> SessionWaits:
        """``watched_since`` is on the monotonic clock. See ``Deadlocks.just_reported``.

        A wake takes a moment to follow its conversation from the sessions in ``moved_from``.
        """
        stored = await self._stored_wakes()
        coming = (x for each in moved_from for x in stored.get(each, ()) if x.until == math.inf)
        wakes = (*stored.get(session.id, ()), *(wake for wake in coming if wake.follows))
        waits = {key: tuple(each) for key, each in self._by_session.items()}
        deadlock = self._deadlocks.just_reported(session.id, watched_since)
        may_deadlock = bool(cycle_through(session.id, waits))
        if may_deadlock and not deadlock:
            deadlock = await anyio.to_thread.run_sync(self._deadlocks.find, session.id, waits)
        return SessionWaits(wakes, waits.get(session.id, ()), deadlock, may_deadlock)

    async def session_ids(self) -> set[str]:
        """The sessions that are waiting, or have a wake that is still open."""
        wakes = await self._stored_wakes()
        asleep = (key for key, own in wakes.items() if any(x.until == math.inf for x in own))
        return {*self._by_session, *asleep}

    def _notify(self) -> None:
        for session_id in self._by_session.keys() & self._listeners.keys():
            for on_change in tuple(self._listeners[session_id]):
                on_change()

    async def _stored_wakes(self) -> Mapping[str, list[StoredWake]]:
        """The wakes by session. Every look asks, so they are read only if the file changed."""
        database = self._store.database
        if (version := database.version()) is None or version != self._wakes[0]:
            found = defaultdict(list)
            with suppress(WatchError):  # A damaged store stops no wait.
                for wake in await WakeStore(database).of_session(None):
                    until = math.inf if wake.status in OPEN else wake.changed_at
                    is_pending = wake.status == WakeStatus.PENDING and not wake.is_due
                    watch = await Cursors(self._store).read(wake.cursor) if is_pending else None
                    has_failed = wake.status == WakeStatus.FAILED
                    follows = wake.status in OPEN and bool(wake.terminal)
                    stored = StoredWake(wake.created_at, until, watch, has_failed, follows)
                    found[wake.session_id].append(stored)
                    # Its turn will not come in a session that its terminal has left.
                    for session_id, left_at in wake.left.items():
                        left = StoredWake(wake.created_at, left_at, None, True, follows=True)
                        found[session_id].append(left)
                self._wakes = version, found
        return self._wakes[1]
