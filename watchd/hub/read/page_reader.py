"""What one page of a stream holds for one waiter. No I/O."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from watchd.api.events import TargetInfo
from watchd.errors import NotFound, Unavailable
from watchd.hub.db.streams import StreamPage
from watchd.hub.payloads import ActiveState, SentEvent, SentStatus
from watchd.hub.read import work
from watchd.hub.read.staleness import Staleness
from watchd.model import STATE_CONDITIONS, Condition, Event, EventKind, GapReason, Outcome, State
from watchd.store.signals import KEEP_SECONDS
from watchd.watch.caveats import check_reasons
from watchd.watch.cursor import MAX_EVENTS, HubTarget, Watch, is_channel, unpack_id
from watchd.watch.events import conditions_met_by
from watchd.watch.sources.base import Loss, PendingEvent, ReadResult

_REPOSITION_SECONDS = 1.2  # A wait with a timeout of zero allows a little longer than this.
_NO_POSITION = -1


class PageReader:
    """Turns a page into a waiter's events: first the logged ones, then the present states."""

    def __init__(self, page: StreamPage, staleness: Staleness, watch: Watch) -> None:
        #: The page was full, and none of it was news.
        self.needs_next_page = False
        self._page, self._staleness, self._watch = page, staleness, watch
        self._work = page.status.work_for(watch)

    def read(self, target: HubTarget) -> ReadResult:
        result = self._read(target)
        result.events = _with_predecessor(result.events, self._watch)
        result.is_due_soon |= self._staleness.is_pending
        return result

    def _read(self, target: HubTarget) -> ReadResult:
        page, staleness = self._page, self._staleness
        is_heard = time.monotonic() < page.silent_at
        result = ReadResult(target_status_of(target, page, is_heard=is_heard), target)
        present = replace(target, store=bytes.fromhex(page.identity), stream=page.id)
        if (reason := _gap_reason(target, present, page)) or target.after == _NO_POSITION:
            self._reposition(result, reason, present)
            return result
        if target.skips_before > page.now - KEEP_SECONDS:  # What has expired is older still.
            present = replace(present, after=max(present.after, page.expired))
        if present.after < page.expired:
            result.loss = Loss(None, replace(present, after=page.expired))
            return result
        if page.id and not is_channel(target):
            self._check_support(target)
        if not (page.is_ready or is_channel(target)) and is_heard:
            # A machine sends an old session's events only when it is asked.
            staleness.needs_reply.set()
            if page.id and not page.last and staleness.reply and not staleness.reply.is_shared:
                result.loss = Loss(GapReason.DELETED, _after_gap(present, _NO_POSITION))
                return result
        result.start = work.with_holder(present, self._work) if is_heard else present
        if not (tip := self._collect(result, result.start)):
            return result
        if page.problem and (is_heard or page.has_left) and not result.events:
            raise Unavailable(f"{target.name}: {page.problem}")
        tip = _without_past_states(tip, page.status, self._watch) if is_heard else tip
        if not result.events:
            result.start = tip
        if is_heard:
            result.look_again_at = page.silent_at
            result.events += self._present_events(result, tip)
        if (move := page.status.move_for(self._watch)) and not result.events:
            result.found = work.with_turn(tip, move, page.clock)
        return result

    def _reposition(self, result: ReadResult, reason: GapReason | None, present: HubTarget) -> None:
        """Moves a cursor past a loss, such as a restore of the database.

        The machine sends again what was lost, and none of that is news. So the cursor waits for
        its reply. If that is slow, it gets no position now, and a second gap later.
        """
        page, staleness, reply = self._page, self._staleness, self._staleness.reply
        if is_channel(present) or (reply and reply.is_shared and page.is_ready):
            result.loss = Loss(reason or GapReason.STORE_RESET, _after_gap(present, page.last))
            return
        if not reason and (page.has_left or (reply and not reply.is_shared)):
            raise NotFound(f"{present.name} is no longer shared. See `ccwatch ps --hub`.")
        staleness.needs_reply.set()
        given_up_at = staleness.first.fetched_at + _REPOSITION_SECONDS
        if reason and (time.monotonic() >= given_up_at or reply or page.has_left):
            result.loss = Loss(reason, _after_gap(present, _NO_POSITION))
        elif reason:
            result.look_again_at = given_up_at

    def _check_support(self, target: HubTarget) -> None:
        page, staleness = self._page, self._staleness
        if not target.stream:
            check_reasons(target.name, page.status.unsupported, self._watch, any_will_do=True)
        if self._watch.wants(Condition.DONE) and not page.status.has_done:
            staleness.needs_reply.set()  # The status may be from before its machine was upgraded.
            if staleness.reply and not staleness.reply.asked_at:
                raise work.too_old_for_done(target.name)

    def _collect(self, result: ReadResult, target: HubTarget) -> HubTarget | None:
        """Adds the stored events. Gives the tip, unless a limit, a gap or a move comes first."""
        page = self._page
        for sequence, gap, move, event in page.entries:
            if sequence <= target.after:
                continue
            if move and move.seen_at > target.since:
                result.found = None if result.events else work.with_terminal(target, move)
                return None
            if not (move or event):
                result.loss = Loss(gap, _after_gap(target, sequence)) if gap else None
                return None
            target, is_news = replace(target, after=sequence), True
            if event and event.kind in work.WORK_ENDS:
                target, is_news = work.at_work_end(target, event, self._work)
            if event and is_news:
                target = replace(target, skips_before=0.0)
                result.events.append(PendingEvent(self._as_wanted(event), target))
            elif not result.events:
                result.start = target
        if len(page.entries) < MAX_EVENTS:
            return replace(target, after=page.last)
        self.needs_next_page = result.is_due_soon = not result.events
        return None

    def _as_wanted(self, sent: SentEvent) -> Event:
        event, watch = sent.to_event(), self._watch
        if event.kind is EventKind.MESSAGE:
            return replace(event, matched=conditions_met_by(event.excerpt or "", watch))
        if event.kind is EventKind.BLOCKED:
            matched = tuple(filter(watch.wants, (Condition.BLOCKED, Condition.DONE)))
            return replace(event, matched=matched)
        return event

    def _present_events(self, result: ReadResult, target: HubTarget) -> list[PendingEvent]:
        events = []
        has_answer = any(item.event.kind is EventKind.DONE for item in result.events)
        if self._watch.wants(Condition.DONE):
            result.is_due_soon = self._work.is_settling
            if found := work.due_state(target, self._work):
                active, after = found
                is_gone = active.event.outcome is Outcome.GONE
                if not (is_gone and has_answer) and self._is_due(active, target):
                    events.append(PendingEvent(active.event.to_event(), target := after))
                    has_answer = has_answer or is_gone
        return events + list(self._state_events(target, has_answer=has_answer))

    def _is_due(self, active: ActiveState, target: HubTarget) -> bool:
        page, staleness = self._page, self._staleness
        if active.event.outcome is Outcome.GONE and target.gone_from:
            # A process can open a session without a write, so only its machine can say.
            return staleness.has_reply_since(page.fetched_at + target.gone_from - page.now)
        if staleness.needs_confirming(active, page):
            staleness.needs_reply.set()
            return False
        return True

    def _state_events(self, target: HubTarget, *, has_answer: bool) -> Iterator[PendingEvent]:
        page, staleness = self._page, self._staleness
        active_states = {str(each.event.kind): each for each in page.status.active_states}
        if self._watch.wants(Condition.STALLED):
            staleness.needs_reply.set()
            stall = staleness.reply.stall if staleness.reply else None
            if stall and stall.quiet_for >= self._watch.stalled:
                active_states[Condition.STALLED] = stall.state_after(self._watch.stalled)
        for kind in STATE_CONDITIONS:
            # What blocks a session after its work was done is for the next wait to tell.
            is_for_done = kind is Condition.BLOCKED and self._watch.wants_blocked and not has_answer
            if not (self._watch.wants(kind) or is_for_done):
                continue
            if (active := active_states.get(kind)) is None or active.cause == target.cause(kind):
                continue
            if not self._is_due(active, target):
                continue
            event = replace(
                self._as_wanted(active.event),
                host=target.host,
                project_key=page.project_key,
                already=active.key in target.already,
            )
            already = tuple(each for each in target.already if each != active.key)
            target = replace(target.with_cause(kind, active.cause), already=already)
            yield PendingEvent(event, target)


