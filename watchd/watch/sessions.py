"""Reading a session for one waiter."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from watchd.errors import Unavailable, is_shortage
from watchd.model import Condition, Damage, Event, GapReason, Message, State, TurnEnd
from watchd.providers.base import Step
from watchd.providers.roster import Session
from watchd.tail.marks import Gap
from watchd.tail.notify import Callback
from watchd.watch import events
from watchd.watch.cursor import SessionTarget, Watch, token
from watchd.watch.feeds import Feeds
from watchd.watch.source import MAX_EVENTS, Break, Item, Reading
from watchd.watch.standing import Standing
from watchd.watch.trail import Trail

_GRACE_SECONDS = 0.2  # A move, a copy or a compression looks like a gap while it is under way.
_BACKSTOP_SECONDS = 60.0
_BACKSTOP_GRID_SECONDS = 5.0  # Looks that fall together cost less than as many lone wake-ups.


def view_of(session: Session, state: State) -> dict[str, Any]:
    return {"session_id": session.id, "provider": session.provider.name, "state": state}


def unreadable(error: OSError) -> Unavailable:
    if is_shortage(error):
        return Unavailable.of_fault(error)
    return Unavailable(
        f"Cannot read {error.filename or 'a transcript'}: {error.strerror}. "
        "Put that right and try again; nothing was consumed."
    )


class SessionSource(ExitStack):
    def __init__(self, session: Session, watch: Watch, feeds: Feeds, bell: Callback) -> None:
        super().__init__()
        self._session = session
        self._watch = watch
        self._feed = self.enter_context(feeds.joined(session, bell))
        if watch.wants(Condition.BLOCKED):
            self._feed.askers.add(bell)
            self.callback(self._feed.askers.discard, bell)
        self._trail: Trail | None = None
        #: A gap that is waiting out its grace, and when that ends.
        self._suspect: tuple[object, float] | None = None

    async def read(self, target: SessionTarget, as_of: float) -> Reading:
        try:
            try:
                reading = await self._read(target, as_of)
            except Gap as gap:
                return await self._at_gap(target, gap)
        except OSError as error:
            raise unreadable(error) from error
        self._suspect = None
        return reading

    async def _read(self, target: SessionTarget, listed_as_of: float) -> Reading:
        as_of = max(listed_as_of, self._feed.changed_at)
        ask_prompts = self._trail is None or bool(self._feed.askers)
        while True:
            trail = self._trail = self._feed.trail_for(target.position, self._trail)
            async with trail.lock:
                if not trail.knows(target.position):
                    continue
                stale = trail.lookout.looked_at < as_of or ask_prompts > trail.asked_prompts
                if stale or trail.behind:
                    advance = partial(trail.advance, ask_prompts=ask_prompts)
                    await anyio.to_thread.run_sync(advance, target.position, as_of, listed_as_of)
                self._feed.follow(trail.lookout.reader.cues | trail.lookout.presence.cues)
                return self._reading(trail, replace(target, lost=False))

    def _reading(self, trail: Trail, target: SessionTarget) -> Reading:
        standing = trail.lookout.standing
        reading = Reading(view_of(self._session, standing.state), target)
        if not self._collect(reading, target, trail.steps_after(target.position)):
            return reading
        target = replace(target, position=trail.tip, skip=0)
        if trail.behind:
            reading.view["state"], reading.behind = State.UNKNOWN, True
        else:
            target = _without_past_causes(target, standing)
        if not reading.items:
            reading.start = target
        if not trail.behind:
            reading.standing = standing
            self._add_findings(reading, target, standing, trail.lookout.looked_at)
        return reading

    def _collect(self, reading: Reading, target: SessionTarget, steps: list[Step]) -> bool:
        """Add the transcript's events. False if a limit or damage stops that before the tip."""
        skip = target.skip
        for step in steps:
            for count, entry in enumerate(step.entries[skip:], skip + 1):
                event = self._event_of(entry, target)
                if event is None and not isinstance(entry, Damage):
                    continue
                if count == len(step.entries):
                    after = replace(target, position=step.after, skip=0)
                else:
                    after = replace(target, position=step.before, skip=count)
                if event is None:
                    reading.broken = Break(GapReason.CORRUPT, after)
                    return False
                reading.items.append(Item(event, after))
                if len(reading.items) == MAX_EVENTS:
                    return False
            skip = 0
        return True

    def _event_of(self, entry: object, target: SessionTarget) -> Event | None:
        if isinstance(entry, Message):
            return events.message_event(self._session, entry, self._watch)
        if isinstance(entry, TurnEnd) and self._watch.wants(Condition.TURN_END):
            reported = token(entry.id) == target.ended
            return None if reported else events.end_event(self._session, entry)
        return None

    def _add_findings(
        self, reading: Reading, target: SessionTarget, standing: Standing, looked_at: float
    ) -> None:
        waits = [_BACKSTOP_SECONDS - looked_at % _BACKSTOP_GRID_SECONDS]
        recheck = standing.presence.recheck_after
        if recheck and (self._watch.wants(Condition.BLOCKED) or standing.presence.pid is None):
            waits.append(recheck)
        findings = events.findings(self._session, standing, self._watch, target.position)
        for event, cause, wait, imminent in findings:
            is_end = event.kind is Condition.TURN_END
            if cause == (target.ended if is_end else target.cause(event.kind)):
                continue
            if wait > 0:
                waits.append(wait)
                reading.settling |= imminent
                continue
            target = (
                replace(target, ended=cause) if is_end else target.with_cause(event.kind, cause)
            )
            reading.items.append(Item(event, target))
        reading.look_again = looked_at + min(waits)

    async def _at_gap(self, target: SessionTarget, gap: Gap) -> Reading:
        reading = Reading(view_of(self._session, State.UNKNOWN), target)
        now = time.monotonic()
        if target.lost and gap.reason is GapReason.DELETED and not gap.others_remain:
            reading.look_again = now + _BACKSTOP_SECONDS
            return reading
        if self._suspect is None or self._suspect[0] != (gap.reason, gap.size):
            self._suspect = (gap.reason, gap.size), now + _GRACE_SECONDS
        if now < self._suspect[1]:
            reading.look_again, reading.settling = self._suspect[1], True
        elif target.lost:  # Another transcript has taken the deleted one's place, and is all new.
            reading.start, reading.behind = replace(target, position=b"", skip=0, lost=False), True
        else:
            fresh = await anyio.to_thread.run_sync(self._at_present_end, target)
            reading.broken = Break(gap.reason, fresh)
        return reading

    def _at_present_end(self, target: SessionTarget) -> SessionTarget:
        reader = self._session.provider.reader(self._session.id)
        try:
            reader.seek_end()
        except Gap:
            return replace(target, lost=True)  # The mark stays, in case the file is put back.
        return replace(target, position=reader.position, skip=0)


def _without_past_causes(target: SessionTarget, standing: Standing) -> SessionTarget:
    """A state that is seen to be over fires anew, even if its next cause looks the same."""
    presence = standing.presence
    if not (target.causes and presence.is_live):
        return target
    if not (standing.blockage or presence.prompts_hidden_because):
        target = target.with_cause(Condition.BLOCKED, None)
    return target.with_cause(Condition.EXIT, None)
