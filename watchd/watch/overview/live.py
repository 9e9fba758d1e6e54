"""Every live session, and what it is doing."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, State, format_time, parse_time
from watchd.providers.base import Presence, Provider
from watchd.system import processes
from watchd.util.projects import project_of
from watchd.util.short_ids import short_ids
from watchd.watch.cursor import Watch, bits_of
from watchd.watch.events import StateEvent, findings
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import Lookouts, SessionObserver
from watchd.watch.sources.session import view_of
from watchd.watch.state import SessionState
from watchd.watch.truncate import Json, cut, masked_cut
from watchd.watch.work.own_waits import SessionWaits

_TEXT_BYTES = 300
_ORDER = (State.BLOCKED, State.RUNNING, State.IDLE, State.UNKNOWN, State.EXITED)

#: Of the sessions that have any.
Waits = Mapping[SessionRef, SessionWaits]


class LiveSessions:
    """Blocks. It keeps its readers, so that a later count reads only what is new."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._lookouts = Lookouts()

    def take(self, places: ProviderScope, as_of: float, waits: Waits, *, masks: bool) -> list[Json]:
        """Those that need a person come first."""
        sessions, rows = [], []
        with self._guard:
            for provider, session_id in places.ask(lambda each: _claimed_in(each, as_of)):
                with places.faults.of(provider):
                    sessions.append(session := SessionRef(provider, session_id))
                    lookout = self._lookouts.look(session, as_of, ask_prompts=True)
                    if may_be_live(lookout.presence):
                        rows.append(_row(lookout, _with_waits(lookout, waits), masks))
            self._lookouts.keep_only(sessions)
        everyone = chain.from_iterable(provider.files for provider in places.providers)
        short = short_ids([row["session_id"] for row in rows], everyone)
        return by_urgency([row | {"short_id": short[row["session_id"]]} for row in rows])


def by_urgency(rows: list[Json]) -> list[Json]:
    latest = sorted(rows, key=lambda row: row.get("since", ""), reverse=True)
    return sorted(latest, key=lambda row: _ORDER.index(row["state"]))


def _claimed_in(provider: Provider, as_of: float) -> list[str]:
    provider.refresh(as_of)
    return provider.claimed(as_of)


def claimed(providers: Sequence[Provider], as_of: float) -> list[SessionRef]:
    return [
        SessionRef(each, session_id) for each in providers for session_id in each.claimed(as_of)
    ]


def live_sessions(providers: Sequence[Provider], as_of: float) -> list[SessionRef]:
    """Those that a process is seen to hold, or that may be held where processes are hidden."""
    seen = {each: each.provider.presence(each.id, as_of) for each in claimed(providers, as_of)}
    return [each for each, presence in seen.items() if may_be_live(presence)]


def standing_of(session: SessionRef) -> SessionState:
    """From one look. Blocks."""
    lookout = SessionObserver.at_end(session)
    lookout.observe(time.monotonic(), ask_prompts=False)
    return settled(lookout.standing)


def state_of(session: SessionRef, waits: Waits) -> State:
    """As a count would give it. Blocks."""
    lookout = SessionObserver.at_end(session)
    lookout.observe(time.monotonic(), ask_prompts=True)
    return _with_waits(lookout, waits).state


def _with_waits(lookout: SessionObserver, waits: Waits) -> SessionState:
    return waits.get(lookout.session, SessionWaits()).applied_to(settled(lookout.standing))


def stall_of(session: SessionRef) -> tuple[StateEvent, float] | None:
    """For one that is at work: its stall, dated when the silence began, and its age. Blocks."""
    lookout = SessionObserver.at_end(session)
    lookout.observe(time.monotonic(), ask_prompts=False)
    standing, watch = settled(lookout.standing), Watch(b"", bits_of({Condition.STALLED}), ())
    for stall in findings(session, standing, watch, lookout.reader.position):
        return stall, standing.now - (parse_time(stall.event.at) or standing.now)
    return None


def may_be_live(presence: Presence) -> bool:
    return presence.is_live or presence.hidden_because is not None


def _blind_spot(standing: SessionState) -> str | None:
    presence = standing.presence
    if presence.hidden_because:
        return f"{presence.hidden_because}, so it may have ended"
    if presence.prompts_hidden_because and standing.turns.pending and not standing.blockage:
        return f"it may be waiting for an approval: {presence.prompts_hidden_because}"
    return None


def _row(lookout: SessionObserver, standing: SessionState, masks: bool) -> Json:
    details, pid = lookout.reader.details, lookout.presence.pid
    process = processes.glimpse(pid) if pid and not details.cwd else None
    directory = process.cwd if process else details.cwd
    fields = view_of(lookout.session, standing.state) | {
        "project": directory and project_of(directory),
        "cwd": directory,
        "pid": pid,
        "title": details.name or details.title,
        "parent_id": details.parent_id,
        "warning": _blind_spot(standing),
    }
    known = {key: value for key, value in fields.items() if value}
    shorten = masked_cut if masks else cut
    return known | summary_row(standing, lambda text: shorten(text, _TEXT_BYTES))


def summary_row(standing: SessionState, shortened: Callable[[str], str]) -> Json:
    blockage, said = standing.blockage, standing.turns.said
    is_asleep = standing.wakes and standing.pausing and not standing.says_busy
    end = standing.last_end if standing.state is State.IDLE or is_asleep else None
    fields = {
        "since": format_time(_since(standing)),
        "outcome": end and end.outcome,
        "reason": blockage and blockage.reason,
        "excerpt": blockage and blockage.excerpt and shortened(blockage.excerpt),
        "last_message": said and shortened(said.text),
    }
    return {key: value for key, value in fields.items() if value}


def settled(standing: SessionState) -> SessionState:
    """A count cannot wait for evidence to hold, but the agent may say how long it has."""
    changed_at = max(standing.presence.since or standing.now, standing.written_at)
    return replace(standing, steady_for=max(standing.steady_for, standing.now - changed_at))


def _since(standing: SessionState) -> float | None:
    turn, end = standing.turns.running, standing.last_end
    if standing.presence.since:
        return standing.presence.since
    if turn and standing.state is State.RUNNING:
        return turn.started_at
    return (turn.anchor_at if turn else end.at if end else None) or standing.presence.held_since