def target_status_of(target: HubTarget, page: StreamPage | None, *, is_heard: bool) -> TargetInfo:
    if is_channel(target):
        return {"channel": target.name}
    state = page.status.state if page and is_heard else State.UNKNOWN
    status: TargetInfo = {"session_id": target.session_id, "host": target.host}
    if page and page.provider:
        status["provider"] = page.provider
    if page and page.project_key:
        status["project_key"] = page.project_key
    return status | {"state": State.EXPECTED if page and not page.id else state}


def _gap_reason(target: HubTarget, present: HubTarget, page: StreamPage) -> GapReason | None:
    """Why the cursor's position means nothing in this stream, if that is so."""
    if target.store != present.store:
        return GapReason.STORE_RESET
    if target.stream not in (0, present.stream) and not is_channel(target):  # It was purged.
        return GapReason.REPLACED if present.stream else GapReason.DELETED
    is_other = target.stream not in (0, present.stream) or target.after > page.last
    return GapReason.STORE_RESET if is_other else None


def _after_gap(target: HubTarget, after: int) -> HubTarget:
    """The work's end may be among what was lost."""
    return replace(target, after=after, background_reported=False, ended=b"")


def _with_predecessor(events: list[PendingEvent], watch: Watch) -> list[PendingEvent]:
    """Events name the session that this one took over from, up to the first end."""
    found, is_named = [], False
    last_kind = EventKind.DONE if watch.wants(Condition.DONE) else EventKind.TURN_END
    for event, after in events:
        assert isinstance(after, HubTarget)
        if after.predecessor and not is_named:
            event = replace(event, predecessor_id=unpack_id(after.predecessor))
        is_named = is_named or event.kind is last_kind
        found.append(PendingEvent(event, replace(after, predecessor=b"") if is_named else after))
    return found


def _without_past_states(target: HubTarget, status: SentStatus, watch: Watch) -> HubTarget:
    """A state that is seen to be over fires anew, even if its next cause looks the same."""
    state = status.state
    if status.works and not watch.wants(Condition.STALLED):  # A stall is in no status.
        lasting = {each.key for each in status.active_states}
        target = replace(target, already=tuple(filter(lasting.__contains__, target.already)))
    if state in (State.RUNNING, State.IDLE):
        target = target.with_cause(Condition.BLOCKED, None)
    if state in (State.RUNNING, State.IDLE, State.BLOCKED):
        target = target.with_cause(Condition.EXIT, None)
    return target
