"""A session's events for one waiter: first those of its transcript, then those of its state."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Damage, Event, EventKind, GapReason, Message, TurnEnd, TurnStart
from watchd.providers.reading import Step
from watchd.watch import events
from watchd.watch.cursor import MAX_EVENTS, SessionTarget, Watch, Work, token, unpack_id
from watchd.watch.sources.base import Loss, PendingEvent, ReadResult
from watchd.watch.state import HOLD_SECONDS, SessionState
from watchd.watch.work.events import DoneEvents, WorkStep
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import with_holder

BACKSTOP_SECONDS = 60.0  # A session is read this often even if no cue comes.
_BACKSTOP_GRID_SECONDS = 5.0  # Looks that fall together cost less than as many lone wake-ups.


@dataclass(slots=True)
class EventCollector:
    """Adds to the result of one read the events that a watch asks for."""

    session: SessionRef
    watch: Watch
    #: None unless the watch is on `done`.
    done: DoneEvents | None
    state: SessionState
    waits: SessionWaits
    result: ReadResult
    #: The target once all that has been added is consumed.
    target: SessionTarget
    #: The seconds after which something that is not due yet will be.
    _delays: list[float] = field(default_factory=list)

    async def add_steps(self, steps: list[Step], end: bytes, *, behind: bool) -> bool:
        """Add the events of those steps, which lead to ``end``. False if it stops early."""
        target, skip = self.target, self.target.skip
        done, result, state, waits = self.done, self.result, self.state, self.waits
        for number, step in enumerate(steps, 1):
            # A cursor's `skip` counts starts only if its watch has a use for them.
            entries = [x for x in step.entries if done or not isinstance(x, TurnStart)]
            for index, entry in enumerate(entries[skip:], skip):
                if done and isinstance(entry, TurnStart):
                    target = replace(target, position=step.before, skip=index)
                    target, event, _ = await done.at_start(target, entry, state, waits)
                    if event:  # That ended the earlier work. The turn now opens the next.
                        result.events.append(PendingEvent(event, target))
                        target, _, _ = await done.at_start(target, entry, state, waits)
                    continue
                if done and isinstance(entry, Damage):
                    target = replace(target, position=step.before, skip=index)
                    later = chain(entries[index:], *(each.entries for each in steps[number:]))
                    if ended := await self._end_before_damage(done, target, later, behind=behind):
                        if ended.due_in > 0:
                            result.look_again_at = time.monotonic() + ended.due_in
                            return False
                        if ended.event:
                            result.events.append(PendingEvent(ended.event, target := ended.after))
                event = self._event_of(entry, target)
                if done and isinstance(entry, TurnEnd):
                    target = done.at_end(target, entry)
                if index + 1 == len(entries):
                    target = replace(target, position=step.after, skip=0)
                else:
                    target = replace(target, position=step.before, skip=index + 1)
                if isinstance(entry, Damage):
                    result.loss = Loss(GapReason.CORRUPT, target)
                    return False
                if event:
                    result.events.append(PendingEvent(event, target))
                if len(result.events) >= MAX_EVENTS:
                    return False
            skip = 0
        self.target = replace(target, position=end, skip=0)
        return True

    async def _end_before_damage(
        self, done: DoneEvents, target: SessionTarget, later: Iterable[object], *, behind: bool
    ) -> WorkStep | None:
        """The end of the open work, unless a damaged line in its pause may have held more of it.

        Where the agent records no queue, that line may have been the start of a queued turn.
        """
        following = next((each for each in later if not isinstance(each, Damage)), None)
        if isinstance(following, TurnStart):
            if following.before.records_queue or not following.is_under_way:
                return await done.at_start(target, following, self.state, self.waits)
        elif following is None and not (behind or self.state.turns.running):
            pause = self.state.present_pause and self.state.present_pause.pause
            if pause and (pause.records_queue or pause.left) and not pause.jobs:
                return await done.at_present(target, self.state, self.waits)
        return None

    def _event_of(self, entry: object, target: SessionTarget) -> Event | None:
        if isinstance(entry, Message):
            return events.message_event(self.session, entry, self.watch)
        if isinstance(entry, TurnEnd) and self.watch.wants(Condition.TURN_END):
            reported = token(entry.id) == target.ended
            return None if reported else events.end_event(self.session, entry)
        return None

    async def add_present(self, looked_at: float) -> None:
        """Add what is true at the end of the transcript, and say when to look again."""
        done, result, state = self.done, self.result, self.state
        target = _without_past_causes(self.target, state)
        if done:
            target = with_holder(done.at_tip(target, state), state.presence)
        result.state = state
        moved_to = result.moved_to = self._moved_to(target.work or Work())
        state_events = list(events.state_events(self.session, state, self.watch, target.position))
        if moved_to and state.turns.running:
            state_events = []
        lasting = {found.key for found in state_events}
        already = tuple(key for key in target.already if key in lasting)
        self._add(WorkStep(replace(target, already=already)))
        for found in state_events:
            if found.event.kind is EventKind.TURN_END:
                self._add_state_event(found)
        if done and not moved_to:
            self._add(await done.at_present(self.target, state, self.waits))
            if not self._has_answer:
                self._add(done.gone(self.target, state))
        for found in state_events:
            # What blocks a session after its work was done is for the next wait to tell.
            is_later = self._has_answer and found.event.matched == (Condition.DONE,)
            if found.event.kind is not EventKind.TURN_END and not is_later:
                self._add_state_event(found)
        backstop = BACKSTOP_SECONDS - looked_at % _BACKSTOP_GRID_SECONDS
        recheck = state.presence.recheck_after or backstop
        result.look_again_at = looked_at + min(backstop, recheck, *self._delays)

    def _moved_to(self, work: Work) -> str | None:
        """Every watch follows a running turn. `done` also follows for the work that is to come."""
        turns = self.state.turns
        if turns.running or not turns.moved_to:
            return turns.moved_to
        pause = turns.pause()
        has_wake = any(wake.follows and wake.since >= work.since for wake in self.waits.wakes)
        goes_on = not work.is_open or pause.jobs or pause.queued or has_wake
        return turns.moved_to if self.done and goes_on else None

    @property
    def _has_answer(self) -> bool:
        return any(item.event.kind is EventKind.DONE for item in self.result.events)

    def _add(self, step: WorkStep | None, *, imminent: bool | None = None) -> None:
        """Take the step if it is due, and otherwise note how long that will be."""
        if step is None:
            return
        after, event, due_in = step
        if due_in > 0:
            self._delays.append(due_in)
            self.result.is_due_soon |= due_in <= 2 * HOLD_SECONDS if imminent is None else imminent
            return
        self.target = after
        if event:
            self.result.events.append(PendingEvent(event, after))
        elif not self.result.events:
            self.result.start = after

    def _add_state_event(self, found: events.StateEvent) -> None:
        (event, cause, due_in, imminent), target = found, self.target
        if event.kind.is_state:
            after = target.with_cause(event.kind, cause)
        else:
            after = replace(target, ended=cause)
        if after != target:
            event = replace(event, already=found.key in target.already)
            after = replace(after, already=tuple(x for x in target.already if x != found.key))
            self._add(WorkStep(after, event, due_in), imminent=imminent)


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
