"""Reading a session for one waiter."""

import dataclasses
import time
from contextlib import ExitStack
from functools import partial

from anyio import to_thread
from msgspec.structs import replace

from watchd.api.events import TargetInfo
from watchd.discovery.registry import SessionRef
from watchd.errors import Unavailable, is_shortage
from watchd.model import Condition, GapReason, State
from watchd.providers.reading import Step
from watchd.tail.marks import Gap
from watchd.tail.notify import Callback
from watchd.watch.cursor import SessionTarget, Watch, Work, unpack_id
from watchd.watch.shared_reader import SessionObserver, SharedReader
from watchd.watch.sources.base import Loss, ReadResult
from watchd.watch.sources.collector import BACKSTOP_SECONDS, EventCollector, add_labels
from watchd.watch.state import SessionState
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.events import DoneEvents
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import ProcessEnds

_GRACE_SECONDS = 0.2  # A move, a copy or a compression looks like a gap while it is under way.
_POLL_SECONDS = 0.5  # For what gives no cue: a new child process, and another session's state.


def session_status(session: SessionRef, state: State) -> TargetInfo:
    return {"session_id": session.id, "provider": session.provider.name, "state": state}


def unreadable(error: OSError) -> Unavailable:
    if is_shortage(error):
        return Unavailable.of_fault(error)
    return Unavailable(
        f"Cannot read {error.filename or 'a transcript'}: {error.strerror}. "
        "Put that right and try again; nothing was consumed."
    )


