"""A session's entries and states as the events that a watch asked for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Event, EventKind, Message, TurnEnd
from watchd.providers.presence import Activity
from watchd.util.digest import digest
from watchd.util.times import format_time
from watchd.watch.cursor import Watch, token
from watchd.watch.state import HOLD_SECONDS, SessionState


class StateEvent(NamedTuple):
    """An event that the transcript alone does not give."""

    event: Event
    #: The event fires again only when this has changed.
    cause: bytes
    #: Seconds until it is true, if nothing changes.
    due_in: float
    #: It is true, or only waits for some evidence to hold.
    imminent: bool

    @property
    def key(self) -> bytes:
        """It includes the kind, since two states can have one cause."""
        return token(self.event.kind, self.cause)


def new_event(
    session: SessionRef, kind: EventKind, key: object, at: float | None, **rest: Any
) -> Event:
    """An event whose id follows from the session, the kind and ``key``."""
    return Event(
        event_id=digest(session.provider.name, session.id, kind, key).hex(),
        kind=kind,
        session_id=session.id,
        provider=session.provider.name,
        at=format_time(at),
        matched=rest.pop("matched", None) or (Condition(kind),),
        **rest,
    )


def outcome_of(end: TurnEnd) -> dict[str, Any]:
    return {
        "turn_id": end.turn_id,
        "outcome": end.outcome,
        "inferred": end.reason is not None,
        "reason": end.reason,
        "failure": end.failure,
        "excerpt": end.text or None,
    }


def end_event(session: SessionRef, end: TurnEnd) -> Event:
    left = end.background_work
    fields = outcome_of(end) | {"background_work": bool(left), "background_unknown": left is None}
    return new_event(session, EventKind.TURN_END, end.id, end.at, **fields)


def conditions_met_by(text: str, watch: Watch) -> tuple[Condition, ...]:
    matched = [Condition.MESSAGE] if watch.wants(Condition.MESSAGE) else []
    if watch.wants(Condition.PHRASE) and watch.phrase in text:
        matched.append(Condition.PHRASE)
    return tuple(matched)


def message_event(session: SessionRef, message: Message, watch: Watch) -> Event | None:
    if not (matched := conditions_met_by(message.text, watch)):
        return None
    fields = {"matched": matched, "turn_id": message.turn_id, "excerpt": message.text}
    return new_event(session, EventKind.MESSAGE, message.id, message.at, **fields)


def state_events(
    session: SessionRef, state: SessionState, watch: Watch, position: bytes
) -> Iterator[StateEvent]:
    """The events that are true now or about to be, in the order in which they are reported."""
    turn_id = state.turns.running.id if state.turns.running else None

    def due(event: Event, cause: object, due_in: float) -> StateEvent:
        return StateEvent(event, token(cause), due_in, imminent=due_in <= 2 * HOLD_SECONDS)

    if watch.wants(Condition.TURN_END) and (inferred := state.inferred_end):
        yield due(end_event(session, inferred.end), inferred.end.id, inferred.due_in)
    if watch.wants_blocked and (prompt := state.pending_prompt):
        call, cause = prompt.call, prompt.cause
        at = (not prompt.about and state.presence.since) or (call and call.at) or state.now
        matched = tuple(filter(watch.wants, (Condition.BLOCKED, Condition.DONE)))
        event = new_event(session, EventKind.BLOCKED, cause, at, matched=matched, turn_id=turn_id)
        event = replace(event, reason=prompt.reason, excerpt=prompt.excerpt)
        yield due(event, cause, prompt.due_in)
    if watch.wants(Condition.STALLED) and state.is_working:
        subagents_at = 0.0
        # Finding subagents' files is slow, and matters only once the session's own is silent.
        if state.now - state.written_at >= watch.stalled:
            subagents_at = session.provider.waiting.subagents_wrote_at(session.id, state.turns.jobs)
        at, cause = state.quiet_since(subagents_at) + watch.stalled, (position, subagents_at)
        event = new_event(session, EventKind.STALLED, cause, at, turn_id=turn_id)
        silent_in = state.stalled_in(watch.stalled, subagents_at)
        yield StateEvent(event, token(cause), silent_in, imminent=at <= state.now)
    if watch.wants(Condition.IDLE) and (due_in := state.idle_in) is not None:
        end = state.last_end
        cause, end_at, fields = (end.id, end.at, outcome_of(end)) if end else (None, None, {})
        yield due(new_event(session, EventKind.IDLE, cause, end_at, **fields), cause, due_in)
    if watch.wants(Condition.EXIT) and state.activity is Activity.GONE:
        cause, seen_at = state.presence.occasion or position, state.now - state.steady_for
        successor = state.turns.moved_to or state.presence.successor_id
        event = new_event(session, EventKind.EXIT, cause, seen_at, successor_id=successor)
        yield due(event, cause, state.hold)
