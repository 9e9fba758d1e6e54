"""Every live session, and what it is doing."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from watchd.api.live import LiveSession, LiveSummary
from watchd.discovery.registry import SessionRef
from watchd.model import Condition, State, format_time, parse_time
from watchd.providers.base import Provider
from watchd.providers.presence import Activity, Presence
from watchd.store.workers import Worker
from watchd.system import processes
from watchd.util.projects import project_of
from watchd.util.short_ids import short_ids
from watchd.watch.cursor import Watch, bits_of
from watchd.watch.events import StateEvent, state_events
from watchd.watch.locate import workers
from watchd.watch.overview import mid_turn
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import ObserverCache, SessionObserver
from watchd.watch.state import SessionState
from watchd.watch.truncate import cut, masked_cut
from watchd.watch.work.own_waits import SessionWaits

_TEXT_BYTES = 300
_ORDER = (State.BLOCKED, State.RUNNING, State.IDLE, State.UNKNOWN, State.EXITED)

#: The waits of each session that has any.
Waits = Mapping[SessionRef, SessionWaits]


class LiveSessions:
    """The rows of `ps`. It keeps its readers, so that a later call reads only what is new."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._observers = ObserverCache()
        self._candidates = mid_turn.Candidates()

    def take(
        self, scope: ProviderScope, as_of: float, waits: Waits, *, masks: bool
    ) -> list[LiveSession]:
        """A row for each live session, those that need a person first. It blocks."""
        sessions, rows = [], []
        started = {
            workers.session_of(x, scope, as_of): x for x in scope.workers.all() if x.is_alive
        }
        with self._lock:
            for provider, (session_id, is_claimed) in scope.ask(
                lambda x: self._to_look_at(x, as_of)
            ):
                with scope.errors.of(provider):
                    sessions.append(session := SessionRef(provider, session_id))
                    observer = self._observers.look(session, as_of, ask_prompts=is_claimed)
                    state = _with_waits(observer, waits)
                    is_live = is_claimed and may_be_live(observer.presence)
                    if is_live or mid_turn.is_unseen_in_mid_turn(state):
                        rows.append(
                            _with_worker(_row(observer, state, masks), started.get(session))
                        )
                    elif not is_claimed:
                        self._candidates.rule_out(provider, session_id)
            self._observers.keep_only(sessions)
        everyone = chain.from_iterable(provider.files for provider in scope.providers)
        short = short_ids([row["session_id"] for row in rows], everyone)
        return by_urgency([row | {"short_id": short[row["session_id"]]} for row in rows])

    def _to_look_at(self, provider: Provider, as_of: float) -> list[tuple[str, bool]]:
        """Each session that may be live, with whether a process claims it."""
        provider.refresh(as_of)
        claimed = provider.liveness.live_session_ids(as_of)
        others = sorted(self._candidates.of(provider, as_of).difference(claimed))
        return [*((each, True) for each in claimed), *((each, False) for each in others)]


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


def state_of(session: SessionRef, waits: Waits) -> State:
    """The state that `ps` would show. It blocks."""
    return _with_waits(_look(session, ask_prompts=True), waits).summary


def _with_waits(observer: SessionObserver, waits: Waits) -> SessionState:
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


def _blind_spot(state: SessionState) -> str | None:
    presence = state.presence
    if presence.hidden_because:
        return f"{presence.hidden_because}, so it may have ended"
    if state.activity is Activity.UNKNOWN:
        return mid_turn.WARNING
    if presence.prompts_hidden_because and state.turns.pending and not state.pending_prompt:
        return f"it may be waiting for an approval: {presence.prompts_hidden_because}"
    return None


def _row(observer: SessionObserver, state: SessionState, masks: bool) -> LiveSession:
    (provider, session_id), details = observer.session, observer.reader.details
    row: LiveSession = {"session_id": session_id, "provider": provider.name, "state": state.summary}
    pid = observer.presence.pid
    process = processes.glimpse(pid) if pid and not details.cwd else None
    if directory := process.cwd if process else details.cwd:
        row["project"], row["cwd"] = project_of(directory), directory
    if pid and not workers.is_server(pid, provider):  # Ending a server would end other sessions.
        row["pid"] = pid
    if title := details.name or details.title:
        row["title"] = title
    if details.parent_id:
        row["parent_id"] = details.parent_id
    if warning := _blind_spot(state):
        row["warning"] = warning
    shorten = masked_cut if masks else cut
    return {**row, **summary_row(state, lambda text: shorten(text, _TEXT_BYTES))}


def _with_worker(row: LiveSession, worker: Worker | None) -> LiveSession:
    if worker:
        row.setdefault("pid", worker.pid)
        if worker.name:
            row["name"] = worker.name
    return row


def summary_row(state: SessionState, shorten: Callable[[str], str]) -> LiveSummary:
    row: LiveSummary = {}
    if since := format_time(_since(state)):
        row["since"] = since
    is_asleep = state.wakes and state.present_pause and not state.says_busy
    if state.last_end and (state.summary is State.IDLE or is_asleep):
        row["outcome"] = state.last_end.outcome
    if prompt := state.pending_prompt:
        row["reason"] = prompt.reason
        if prompt.excerpt and (excerpt := shorten(prompt.excerpt)):
            row["excerpt"] = excerpt
    if (said := state.turns.said) and (text := shorten(said.text)):
        row["last_message"] = text
    return row


def with_reported_age(state: SessionState) -> SessionState:
    """The state, held for as long as the agent says. One look cannot wait for a hold."""
    changed_at = max(state.presence.since or state.now, state.written_at)
    return replace(state, steady_for=max(state.steady_for, state.now - changed_at))


def _since(state: SessionState) -> float | None:
    turn, end = state.turns.running, state.last_end
    if state.presence.since:
        return state.presence.since
    if turn and state.summary is State.RUNNING:
        return turn.started_at
    return (turn.last_entry_at if turn else end.at if end else None) or state.presence.held_since
