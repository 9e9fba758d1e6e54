"""A session's events for one waiter: first those of its transcript, then those of its state."""

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import (
    Condition,
    Damage,
    Entry,
    Event,
    EventKind,
    GapReason,
    Message,
    TurnEnd,
    TurnStart,
)
from watchd.providers.reading import Step
from watchd.watch import events
from watchd.watch.cursor import SessionTarget, Watch, Work, token, unpack_id
from watchd.watch.events import StateEvent
from watchd.watch.sources.base import MAX_EVENTS, Loss, PendingEvent, ReadResult
from watchd.watch.state import HOLD_SECONDS, SessionState
from watchd.watch.work.events import DoneEvents, WorkStep
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import with_holder

BACKSTOP_SECONDS = 60.0  # A session is read this often even if no cue comes.
_BACKSTOP_GRID_SECONDS = 5.0  # Looks that fall together cost less than as many lone wake-ups.


class EventCollector:
    """Adds the events that a watch asks for to a ``ReadResult``."""

    def __init__(self, session: SessionRef, watch: Watch) -> None:
        self._session, self._watch = session, watch
        self._done = DoneEvents(session, watch) if watch.wants(Condition.DONE) else None

    async def add_steps(
        self,
        result: ReadResult,
        target: SessionTarget,
        steps: list[Step],
        waits: SessionWaits,
        state: SessionState,
    ) -> SessionTarget | None:
        """Add the events of those steps, and give the target after them; None if it stops early."""
        skip = target.skip
        for step in steps:
            # A cursor's `skip` counts starts only if its watch has a use for them.
            entries = [x for x in step.entries if self._done or not isinstance(x, TurnStart)]
            for index, entry in enumerate(entries[skip:], skip):
                if self._done and isinstance(entry, TurnStart):
                    target = replace(target, position=step.before, skip=index)
                    target, event, _ = await self._done.at_start(target, entry, state, waits)
                    if event:  # That ended the earlier work. The turn now opens the next.
                        result.events.append(PendingEvent(event, target))
                        target, _, _ = await self._done.at_start(target, entry, state, waits)
                    continue
                event = self._event_of(entry, target)
                if self._done and isinstance(entry, TurnEnd):
                    target = self._done.at_end(target, entry)
                if index + 1 == len(entries):
                    target = replace(target, position=step.after, skip=0)
                else:
                    target = replace(target, position=step.before, skip=index + 1)
                if isinstance(entry, Damage):
                    result.loss = Loss(GapReason.CORRUPT, target)
                    return None
                if event:
                    result.events.append(PendingEvent(event, target))
                if len(result.events) >= MAX_EVENTS:
                    return None
            skip = 0
        return target

    def _event_of(self, entry: Entry, target: SessionTarget) -> Event | None:
        if isinstance(entry, Message):
            return events.message_event(self._session, entry, self._watch)
        if isinstance(entry, TurnEnd) and self._watch.wants(Condition.TURN_END):
            reported = token(entry.id) == target.ended
            return None if reported else events.end_event(self._session, entry)
        return None

    async def add_present(
        self,
        result: ReadResult,
        target: SessionTarget,
        waits: SessionWaits,
        state: SessionState,
        looked_at: float,
    ) -> None:
        """Add what is true at the end of the transcript, and say when to look again."""
        target = _without_past_causes(target, state)
        if self._done:
            target = with_holder(self._done.at_tip(target, state), state.presence)
        result.state = state
        moved_to = result.moved_to = self._moved_to(target, state, waits)
        state_events = list(events.state_events(self._session, state, self._watch, target.position))
        if moved_to and state.turns.running:
            state_events = []
        lasting = {found.key for found in state_events}
        target = replace(target, already=tuple(filter(lasting.__contains__, target.already)))
        present = _PresentEvents(result, target)
        for found in state_events:
            if found.event.kind is EventKind.TURN_END:
                present.add_state_event(found)
        if self._done and not moved_to:
            present.add(await self._done.at_present(present.target, state, waits))
            if not present.has_answer:
                present.add(self._done.gone(present.target, state))
        for found in state_events:
            # What blocks a session after its work was done is for the next wait to tell.
            is_later = present.has_answer and found.event.matched == (Condition.DONE,)
            if found.event.kind is not EventKind.TURN_END and not is_later:
                present.add_state_event(found)
        delays = [*present.delays, BACKSTOP_SECONDS - looked_at % _BACKSTOP_GRID_SECONDS]
        if recheck := state.presence.recheck_after:
            delays.append(recheck)
        result.look_again_at = looked_at + min(delays)

    def _moved_to(
        self, target: SessionTarget, state: SessionState, waits: SessionWaits
    ) -> str | None:
        """Every watch follows a running turn. `done` also follows for the work that is to come."""
        turns, work = state.turns, target.work or Work()
        if turns.running or not turns.moved_to:
            return turns.moved_to
        pause = turns.pause()
        has_wake = any(wake.follows and wake.since >= work.since for wake in waits.wakes)
        goes_on = not work.is_open or pause.jobs or pause.queued or has_wake
        return turns.moved_to if self._done and goes_on else None


class _PresentEvents:
    """Adds to a result what is due now, and notes how long the rest will take."""

    def __init__(self, result: ReadResult, target: SessionTarget) -> None:
        self.target = target
        self.delays: list[float] = []
        self._result = result
        if not result.events:
            result.start = target

    @property
    def has_answer(self) -> bool:
        return any(item.event.kind is EventKind.DONE for item in self._result.events)

    def add(self, step: WorkStep | None, *, imminent: bool | None = None) -> None:
        if step is None:
            return
        after, event, due_in = step
        if due_in > 0:
            self.delays.append(due_in)
            self._result.is_due_soon |= due_in <= 2 * HOLD_SECONDS if imminent is None else imminent
            return
        self.target = after
        if event:
            self._result.events.append(PendingEvent(event, after))
        elif not self._result.events:
            self._result.start = after

    def add_state_event(self, state_event: StateEvent) -> None:
        (event, cause, due_in, imminent), target = state_event, self.target
        if not event.kind.is_state:
            after = replace(target, ended=cause)
        else:
            after = target.with_cause(event.kind, cause)
        if after != target:
            event = replace(event, already=state_event.key in target.already)
            after = replace(after, already=tuple(x for x in target.already if x != state_event.key))
            self.add(WorkStep(after, event, due_in), imminent=imminent)


def add_labels(items: list[PendingEvent], name: str | None, watch: Watch) -> list[PendingEvent]:
    """The events with their session's name and pid, and up to the first end its predecessor."""
    found, is_named = [], False
    last_kind = EventKind.DONE if watch.wants(Condition.DONE) else EventKind.TURN_END
    for event, after in items:
        assert isinstance(after, SessionTarget)
        predecessor = None if is_named else unpack_id(after.predecessor) or None
        pid = after.process.pid if after.process else None
        is_named = is_named or event.kind is last_kind
        event = replace(event, name=name, pid=pid, predecessor_id=predecessor)
        found.append(PendingEvent(event, replace(after, predecessor=b"") if is_named else after))
    return found


def _without_past_causes(target: SessionTarget, state: SessionState) -> SessionTarget:
    """A state that is seen to be over fires anew, even if its next cause looks the same."""
    presence = state.presence
    if not (target.causes and presence.is_live):
        return target
    if not (state.pending_prompt or presence.prompts_hidden_because):
        target = target.with_cause(Condition.BLOCKED, None)
    return target.with_cause(Condition.EXIT, None)
