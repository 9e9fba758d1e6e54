"""Reading a session elsewhere, or a `hub:` channel, for one waiter.

A read never waits for the database, which may be away while the wait's other targets are not.
"""

import time
from collections.abc import Iterator
from typing import Any

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.errors import Unavailable, WatchError
from watchd.hub.membership import Refused
from watchd.hub.nudges import BEAT_SECONDS, Nudges
from watchd.hub.streams import Page, Streams, Want
from watchd.hub.values import GAP, Holding, Stall
from watchd.model import Condition, Event, GapReason, State, format_time, parse_time
from watchd.tail.notify import Callback
from watchd.watch.arming import check_reasons
from watchd.watch.cursor import HubTarget, Watch, is_channel
from watchd.watch.events import conditions_met_by
from watchd.watch.source import MAX_EVENTS, Break, Item, Reading

_LOGGED = (Condition.SIGNAL, Condition.MESSAGE, Condition.TURN_END)
_STALL_SECONDS = 0.5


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
        self._trouble: WatchError | None = None
        #: A stall that its machine has confirmed, and one that also precedes the page.
        self._confirmed: Holding | None = None
        self._stall: Holding | None = None
        self._is_asking = watch.wants(Condition.STALLED) and not is_channel(target)
        self._nudged = anyio.Event()
        self._life = anyio.CancelScope()
        nudges.listen(target.name, self._nudge)
        tasks.start_soon(self._run)

    def close(self) -> None:
        self._life.cancel()
        self._nudges.leave(self._target.name, self._nudge)

    async def read(self, target: HubTarget, as_of: float) -> Reading:
        page, trouble = self._page, self._trouble
        if trouble and (isinstance(trouble, Refused) or not isinstance(trouble, Unavailable)):
            raise trouble
        if page is None or trouble:
            view = view_of(target, page, is_heard=False)
            warning = {"warning": str(trouble)} if trouble else {}
            return Reading(view | warning, target, settling=not trouble)
        reading = self._reading(page, target)
        assert isinstance(reading.start, HubTarget)
        self._target = reading.start
        return reading

    def _nudge(self) -> None:
        self._nudged.set()

    async def _run(self) -> None:
        with self._life:
            async with anyio.create_task_group() as tasks:
                if self._is_asking:
                    tasks.start_soon(self._keep_asking)
                await self._keep_fetching()

    async def _keep_fetching(self) -> None:
        while True:
            self._nudged, stall = anyio.Event(), self._confirmed
            phrase = self._watch.phrase if self._watch.wants(Condition.PHRASE) else ""
            want = Want(self._target.name, self._target.after, self._kinds, phrase)
            try:
                self._page, self._trouble = await self._streams.page(want), None
                self._stall = stall
            except WatchError as error:
                self._trouble = error
            self._bell()
            await self._nudged.wait()

    async def _keep_asking(self) -> None:
        """Only its own machine sees every write of a session and of its helpers."""
        name, silence = self._target.name, self._watch.stalled
        while True:
            reply = (await self._nudges.ask([name])).get(name)
            stall = reply.stall if reply else None
            is_due = stall and stall.quiet_for >= silence
            self._confirmed = _due(stall, silence) if stall and is_due else None
            self._is_asking = False
            self._nudge()
            left = silence - stall.quiet_for if stall and not is_due else silence
            await anyio.sleep(max(_STALL_SECONDS, left if reply else BEAT_SECONDS))

    def _reading(self, page: Page, target: HubTarget) -> Reading:
        is_heard = time.monotonic() < page.silent_at
        reading = Reading(view_of(target, page, is_heard=is_heard), target)
        present = replace(target, store=bytes.fromhex(page.identity), stream=page.id)
        if reason := _lost(target, present, page):
            reading.broken = Break(reason, replace(present, after=page.last, doubted_at=0))
            return reading
        if target.after < page.expired:
            reading.broken = Break(None, replace(present, after=page.expired))
            return reading
        if page.id and not (target.stream or is_channel(target)):
            check_reasons(target.name, page.status.unsupported, self._watch, any_will_do=True)
        reading.start = present
        if not self._collect(reading, page, present):
            return reading
        tip = replace(present, after=page.last)
        is_current = is_heard and page.heard_at >= target.doubted_at
        if is_current and page.status.problem and not reading.items:
            raise Unavailable(f"On {target.host}: {page.status.problem}")
        tip = _without_past_causes(tip, page.status.state) if is_current else tip
        if not reading.items:
            reading.start = tip
        if is_current:
            reading.items += self._states(page, tip)
            reading.look_again = page.silent_at
        reading.settling = self._is_asking or self._confirmed != self._stall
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
        if event.kind is not Condition.MESSAGE:
            return event
        return replace(event, matched=conditions_met_by(event.excerpt or "", self._watch))

    def _states(self, page: Page, target: HubTarget) -> Iterator[Item]:
        order = [Condition.BLOCKED, Condition.STALLED, Condition.IDLE, Condition.EXIT]
        holdings = [*page.status.holdings, *filter(None, [self._stall])]
        for holding in sorted(holdings, key=lambda each: order.index(each.event.kind)):
            kind = holding.event.kind
            if self._watch.wants(kind) and holding.cause != target.cause(kind):
                target = target.with_cause(kind, holding.cause)
                event = replace(holding.event, host=target.host, project_key=page.project_key)
                yield Item(event, target)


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
    target = replace(target, doubted_at=0)
    if state in (State.RUNNING, State.IDLE):
        target = target.with_cause(Condition.BLOCKED, None)
    if state in (State.RUNNING, State.IDLE, State.BLOCKED):
        target = target.with_cause(Condition.EXIT, None)
    return target


def _due(stall: Stall, silence: float) -> Holding:
    event = stall.holding.event
    at = format_time((parse_time(event.at) or time.time()) + silence)
    return replace(stall.holding, event=replace(event, at=at))
