"""All sessions at once: which are live, and what happens in any of them."""

import time
from collections import defaultdict
from functools import partial

import anyio

from watchd.api import live as api
from watchd.api.events import TailEvent
from watchd.api.progress import TailResume
from watchd.api.waits import Arm
from watchd.errors import UnsupportedCondition
from watchd.model import Condition, State, format_time
from watchd.service.context import Context
from watchd.service.watches import Watches, summarise
from watchd.store.signals import SignalStore
from watchd.store.wakes import WakeStatus, WakeStore
from watchd.util.projects import ProjectFilter
from watchd.watch.caveats import group_warnings
from watchd.watch.cursor import Watch
from watchd.watch.overview.follow_all import AllSessionsFollower
from watchd.watch.overview.live import Listing, LiveSessions, Waits
from watchd.watch.overview.rows import failure_info, shortened
from watchd.watch.overview.timeline import Span, Spans, Timelines
from watchd.watch.request import ValidatedArm, named_conditions
from watchd.watch.subscriptions import Subscriptions
from watchd.workers.own_processes import is_idle_since_stop

_SIGNALS_SHOWN = 12


class Overview:
    """The handlers of `ps`, `tail` and `activity`."""

    def __init__(
        self, subscriptions: Subscriptions, watches: Watches, wakes: WakeStore, signals: SignalStore
    ) -> None:
        self._subscriptions, self._watches = subscriptions, watches
        self._wakes, self._signals = wakes, signals
        self._live, self._timelines = LiveSessions(), Timelines()

    async def waits(self, context: Context) -> Waits:
        own_waits = self._subscriptions.own_waits
        if not (ids := await own_waits.session_ids()):
            return {}
        sessions = await anyio.to_thread.run_sync(
            lambda: [context.scope.find(each, context.as_of) for each in ids]
        )
        return {each: await own_waits.of(each) for each in sessions if each}

    async def ps(self, context: Context, request: api.Ps) -> api.PsResult:
        waits = await self.waits(context)

        def take() -> Listing:
            own, scope = context.resolver.caller_session(), context.scope
            is_stopped = partial(is_idle_since_stop, scope)
            listing = self._live.take(scope, context.as_of, waits, is_stopped, masks=context.masks)
            for row in (*listing.live, *listing.ended):
                row["is_self"] = bool(own and own.id == row["session_id"])
            return listing

        listing = await anyio.to_thread.run_sync(take)
        result: api.PsResult = {"sessions": listing.live}
        if listing.ended:
            result["ended"] = listing.ended
        if listing.ended_left_out:
            result["ended_left_out"] = listing.ended_left_out
        warned = defaultdict(list)
        for row in (each for each in listing.live if "warning" in each):
            warned[row["warning"]].append(row["short_id"])
        if warnings := [*group_warnings(warned), *context.scope.errors.messages.values()]:
            result["warnings"] = warnings
        return result

    async def tail(self, context: Context, request: api.Tail) -> None:
        until, phrase, stalled = request.until, request.phrase, request.stalled
        project, provider, since = request.project, request.provider, request.since
        if not (until or phrase is not None or stalled is not None):
            until = [Condition.TURN_END]
        arm = Arm(sessions=["every"], until=until, phrase=phrase, stalled=stalled)
        if Condition.SIGNAL in named_conditions(arm):
            raise UnsupportedCondition(
                "A session never has a `signal`. Use `ccwatch wait on --channel NAME --follow`."
            )
        context.scope.registry.validate_name(provider)
        everywhere = context.scope.with_absent()
        chosen = [each for each in everywhere.providers if provider in (None, each.name)]

        async def emit(events: list[TailEvent], working: list[str]) -> None:
            # Another daemon would go back a little, since sessions are read in no fixed order.
            again_from = max(since, time.time() - AllSessionsFollower.OVERLAP_SECONDS)
            resume: TailResume = {"since": again_from, "working": working}
            await context.report({"events": events, "resume": resume})

        wanted = None if project is None else ProjectFilter.of(project, context.caller)
        scope = everywhere._replace(providers=chosen)
        watch = ValidatedArm.of(arm).watch
        await AllSessionsFollower(
            watch, scope, self._subscriptions, wanted, since, request.working, emit, context.masks
        ).run()

    async def activity(self, context: Context, request: api.RecentActivity) -> api.ActivityResult:
        listed = await self.ps(context, api.Ps())
        rows = [*listed["sessions"], *listed.get("ended", ())]
        active = await anyio.to_thread.run_sync(self._add_turns, context, rows, request)
        return {
            "sessions": [each for each in active if each["state"] != State.EXITED],
            "ended": [each for each in active if each["state"] == State.EXITED],
            "ended_left_out": listed.get("ended_left_out", 0),
            "waits": await self._active_waits(),
            "signals": await self._recent_signals(context),
        }

    def _add_turns(
        self, context: Context, rows: list[api.LiveSession], request: api.RecentActivity
    ) -> list[api.ActiveSession]:
        """Blocks."""
        scope, as_of = context.scope, context.as_of
        found = (scope.find(row["session_id"], as_of, row["provider"]) for row in rows)
        sessions = [each for each in found if each]
        spans = self._timelines.of(sessions, time.time() - request.seconds, context.as_of)
        by_name = {(session.provider.name, session.id): own for session, own in spans.items()}
        active: list[api.ActiveSession] = []
        for row in rows:
            latest, left_out = by_name.get((row["provider"], row["session_id"]), Spans([], 0))
            turns = [_turn(context, each) for each in latest]
            active.append({**row, "turns": turns, "turns_left_out": left_out})
        return active

    async def _active_waits(self) -> list[api.ActiveWait]:
        """A wait in another process, such as a sandboxed shell's, leaves no trace to go by."""
        waits = [
            _active_wait(x.watch, x.since, {"session_id": x.session.id} if x.session else {})
            for x in self._watches.own_waits.under_way
            if not x.is_wake
        ]
        for wake in await self._wakes.of_session(None):
            is_pending = wake.status == WakeStatus.PENDING
            if is_pending and (watch := await self._watches.cursors.read(wake.cursor)):
                waiter: api.WaiterInfo = {"session_id": wake.session_id, "wake_id": wake.id}
                waits.append(_active_wait(watch, wake.created_at, waiter))
        return waits

    async def _recent_signals(self, context: Context) -> list[api.RecentSignal]:
        signals: list[api.RecentSignal] = []
        for channel, signal in await self._signals.latest(_SIGNALS_SHOWN):
            at = format_time(signal.at)
            signals.append({"signal_id": signal.id, "channel": channel, "at": at})
            if signal.body:
                signals[-1]["body"] = _shorten(context, signal.body)
            if signal.sender:
                signals[-1]["from_session_id"] = signal.sender
        return signals


def _active_wait(watch: Watch, since: float, waiter: api.WaiterInfo) -> api.ActiveWait:
    return {**summarise(watch), **waiter, "since": format_time(since)}


def _turn(context: Context, span: Span) -> api.TurnSpan:
    turn: api.TurnSpan = {"started_at": format_time(span.started_at)}
    if span.ended_at and span.outcome:
        turn["ended_at"], turn["outcome"] = format_time(span.ended_at), span.outcome
    if span.failure:
        turn["failure"] = failure_info(span.failure, partial(shortened, masks=context.masks))
    if span.prompt:
        turn["prompt"] = _shorten(context, span.prompt)
    return turn


def _shorten(context: Context, text: str) -> str:
    return shortened(text, masks=context.masks)
