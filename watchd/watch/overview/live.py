"""Every session that is live or has ended lately."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from watchd.api.live import LiveSession
from watchd.discovery.registry import SessionRef
from watchd.model import Condition, State
from watchd.providers.base import Provider
from watchd.providers.presence import Activity, Presence
from watchd.store.workers import Worker
from watchd.util.display.short_ids import short_ids
from watchd.util.times import parse_time
from watchd.watch.cursor import Watch, bits_of
from watchd.watch.events import StateEvent, state_events
from watchd.watch.locate import workers
from watchd.watch.overview import mid_turn
from watchd.watch.overview.ended import Ended, EndedSessions
from watchd.watch.overview.rows import Rows
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import ObserverCache, SessionObserver
from watchd.watch.state import SessionState
from watchd.watch.work.own_waits import SessionWaits

_ORDER = (State.BLOCKED, State.RUNNING, State.IDLE, State.UNKNOWN, State.EXITED)

#: The waits of each session that has any.
Waits = Mapping[SessionRef, SessionWaits]
#: Whether `stop` has ended a session that a server still holds.
StopCheck = Callable[[SessionRef, SessionState], bool]


class Listing(NamedTuple):
    """The rows of `ps`."""

    #: Those that need a person come first.
    live: list[LiveSession]
    ended: list[LiveSession]
    ended_left_out: int


class LiveSessions:
    """Makes the rows of `ps`. It keeps its readers, so that a later call reads only what is new."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._observers = ObserverCache()
        self._candidates = mid_turn.Candidates()
        self._rows = Rows()
        self._ended = EndedSessions()
        #: When each was last listed as live.
        self._listed_at: dict[SessionRef, float] = {}

    def take(
        self,
        scope: ProviderScope,
        as_of: float,
        waits: Waits,
        is_stopped: StopCheck,
        *,
        masks: bool,
    ) -> Listing:
        """It blocks."""
        looked_at, live = [], {}
        started = {
            workers.session_of(x, scope, as_of): x for x in scope.workers.all() if x.is_alive
        }
        with self._lock:
            for provider, (session_id, is_claimed) in scope.ask(
                lambda x: self._to_look_at(x, as_of)
            ):
                with scope.errors.of(provider):
                    looked_at.append(session := SessionRef(provider, session_id))
                    observer = self._observers.look(session, as_of, ask_prompts=is_claimed)
                    state = with_waits(observer, waits)
                    is_held = is_claimed and may_be_live(observer.presence)
                    if is_held and is_stopped(session, state):
                        self._note_end(observer, scope.workers.stopped_at(session_id))
                    elif is_held or mid_turn.is_unseen_in_mid_turn(state):
                        row = self._rows.live(observer, state, masks=masks)
                        live[session] = _with_worker(row, started.get(session))
                    else:
                        self._note_exit(observer)
                        self._candidates.rule_out(provider, session_id)
            self._observers.keep_only(looked_at)
            self._note_live(live, scope)
            shown, left_out = self._ended.latest(scope.providers)
            ended = [self._ended_row(each, scope, masks) for each in shown]
        everyone = chain.from_iterable(provider.files for provider in scope.providers)
        short = short_ids([row["session_id"] for row in (*live.values(), *ended)], everyone)

        def with_short_ids(rows: Iterable[LiveSession]) -> list[LiveSession]:
            return [row | {"short_id": short[row["session_id"]]} for row in rows]

        return Listing(by_urgency(with_short_ids(live.values())), with_short_ids(ended), left_out)

    def _to_look_at(self, provider: Provider, as_of: float) -> list[tuple[str, bool]]:
        """Each session that may be live or have just ended, with whether a process claims it."""
        provider.refresh(as_of)
        claimed = provider.liveness.live_session_ids(as_of)
        were_live = {each.id for each in self._listed_at if each.provider is provider}
        others = sorted((self._candidates.of(provider, as_of) | were_live).difference(claimed))
        return [*((each, True) for each in claimed), *((each, False) for each in others)]

    def _note_exit(self, observer: SessionObserver) -> None:
        if observer.state.activity is not Activity.GONE:
            self._ended.forget([observer.session])
        # The process may have written its last words since the transcript was read.
        elif observer.catch_up():
            self._note_end(observer, None)

    def _note_end(self, observer: SessionObserver, stopped_at: float | None) -> None:
        self._ended.note(observer, stopped_at or self._listed_at.get(observer.session))

    def _note_live(self, live: Collection[SessionRef], scope: ProviderScope) -> None:
        """Another caller may have other agents' folders, and what is known of those stays."""
        others = {x: at for x, at in self._listed_at.items() if x.provider not in scope.providers}
        self._listed_at = others | dict.fromkeys(live, time.time())
        self._ended.forget(live)

    def _ended_row(self, ended: Ended, scope: ProviderScope, masks: bool) -> LiveSession:
        if masks not in ended.rows:
            ended.rows[masks] = self._rows.ended(ended, masks=masks)
        name = scope.workers.name_of(ended.observer.session.id)
        return ended.rows[masks] | {"name": name, "title": name} if name else ended.rows[masks]


