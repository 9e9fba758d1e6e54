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
from watchd.model import Condition, State
from watchd.service.context import Context
from watchd.util.projects import ProjectFilter
from watchd.util.times import format_time
from watchd.watch.caveats import group_warnings
from watchd.watch.overview.follow_all import AllSessionsFollower
from watchd.watch.overview.live import Listing, LiveSessions, Waits
from watchd.watch.overview.rows import failure_info, shortened
from watchd.watch.overview.timeline import Span, Spans, Timelines
from watchd.watch.request import ValidatedArm, named_conditions
from watchd.watch.subscriptions import Subscriptions
from watchd.workers.own_processes import is_idle_since_stop


class Overview:
    """The handlers of `ps`, `tail` and `activity`."""

    def __init__(self, subscriptions: Subscriptions) -> None:
        self._subscriptions = subscriptions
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
