"""Arming, waiting, and remembering watches for the session that made them."""

import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.api.waits import Arm
from watchd.api.watches import WatchSummary
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, WatchError
from watchd.hub.messages import RemoteSession
from watchd.model import Condition
from watchd.service.context import Context
from watchd.service.hub.targets import RemoteTargets
from watchd.store.state import RememberedWatch, StateStore
from watchd.tail.notify import Callback
from watchd.util.result_size import kept_bytes
from watchd.util.wire import Json
from watchd.watch import arming, caveats
from watchd.watch.completion import Completion
from watchd.watch.cursor import (
    HUB_PREFIX,
    ChannelTarget,
    Cursors,
    ExpectedTarget,
    HubTarget,
    SessionTarget,
    Target,
    Watch,
    is_channel,
)
from watchd.watch.locate import first_answers, start_ups
from watchd.watch.locate.locator import HeldSession, SessionLocators, sessions_among
from watchd.watch.pages import page_of
from watchd.watch.request import ValidatedArm, check_against, check_name, mismatch
from watchd.watch.sources.base import Source
from watchd.watch.sources.channel import Channels, ChannelSource
from watchd.watch.sources.expected import ExpectedSource
from watchd.watch.sources.following import FollowingSource
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.waiting import Answer, WaitLoop
from watchd.watch.work.deadlocks import RunningWait

EXPIRED: Json = {
    "status": "cursor_expired",
    "events": [],
    "message": "This cursor's stored copy is gone: one is kept 30 days from its last use. "
    "Arm a new watch, with `--since prompt` or `--since start` to cover what you missed.",
}
_CLOSED = (
    "A session that is closed has no work to wait for. For its last answer, use `--since prompt`."
)
_UNSEEN = (
    "A process with no session may have finished before this wait began. Look at its output, or "
    "find its session in `ccwatch list` and wait on that with `--since prompt`."
)
_MOST_NOTED = 10_000
_EXPECTED_HERE = "A bare id is expected on this machine. For another, write ID@HOST."
_OWN_END = "{}: this is your own session, whose turn cannot end while you wait for it here."