def by_urgency(rows: list[LiveSession]) -> list[LiveSession]:
    latest = sorted(rows, key=lambda row: row.get("since", ""), reverse=True)
    return sorted(latest, key=lambda row: _ORDER.index(row["state"]))


def claimed_sessions(providers: Sequence[Provider], as_of: float) -> list[SessionRef]:
    return [
        SessionRef(each, session_id)
        for each in providers
        for session_id in each.liveness.live_session_ids(as_of)
    ]


def live_sessions(providers: Sequence[Provider], as_of: float) -> list[SessionRef]:
    """Those that a process is seen to hold, or that may be held where processes are hidden."""
    claimed = dict.fromkeys(claimed_sessions(providers, as_of))
    return [x for x in claimed if may_be_live(x.provider.liveness.presence(x.id, as_of))]


def _look(session: SessionRef, *, ask_prompts: bool = False) -> SessionObserver:
    return ObserverCache().look(session, time.monotonic(), ask_prompts=ask_prompts)


def read_state(session: SessionRef) -> SessionState:
    """The state from one look. It blocks."""
    return with_reported_age(_look(session).state)


def state_of(session: SessionRef, waits: Waits, is_stopped: StopCheck | None = None) -> State:
    """The state that `ps` would show. It blocks."""
    state = with_waits(_look(session, ask_prompts=True), waits)
    return State.EXITED if is_stopped and is_stopped(session, state) else state.summary


def with_waits(observer: SessionObserver, waits: Waits) -> SessionState:
    return waits.get(observer.session, SessionWaits()).apply_to(with_reported_age(observer.state))


def stall_of(session: SessionRef) -> tuple[StateEvent, float] | None:
    """A working session's stall, dated when the silence began, and its age. It blocks."""
    observer = _look(session)
    state, watch = with_reported_age(observer.state), Watch(b"", bits_of({Condition.STALLED}), ())
    for stall in state_events(session, state, watch, observer.reader.position):
        return stall, state.now - (parse_time(stall.event.at) or state.now)
    return None


def may_be_live(presence: Presence) -> bool:
    return presence.is_live or presence.hidden_because is not None


def _with_worker(row: LiveSession, worker: Worker | None) -> LiveSession:
    if worker:
        row.setdefault("pid", worker.pid)
        if worker.name:
            row["name"] = row["title"] = worker.name
    return row


def with_reported_age(state: SessionState) -> SessionState:
    """The state, held for as long as the agent says. One look cannot wait for a hold."""
    changed_at = max(state.presence.since or state.now, state.written_at)
    return replace(state, steady_for=max(state.steady_for, state.now - changed_at))
