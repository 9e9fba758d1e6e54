"""Reading a session for one waiter."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import Unavailable, is_shortage
from watchd.model import Condition, GapReason, State
from watchd.providers.base import Step
from watchd.tail.marks import Gap
from watchd.tail.notify import Callback
from watchd.watch.cursor import SessionTarget, Watch, Work
from watchd.watch.shared_reader import SessionObserver, SharedReader
from watchd.watch.sources.base import Loss, ReadResult
from watchd.watch.sources.collector import BACKSTOP_SECONDS, Collector, labelled
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import ProcessEnds

_GRACE_SECONDS = 0.2  # A move, a copy or a compression looks like a gap while it is under way.
_POLL_SECONDS = 0.5  # For what gives no cue: a new child process, and another session's state.


def view_of(session: SessionRef, state: State) -> dict[str, Any]:
    return {"session_id": session.id, "provider": session.provider.name, "state": state}


def unreadable(error: OSError) -> Unavailable:
    if is_shortage(error):
        return Unavailable.of_fault(error)
    return Unavailable(
        f"Cannot read {error.filename or 'a transcript'}: {error.strerror}. "
        "Put that right and try again; nothing was consumed."
    )


class SessionSource(ExitStack):
    def __init__(
        self, session: SessionRef, watch: Watch, feeds: Subscriptions, bell: Callback
    ) -> None:
        super().__init__()
        self._session, self._watch, self._bell = session, watch, bell
        self._feed = self.enter_context(feeds.joined(session, bell))
        if watch.wants_blocked:
            self._feed.askers.add(bell)
            self.callback(self._feed.askers.discard, bell)
        self._own_waits = None
        if watch.wants_blocked or watch.wants(Condition.IDLE):
            self._own_waits = feeds.own_waits
            self.enter_context(feeds.own_waits.listening(session, bell))
        self._collector = Collector(session, watch)
        self._process_ends = ProcessEnds()
        self._subscription = feeds.notifier.subscribe(bell)
        self.callback(self._subscription.close)
        self._opened_at = time.monotonic()
        self._trail: SharedReader | None = None
        #: For the time in which the session has no transcript.
        self._lookout: SessionObserver | None = None
        #: A gap that is waiting out its grace, and when that ends.
        self._suspect: tuple[object, float] | None = None

    async def read(self, target: SessionTarget, as_of: float) -> ReadResult:
        target = self._process_ends.look(target)
        waits = SessionWaits()
        if self._own_waits:
            waits = await self._own_waits.of(self._session, self._opened_at)
        try:
            try:
                reading = await self._read(target, waits, as_of)
            except Gap as gap:
                return await self._at_gap(target, gap)
        except OSError as error:
            raise unreadable(error) from error
        self._suspect = None
        self._follow(reading, waits)
        return reading

    def _follow(self, reading: ReadResult, waits: SessionWaits) -> None:
        """The cues that concern this waiter alone."""
        assert isinstance(reading.start, SessionTarget)
        cues = self._process_ends.cues(reading.start)
        if self._own_waits and reading.standing and reading.standing.wakes:
            cues |= {self._own_waits.store_path}
        if self._subscription.follow(cues):
            self._bell()
        is_unseen = reading.standing and not reading.standing.presence.is_live
        if waits.may_deadlock or (is_unseen and self._process_ends.may_have_new_children):
            soon = time.monotonic() + _POLL_SECONDS
            reading.look_again = min(reading.look_again or soon, soon)

    async def _read(
        self, target: SessionTarget, waits: SessionWaits, listed_as_of: float
    ) -> ReadResult:
        # What has ended outside the transcript counts only if the file is read after that.
        as_of = max(listed_as_of, self._feed.changed_at, self._process_ends.noticed_at)
        if waits.wakes:
            as_of = time.monotonic()
        if target.unwritten and (lookout := await anyio.to_thread.run_sync(self._unwritten)):
            self._feed.follow(lookout.presence.cues)
            return await self._reading(target, lookout, waits, [], behind=False)
        target = replace(target, lost=False, unwritten=False)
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
                steps = trail.steps_after(target.position)
                return await self._reading(target, trail.lookout, waits, steps, behind=trail.behind)

    def _unwritten(self) -> SessionObserver | None:
        """None once there is a transcript. Blocks."""
        provider, session_id = self._session
        lookout = self._lookout = self._lookout or SessionObserver(
            self._session, provider.reader(session_id)
        )
        lookout.begin()
        provider.refresh(lookout.looked_at, session_id)
        if session_id in provider.files:
            return None
        lookout.observe(lookout.looked_at, ask_prompts=False)
        return lookout

    async def _reading(
        self,
        target: SessionTarget,
        lookout: SessionObserver,
        waits: SessionWaits,
        steps: list[Step],
        *,
        behind: bool,
    ) -> ReadResult:
        standing = waits.applied_to(self._process_ends.applied_to(lookout.standing, target))
        reading = ReadResult(view_of(self._session, standing.state), target)
        if passed := await self._collector.add_steps(reading, target, steps, waits, standing):
            target = replace(passed, position=lookout.reader.position, skip=0)
            if behind:
                reading.view["state"], reading.behind = State.UNKNOWN, True
                reading.start = reading.start if reading.items else target
            else:
                await self._collector.add_present(reading, target, standing, lookout.looked_at)
        if reading.items:
            reading.items = labelled(reading.items, lookout.name, self._watch)
        return reading

    async def _at_gap(self, target: SessionTarget, gap: Gap) -> ReadResult:
        reading = ReadResult(view_of(self._session, State.UNKNOWN), target)
        now = time.monotonic()
        if target.lost and gap.reason is GapReason.DELETED and not gap.others_remain:
            reading.look_again = now + BACKSTOP_SECONDS
            return reading
        if self._suspect is None or self._suspect[0] != (gap.reason, gap.size):
            self._suspect = (gap.reason, gap.size), now + _GRACE_SECONDS
        if now < self._suspect[1]:
            reading.look_again, reading.settling = self._suspect[1], True
        elif target.lost:  # Another transcript has taken the deleted one's place, and is all new.
            reading.start, reading.behind = replace(target, position=b"", skip=0, lost=False), True
        else:
            fresh = await anyio.to_thread.run_sync(self._at_present_end, target)
            reading.broken = Loss(gap.reason, fresh)
        return reading

    def _at_present_end(self, target: SessionTarget) -> SessionTarget:
        reader = self._session.provider.reader(self._session.id)
        # The work's end may be among what was lost, so no later record may pass for it.
        target = replace(target, work=target.work and Work(time.time(), holder=target.work.holder))
        try:
            reader.seek_end()
        except Gap:
            return replace(target, lost=True)  # The mark stays, in case the file is put back.
        return replace(target, position=reader.position, skip=0)