class SessionSource(ExitStack):
    """One session, as one wait reads it. It shares the reading with the session's other waiters."""

    def __init__(
        self, session: SessionRef, watch: Watch, subscriptions: Subscriptions, on_change: Callback
    ) -> None:
        super().__init__()
        self._session, self._watch, self._on_change = session, watch, on_change
        self._subscription = self.enter_context(subscriptions.join(session, on_change))
        if watch.wants_blocked:
            self._subscription.wants_blocked.add(on_change)
            self.callback(self._subscription.wants_blocked.discard, on_change)
        self._own_waits = None
        if watch.wants_blocked or watch.wants(Condition.IDLE):
            self._own_waits = subscriptions.own_waits
            self.enter_context(subscriptions.own_waits.listening(session, on_change))
        self._waits = SessionWaits()
        self._done = DoneEvents(session, watch) if watch.wants(Condition.DONE) else None
        self._process_ends = ProcessEnds()
        self._own_cues = subscriptions.notifier.subscribe(on_change)
        self.callback(self._own_cues.close)
        self._opened_at = time.monotonic()
        self._reader: SharedReader | None = None
        #: For the time in which the session has no transcript.
        self._observer: SessionObserver | None = None
        #: The end of the session from which the open work has moved here.
        self._earlier: SessionObserver | None = None
        #: A gap that is waiting out its grace, and when that ends.
        self._pending_gap: tuple[object, float] | None = None

    async def read(self, target: SessionTarget, as_of: float) -> ReadResult:
        target = self._process_ends.look(target)
        moved_from = [unpack_id(each) for each in (target.work or Work()).moved_from]
        if self._own_waits:
            self._waits = await self._own_waits.of(self._session, self._opened_at, moved_from)
        if moved_from and self._earlier is None:
            earlier = SessionRef(self._session.provider, moved_from[-1])
            self._earlier = await to_thread.run_sync(SessionObserver.at_end, earlier)
        try:
            try:
                result = await self._read(target, as_of)
            except Gap as gap:
                return await self._at_gap(target, gap)
        except OSError as error:
            raise unreadable(error) from error
        self._pending_gap = None
        self._follow(result)
        return result

    def _follow(self, result: ReadResult) -> None:
        """Subscribe to the cues that concern this waiter alone."""
        assert isinstance(result.start, SessionTarget)
        cues = self._process_ends.cues(result.start)
        if self._own_waits and result.state and result.state.wakes:
            cues |= {self._own_waits.store_path}
        if self._own_cues.follow(cues):
            self._on_change()
        is_unseen = result.state and not result.state.presence.is_live
        if self._waits.may_deadlock or (is_unseen and self._process_ends.may_have_new_children):
            soon = time.monotonic() + _POLL_SECONDS
            result.look_again_at = min(result.look_again_at or soon, soon)

    async def _read(self, target: SessionTarget, listed_as_of: float) -> ReadResult:
        # What has ended outside the transcript counts only if the file is read after that.
        cued_at = self._subscription.changed_at
        as_of = max(listed_as_of, cued_at, self._process_ends.noticed_at)
        if self._waits.wakes:
            as_of = time.monotonic()
        if target.unwritten and (observer := await to_thread.run_sync(self._observe_unwritten)):
            self._subscription.follow(observer.presence.cues)
            return await self._collect(target, observer, [], behind=False)
        target = replace(target, lost=False, unwritten=False)
        ask_prompts = self._reader is None or bool(self._subscription.wants_blocked)
        while True:
            reader = self._reader = self._subscription.reader_for(
                target.position, self._reader, all_jobs=self._watch.needs_jobs
            )
            async with reader.lock:
                if not reader.knows(target.position):
                    continue
                observer = reader.observer
                stale = observer.looked_at < as_of or ask_prompts > reader.asked_prompts
                if stale or reader.behind or reader.observed_as_of < cued_at:
                    advance = partial(reader.advance, ask_prompts=ask_prompts)
                    await to_thread.run_sync(advance, target.position, as_of, listed_as_of)
                self._subscription.follow(observer.reader.cues | observer.presence.cues)
                steps = reader.steps_after(target.position)
                return await self._collect(target, observer, steps, behind=reader.behind)

    def _observe_unwritten(self) -> SessionObserver | None:
        """A look at a session with no transcript; None once it has one. It blocks."""
        provider, session_id = self._session
        observer = self._observer = self._observer or SessionObserver(self._session)
        observer.begin()
        provider.refresh(observer.looked_at, session_id)
        if session_id in provider.files:
            return None
        observer.observe(observer.looked_at, ask_prompts=False)
        return observer

    async def _collect(
        self, target: SessionTarget, observer: SessionObserver, steps: list[Step], *, behind: bool
    ) -> ReadResult:
        session, watch, waits = self._session, self._watch, self._waits
        state = self._process_ends.apply_to(observer.state, target)
        state = waits.apply_to(self._with_inherited_pause(state, target.work))
        result = ReadResult(session_status(session, state.summary), target)
        collector = EventCollector(session, watch, self._done, state, waits, result, target)
        if await collector.add_steps(steps, observer.reader.position, behind=behind):
            if behind:
                result.target_status["state"], result.behind = State.UNKNOWN, True
                result.start = result.start if result.events else collector.target
            else:
                await collector.add_present(observer.looked_at)
        if result.events:
            result.events = add_labels(result.events, observer.name, self._watch)
        return result

    def _with_inherited_pause(self, state: SessionState, work: Work | None) -> SessionState:
        """Copied history gives no turn, so work that moved between turns has no pause here."""
        if not (work and work.moved_from and self._earlier) or state.turns.started:
            return state
        turns = self._earlier.reader.turns
        may_be_starting = not state.presence.is_live and state.now < work.gone_from
        if turns.running or turns.queued or state.turns.last or may_be_starting:
            return state
        return dataclasses.replace(state, inherited=turns.pause())

    async def _at_gap(self, target: SessionTarget, gap: Gap) -> ReadResult:
        """Report a gap once it has outlasted its grace."""
        result = ReadResult(session_status(self._session, State.UNKNOWN), target)
        now = time.monotonic()
        if target.lost and gap.reason is GapReason.DELETED and not gap.others_remain:
            result.look_again_at = now + BACKSTOP_SECONDS
            return result
        if self._pending_gap is None or self._pending_gap[0] != (gap.reason, gap.size):
            self._pending_gap = (gap.reason, gap.size), now + _GRACE_SECONDS
        if now < self._pending_gap[1]:
            result.look_again_at, result.is_due_soon = self._pending_gap[1], True
        elif target.lost:  # Another transcript has taken the deleted one's place, and is all new.
            result.start, result.behind = replace(target, position=b"", skip=0, lost=False), True
        else:
            fresh = await to_thread.run_sync(self._at_present_end, target)
            result.loss = Loss(gap.reason, fresh)
        return result

    def _at_present_end(self, target: SessionTarget) -> SessionTarget:
        reader = self._session.provider.reader(self._session.id)
        # The work's end may be among what was lost, so no later record may pass for it.
        target = replace(target, work=target.work and Work(time.time(), holder=target.work.holder))
        try:
            reader.seek_end()
        except Gap:
            return replace(target, lost=True)  # The mark stays, in case the file is put back.
        return replace(target, position=reader.position, skip=0)
