"""Reading a session elsewhere, or a `hub:` channel, for one waiter.

A read never waits for the database, which may be away while the wait's other targets are not.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.errors import NotFound, Unavailable, WatchError
from watchd.hub.membership import Refused
from watchd.hub.nudges import BEAT_SECONDS, Nudges, Reply
from watchd.hub.streams import Page, Streams, Want
from watchd.hub.values import GAP, Holding, Stall
from watchd.model import (
    STATE_CONDITIONS,
    Condition,
    Event,
    EventKind,
    GapReason,
    State,
    format_time,
    parse_time,
)
from watchd.tail.notify import Callback
from watchd.watch.arming import check_reasons
from watchd.watch.cursor import HubTarget, Watch, is_channel
from watchd.watch.events import conditions_met_by
from watchd.watch.source import MAX_EVENTS, Break, Item, Reading

_LOGGED = (Condition.SIGNAL, Condition.MESSAGE, Condition.TURN_END)
_STALL_SECONDS = 0.5
_PLACING_SECONDS = 1.2  # Within the overtime of a wait that only looks.
_UNPLACED = -1


@dataclass(eq=False)
class _Doubt:
    """What the hub had of a stream when this wait first read it may be out of date."""

    first: Page
    #: Set when the answer matters, and so has to be asked for.
    raised: anyio.Event = field(default_factory=anyio.Event)
    is_unanswered: bool = False
    #: The machine's latest reply, and the latest that a page has followed.
    newest: Reply | None = None
    reply: Reply | None = None
    asking: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    @property
    def is_pending(self) -> bool:
        is_awaited = self.raised.is_set() and not (self.reply or self.is_unanswered)
        return is_awaited or self.newest is not self.reply

    def covers(self, holding: Holding, page: Page) -> bool:
        """A daemon that has died leaves its last states behind."""
        is_vouched_for = self.reply or page.heard_at > self.first.now
        return not is_vouched_for and holding in self.first.status.holdings


class HubSource:
    def __init__(
        self,
        target: HubTarget,
        watch: Watch,
        streams: Streams,
        nudges: Nudges,
        tasks: TaskGroup,
        bell: Callback,
    ) -> None:
        self._target, self._watch, self._bell = target, watch, bell
        self._streams, self._nudges = streams, nudges
        self._kinds = (GAP, *(each.value for each in _LOGGED if watch.wants(each)))
        self._page: Page | None = None
        self._doubt: _Doubt | None = None
        self._trouble: WatchError | None = None
        self._nudged = anyio.Event()
        self._life = anyio.CancelScope()
        nudges.listen(target.name, self._nudge)
        tasks.start_soon(self._run)

    def close(self) -> None:
        self._life.cancel()
        self._nudges.leave(self._target.name, self._nudge)

    async def read(self, target: HubTarget, as_of: float) -> Reading:
        page, doubt, trouble = self._page, self._doubt, self._trouble
        if trouble and (isinstance(trouble, Refused) or not isinstance(trouble, Unavailable)):
            raise trouble
        if page is None or doubt is None or trouble:
            view = view_of(target, page, is_heard=False)
            warning = {"warning": str(trouble)} if trouble else {}
            return Reading(view | warning, target, settling=not trouble)
        reading = self._reading(page, doubt, target)
        assert isinstance(reading.start, HubTarget)
        self._target, reading.settling = reading.start, doubt.is_pending
        return reading

    def _nudge(self) -> None:
        self._nudged.set()

    async def _run(self) -> None:
        with self._life:
            async with anyio.create_task_group() as tasks:
                while True:
                    self._nudged = anyio.Event()
                    await self._fetch(tasks)
                    self._bell()
                    await self._nudged.wait()

    async def _fetch(self, tasks: TaskGroup) -> None:
        doubt, reply = self._doubt, self._doubt.newest if self._doubt else None
        phrase = self._watch.phrase if self._watch.wants(Condition.PHRASE) else ""
        want = Want(self._target.name, self._target.after, self._kinds, phrase)
        try:
            page = self._page = await self._streams.page(want)
        except WatchError as error:
            self._trouble = error
            return
        self._trouble = None
        if doubt and (doubt.first.identity, doubt.first.id) == (page.identity, page.id):
            doubt.reply = reply
            return
        if doubt:
            doubt.asking.cancel()
        self._doubt = _Doubt(page)
        if not is_channel(self._target):
            tasks.start_soon(self._keep_asking, self._doubt)

    async def _keep_asking(self, doubt: _Doubt) -> None:
        """Only its own machine sees every write of a session and of its helpers."""
        name, silence = self._target.name, self._watch.stalled
        with doubt.asking:
            await doubt.raised.wait()
            while True:
                reply = (await self._nudges.ask([name])).get(name)
                doubt.newest, doubt.is_unanswered = reply or doubt.newest, reply is None
                self._nudge()
                if reply is None or not reply.is_shared:
                    await anyio.sleep(BEAT_SECONDS)
                elif self._watch.wants(Condition.STALLED):
                    left = silence - (reply.stall.quiet_for if reply.stall else 0)
                    await anyio.sleep(max(_STALL_SECONDS, left if left > 0 else silence))
                else:
                    return

    def _reading(self, page: Page, doubt: _Doubt, target: HubTarget) -> Reading:
        is_heard = time.monotonic() < page.silent_at
        reading = Reading(view_of(target, page, is_heard=is_heard), target)
        present = replace(target, store=bytes.fromhex(page.identity), stream=page.id)
        if (reason := _lost(target, present, page)) or target.after == _UNPLACED:
            _place(reading, reason, present, page, doubt)
            return reading
        if target.after < page.expired:
            reading.broken = Break(None, replace(present, after=page.expired))
            return reading
        if page.id and not (target.stream or is_channel(target)):
            check_reasons(target.name, page.status.unsupported, self._watch, any_will_do=True)
        reading.start = present
        if not self._collect(reading, page, present):
            return reading
        if page.problem and (is_heard or page.has_left) and not reading.items:
            raise Unavailable(f"{target.name}: {page.problem}")
        tip = replace(present, after=page.last)
        tip = _without_past_causes(tip, page.status.state) if is_heard else tip
        if not reading.items:
            reading.start = tip
        if is_heard:
            reading.items += self._states(page, doubt, tip)
            reading.look_again = page.silent_at
        return reading

    def _collect(self, reading: Reading, page: Page, target: HubTarget) -> bool:
        """Add the stored events. False if a limit or a gap stops that before the tip."""
        for sequence, gap, event in page.entries:
            after = replace(target, after=sequence)
            if sequence <= target.after:
                continue
            if event is None:
                reading.broken = Break(gap, after) if gap else None
                return False
            reading.items.append(Item(self._as_wanted(event), after))
        return len(page.entries) < MAX_EVENTS

    def _as_wanted(self, event: Event) -> Event:
        if event.kind is not EventKind.MESSAGE:
            return event
        return replace(event, matched=conditions_met_by(event.excerpt or "", self._watch))

    def _states(self, page: Page, doubt: _Doubt, target: HubTarget) -> Iterator[Item]:
        holdings: dict[str, Holding] = {each.event.kind: each for each in page.status.holdings}
        if self._watch.wants(Condition.STALLED):
            doubt.raised.set()
            stall = doubt.reply.stall if doubt.reply else None
            if stall and stall.quiet_for >= self._watch.stalled:
                holdings[Condition.STALLED] = _due(stall, self._watch.stalled)
        for kind in filter(self._watch.wants, STATE_CONDITIONS):
            if (holding := holdings.get(kind)) is None or holding.cause == target.cause(kind):
                continue
            if doubt.covers(holding, page):
                doubt.raised.set()
                continue
            target = target.with_cause(kind, holding.cause)
            event = replace(holding.event, host=target.host, project_key=page.project_key)
            yield Item(event, target)


def _place(
    reading: Reading, reason: GapReason | None, present: HubTarget, page: Page, doubt: _Doubt
) -> None:
    """A session's machine sends again what the hub has lost, and none of that is news.

    So the cursor after a gap waits for its word. If that is slow to come, it brings a second gap.
    """
    if is_channel(present) or (doubt.reply and doubt.reply.is_shared and page.is_ready):
        reading.broken = Break(reason or GapReason.STORE_RESET, replace(present, after=page.last))
        return
    if not reason and (page.has_left or (doubt.reply and not doubt.reply.is_shared)):
        raise NotFound(f"{present.name} is no longer shared. See `ccwatch ps --hub`.")
    doubt.raised.set()
    given_up_at = doubt.first.fetched_at + _PLACING_SECONDS
    if reason and (time.monotonic() >= given_up_at or doubt.reply or page.has_left):
        reading.broken = Break(reason, replace(present, after=_UNPLACED))
    elif reason:
        reading.look_again = given_up_at


def view_of(target: HubTarget, page: Page | None, *, is_heard: bool) -> dict[str, Any]:
    if is_channel(target):
        return {"channel": target.name}
    state = page.status.state if page and is_heard else State.UNKNOWN
    fields = {
        "session_id": target.session_id,
        "host": target.host,
        "provider": page and page.provider,
        "project_key": page and page.project_key,
        "state": State.EXPECTED if page and not page.id else state,
    }
    return {key: value for key, value in fields.items() if value}


def _lost(target: HubTarget, present: HubTarget, page: Page) -> GapReason | None:
    if target.store != present.store:
        return GapReason.STORE_RESET
    if target.stream not in (0, present.stream) and not is_channel(target):  # It was purged.
        return GapReason.REPLACED if present.stream else GapReason.DELETED
    is_other = target.stream not in (0, present.stream) or target.after > page.last
    return GapReason.STORE_RESET if is_other else None


def _without_past_causes(target: HubTarget, state: State) -> HubTarget:
    """A state that is seen to be over fires anew, even if its next cause looks the same."""
    if state in (State.RUNNING, State.IDLE):
        target = target.with_cause(Condition.BLOCKED, None)
    if state in (State.RUNNING, State.IDLE, State.BLOCKED):
        target = target.with_cause(Condition.EXIT, None)
    return target


def _due(stall: Stall, silence: float) -> Holding:
    event = stall.holding.event
    at = format_time((parse_time(event.at) or time.time()) + silence)
    return replace(stall.holding, event=replace(event, at=at))
