"""A session's entries and states as the events that a watch asked for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Event, EventKind, Message, TurnEnd, digest, format_time
from watchd.providers.base import Activity
from watchd.watch.cursor import Watch, token
from watchd.watch.state import HOLD_SECONDS, SessionState


class StateEvent(NamedTuple):
    """An event that the transcript alone does not give."""

    event: Event
    cause: bytes
    #: Seconds until it is true, if nothing changes.
    wait: float
    #: It is true or all but true, and at most some evidence has yet to hold.
    imminent: bool

    @property
    def key(self) -> bytes:
        """Two states can have one cause."""
        return token(self.event.kind, self.cause)


def new_event(
    session: SessionRef,
    kind: EventKind,
    key: object,
    at: float | None,
    **rest: Any,
) -> Event:
    return Event(
        event_id=digest(session.provider.name, session.id, kind, key).hex(),
        kind=kind,
        session_id=session.id,
        provider=session.provider.name,
        at=format_time(at),
        matched=rest.pop("matched", None) or (Condition(kind),),
        **rest,
    )


def _finding(event: Event, cause: object, wait: float) -> StateEvent:
    return StateEvent(event, token(cause), wait, imminent=wait <= 2 * HOLD_SECONDS)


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
    fields = outcome_of(end) | {"background_work": end.background_work}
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


def findings(
    session: SessionRef, standing: SessionState, watch: Watch, position: bytes
) -> Iterator[StateEvent]:
    """In the order in which they are reported."""
    turn = standing.turns.running

    def found(
        kind: EventKind, cause: object, wait: float, at: float | None, **rest: Any
    ) -> StateEvent:
        return _finding(new_event(session, kind, cause, at, **rest), cause, wait)

    if watch.wants(Condition.TURN_END) and (ending := standing.ending):
        yield _finding(end_event(session, ending.end), ending.end.id, ending.wait)
    if watch.wants_blocked and (blockage := standing.blockage):
        call = blockage.call
        yield found(
            EventKind.BLOCKED,
            blockage.cause,
            blockage.wait,
            (not blockage.about and standing.presence.since) or (call and call.at) or standing.now,
            turn_id=turn and turn.id,
            reason=blockage.reason,
            excerpt=blockage.excerpt,
            matched=tuple(filter(watch.wants, (Condition.BLOCKED, Condition.DONE))),
        )
    if watch.wants(Condition.STALLED) and standing.is_working:
        helped_at = _helpers_wrote_at(session, standing, watch.stalled)
        at = standing.quiet_since(helped_at) + watch.stalled
        silent_in = standing.stalled_in(watch.stalled, helped_at)
        stall = found(
            EventKind.STALLED, (position, helped_at), silent_in, at, turn_id=turn and turn.id
        )
        yield stall._replace(imminent=at <= standing.now)
    if watch.wants(Condition.IDLE) and (wait := standing.idle_in) is not None:
        end = standing.last_end
        fields = outcome_of(end) if end else {}
        yield found(EventKind.IDLE, end and end.id, wait, end.at if end else None, **fields)
    if watch.wants(Condition.EXIT) and standing.activity is Activity.GONE:
        seen_at = standing.now - standing.steady_for
        successor = standing.turns.moved_to or standing.presence.successor_id
        cause = standing.presence.occasion or position
        yield found(EventKind.EXIT, cause, standing.hold, seen_at, successor_id=successor)


def _helpers_wrote_at(session: SessionRef, standing: SessionState, silence: float) -> float:
    """Finding their files costs more, and matters only once the session's own is silent."""
    if standing.now - standing.written_at < silence:
        return 0.0
    return session.provider.subagents_wrote_at(session.id, standing.turns.jobs)