class Watches:
    def __init__(
        self, state: StateStore, feeds: Subscriptions, channels: Channels, elsewhere: RemoteTargets
    ) -> None:
        self.cursors = Cursors(state)
        self.own_waits = feeds.own_waits
        #: For what goes on after a request. Only the daemon lasts long enough to have it.
        self.background: TaskGroup | None = None
        #: Remembered cursors whose work is known to be over, which spares a list the reading.
        self.over: dict[str, None] = {}
        self._state = state
        self._feeds = feeds
        self._channels = channels
        self._elsewhere = elsewhere

    async def arm(self, context: Context, request: Arm) -> Json:
        plan = ValidatedArm.of(request)
        channels = await self._arm_channels(plan.channels, request.since)
        armed = await self._arm_sessions(context, request, plan.watch)
        watch = replace(plan.watch, targets=(*armed.targets, *channels))
        cursor = await self.cursors.write(watch)
        own = await context.caller_session()
        wants_end = watch.wants(Condition.TURN_END) or watch.wants(Condition.DONE)
        if own and wants_end and any(own.id == t.name for t in armed.targets):
            armed.warnings.append(_OWN_END.format(own.id))
        if not await self.remember(own, watch, cursor, request.name) and request.name:
            armed.warnings.append(
                "The watch is not remembered, because nothing can be stored here."
            )
        armed.warnings.extend(context.places.errors.messages.values())
        return armed_result(plan, armed, cursor)

    async def wait(
        self,
        context: Context,
        cursor: str,
        deadline: float | None = None,
        full: bool = False,
        restated: Arm | None = None,
        bounded: bool = True,
        paged: bool = True,
    ) -> Json:
        """Unless ``bounded``, no text is cut to make a result under `all` fit. Unless ``paged``,
        a result comes in one piece even if the caller's agent would drop part of it."""
        if (watch := await self.cursors.read(cursor)) is None:
            return EXPIRED
        if restated:
            await self._check_restated(context, restated, watch)
        full = full or bool(watch.paging and watch.paging.full)
        own = await context.caller_session()
        is_kept = await self.remember(
            own, watch, cursor.strip(), restated.name if restated else None
        )
        fail_fast = watch.fail_fast or bool(restated and restated.fail_fast)
        with self.own_waits.waiting(RunningWait(own, watch, time.time())):
            awaited = replace(watch, fail_fast=fail_fast)
            answer = await self.answer(context, awaited, deadline, full=full, bounded=bounded)
        await first_answers.note_given(self._state, answer.watch.targets, answer.fields["events"])
        answer = page_of(answer, watch, kept_bytes() if paged and bounded else None, full=full)
        if is_kept and not answer.watch.paging:
            (completion := Completion(watch)).add(answer.fields)
            if completion.has_all_ended:
                self.note_over(cursor.strip())
        return await self.result(answer, watch, cursor)

    async def result(self, answer: Answer, watch: Watch, cursor: str) -> Json:
        fields, after = answer.fields, answer.watch.after(watch)
        cursor = cursor.strip() if after == watch else await self.cursors.write(after)
        if any(event.get("reason") == "closed" for event in fields["events"]):
            fields = fields | {"message": _CLOSED}
        elif any(x.get("outcome") == "gone" and "session_id" not in x for x in fields["events"]):
            fields = fields | {"message": _UNSEEN}
        return {"status": fields["status"], "cursor": cursor, **fields}

    async def answer(
        self,
        context: Context,
        watch: Watch,
        deadline: float | None,
        *,
        full: bool = False,
        bounded: bool = True,
    ) -> Answer:
        sessions = await anyio.to_thread.run_sync(_sessions_of, context, watch)
        expectations = await self._expectations(context, watch, watch.targets, sessions.values())

        is_shared = any(isinstance(each, HubTarget) for each in watch.targets)
        hub = await self._elsewhere.gate.open() if is_shared else None

        def follow(session: SessionRef, bell: Callback) -> Source:
            return FollowingSource(session, watch, context.places, self._feeds, bell)

        def when_found(session: SessionRef, bell: Callback) -> Source:
            caveats.check_support(session, watch, any_will_do=True)
            return follow(session, bell)

        def open_source(target: Target, bell: Callback) -> Source:
            if isinstance(target, HubTarget):
                assert hub is not None
                return hub.source(target, watch, bell)
            if isinstance(target, ChannelTarget):
                return ChannelSource(target.name, self._channels, bell)
            if isinstance(target, ExpectedTarget):
                opener = partial(when_found, bell=bell)
                return ExpectedSource(target, expectations, self._feeds, bell, opener)
            return follow(sessions[target.name, target.place], bell)

        limit = math.inf if deadline is None else deadline
        return await WaitLoop(watch, full=full, masks=context.masks, bounded=bounded).run(
            open_source, self._feeds.notifier, context.as_of, limit
        )

    def note_over(self, cursor: str) -> None:
        self.over[cursor] = None
        if len(self.over) > _MOST_NOTED:
            del self.over[next(iter(self.over))]

    async def remember(
        self, own: SessionRef | None, watch: Watch, cursor: str, name: str | None
    ) -> bool:
        with suppress(WatchError):  # A wait must work where nothing can be written.
            if own or name or await self._state.remembers("", watch.id):
                kept = RememberedWatch(own.id if own else "", watch.id, name, cursor, time.time())
                await self._state.remember(kept)
                return True
        return False

    async def _arm_channels(self, names: list[str], since: str) -> list[Target]:
        shared = [name for name in names if name.startswith(HUB_PREFIX)]
        armed = {each.name: each for each in await self._elsewhere.arm_channels(shared, since)}
        return [
            armed.get(name) or await self._channels.target(name, from_start=since == "start")
            for name in names
        ]

    async def _arm_sessions(
        self, context: Context, request: Arm, watch: Watch
    ) -> arming.ArmedTargets:
        named = await self._elsewhere.named_in(context, request, watch)
        local = [each for each in named if not isinstance(each, RemoteSession)]
        here = await self._arm_local(context, local, request, watch)
        remotes = [each for each in named if isinstance(each, RemoteSession)]
        there = await self._elsewhere.arm_sessions(remotes, watch, request)
        armed = arming.ArmedTargets([], [], here.warnings + there.warnings)
        for each in named:
            part = there if isinstance(each, RemoteSession) else here
            armed.targets.append(part.targets.pop(0))
            armed.statuses.append(part.statuses.pop(0))
        if self._elsewhere.gate.membership and any(map(_is_expected_id, armed.targets)):
            armed.warnings.append(_EXPECTED_HERE)
        arming.fit_last_turns(armed)
        return armed

    async def _arm_local(
        self,
        context: Context,
        named: list[SessionRef | HeldSession | ExpectedTarget],
        request: Arm,
        watch: Watch,
    ) -> arming.ArmedTargets:
        if watch.wants(Condition.DONE) and request.since in ("now", "next"):
            named = [
                await first_answers.without_given(self._state, each)
                if isinstance(each, ExpectedTarget)
                else each
                for each in named
            ]
        expectations = await self._expectations(context, watch, named, sessions_among(named))
        wanted = await anyio.to_thread.run_sync(
            expectations.at_arming, named, request, context.as_of
        )
        sessions = sessions_among(wanted)
        has_states = watch.wants_blocked or watch.wants(Condition.IDLE)
        waits = {each: await self.own_waits.of(each) for each in sessions if has_states}
        order = arming.ArmOptions(watch, request.since, request.waits_now, waits, context.masks)
        armed = await anyio.to_thread.run_sync(
            arming.arm, wanted, order, expectations.scope, context.as_of
        )
        await expectations.save()
        if self.background and watch.wants(Condition.DONE) and not request.waits_now:
            for target in armed.targets:
                if isinstance(target, ExpectedTarget) and target.pid and not target.armed_at:
                    is_awaited = partial(self._is_awaited, watch)
                    self.background.start_soon(start_ups.observe, expectations, target, is_awaited)
        return armed

    def _is_awaited(self, watch: Watch) -> bool:
        return any(waiter.watch.id == watch.id for waiter in self.own_waits.under_way)

    async def _expectations(
        self,
        context: Context,
        watch: Watch,
        targets: Sequence[object],
        others: Iterable[SessionRef],
    ) -> SessionLocators:
        places = context.places
        if any(isinstance(target, ExpectedTarget) for target in targets):
            places = await anyio.to_thread.run_sync(places.with_absent)
        expectations = SessionLocators(self._state, places, watch, others)
        await expectations.load(targets, context.caller.glimpses)
        return expectations

    async def _check_restated(self, context: Context, restated: Arm, watch: Watch) -> None:
        check_against(restated, watch)
        if restated.name is not None:
            check_name(restated.name, "name")
        watched = {each.name for each in watch.targets if not is_channel(each)}
        if any(name.startswith(("pid:", "cwd:")) for name in restated.sessions):
            return  # What they named at arming cannot be told now.
        with suppress(NotFound):
            named = {
                name if watch.had(name) else await self._as_watched(context, name, watched)
                for name in restated.sessions
            }
            if not named or watch.is_meant_by(named):
                return
        raise mismatch("session_id", watch)

    async def _as_watched(self, context: Context, name: str, watched: set[str]) -> str:
        if name in watched:
            return name
        given = RemoteSession.of(name)
        for remote in (RemoteSession.of(each) for each in watched if "@" in each):
            if remote.session_id.startswith(given.session_id) and given.host in ("", remote.host):
                return remote.name
        here = self._elsewhere.local_name(name)
        return (await context.session(here)).id if here else name


def armed_result(plan: ValidatedArm, armed: arming.ArmedTargets, cursor: str) -> Json:
    return {
        "status": "armed",
        "cursor": cursor,
        **plan.minted,
        "events": [],
        "targets": [*armed.statuses, *({"channel": name} for name in plan.channels)],
        "warnings": armed.warnings,
    }


def _is_expected_id(target: Target) -> bool:
    return isinstance(target, ExpectedTarget) and target.kind == "id"


def _sessions_of(context: Context, watch: Watch) -> dict[tuple[str, bytes], SessionRef]:
    return {
        (target.name, target.place): context.places.session_of(target, context.as_of)
        for target in watch.targets
        if isinstance(target, SessionTarget)
    }


def summarise(watch: Watch) -> WatchSummary:
    summary: WatchSummary = {
        "until": list(watch.until),
        "targets": [
            {"channel": each.name} if is_channel(each) else {"session_id": each.name}
            for each in watch.targets
        ],
    }
    if watch.phrase:
        summary["phrase"] = watch.phrase
    if watch.all:
        summary["all"] = True
    return summary
