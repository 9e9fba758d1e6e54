"""All sessions at once: which are live, and what happens in any of them."""

import time
from collections import defaultdict

import anyio

from watchd.api.events import TailEvent
from watchd.api.live import LiveSession
from watchd.api.waits import Arm
from watchd.errors import UnsupportedCondition
from watchd.model import Condition
from watchd.service.context import Context
from watchd.util.projects import ProjectFilter
from watchd.util.wire import Json
from watchd.watch.caveats import group_warnings
from watchd.watch.overview.follow_all import AllSessionsFollower
from watchd.watch.overview.live import LiveSessions, Waits
from watchd.watch.request import ValidatedArm, named_conditions
from watchd.watch.subscriptions import Subscriptions


class Overview:
    def __init__(self, feeds: Subscriptions) -> None:
        self._feeds = feeds
        self._census = LiveSessions()

    async def waits(self, context: Context) -> Waits:
        own_waits = self._feeds.own_waits
        if not (ids := await own_waits.session_ids()):
            return {}
        sessions = await anyio.to_thread.run_sync(
            lambda: [context.places.find(each, context.as_of) for each in ids]
        )
        return {each: await own_waits.of(each) for each in sessions if each}

    async def live(self, context: Context) -> Json:
        waits = await self.waits(context)

        def count() -> list[LiveSession]:
            own = context.resolver.caller_session()
            rows = self._census.take(context.places, context.as_of, waits, masks=context.masks)
            return [row | {"is_self": bool(own and own.id == row["session_id"])} for row in rows]

        rows = await anyio.to_thread.run_sync(count)
        warned = defaultdict(list)
        for row in (each for each in rows if "warning" in each):
            warned[row["warning"]].append(row["short_id"])
        warnings = [*group_warnings(warned), *context.places.errors.messages.values()]
        return {"sessions": rows} | ({"warnings": warnings} if warnings else {})

    async def tail(
        self,
        context: Context,
        until: list[str],
        since: float,
        phrase: str | None = None,
        stalled: str | None = None,
        project: str | None = None,
        provider: str | None = None,
    ) -> Json:
        """Reports events as progress, and never returns."""
        if not (until or phrase is not None or stalled is not None):
            until = [Condition.TURN_END]
        request = Arm(sessions=["every"], until=until, phrase=phrase, stalled=stalled)
        if Condition.SIGNAL in named_conditions(request):
            raise UnsupportedCondition(
                "A session never has a `signal`. Use `ccwatch wait on --channel NAME --follow`."
            )
        context.places.registry.validate_name(provider)
        everywhere = context.places.with_absent()
        chosen = [each for each in everywhere.providers if provider in (None, each.name)]

        async def emit(events: list[TailEvent]) -> None:
            # Another daemon would go back a little, since sessions are read in no fixed order.
            again_from = max(since, time.time() - AllSessionsFollower.OVERLAP_SECONDS)
            await context.report({"events": events, "resume": {"since": again_from}})

        wanted = None if project is None else ProjectFilter.of(project, context.caller)
        places = everywhere._replace(providers=chosen)
        watch = ValidatedArm.of(request).watch
        await AllSessionsFollower(
            watch, places, self._feeds, wanted, since, emit, masks=context.masks
        ).run()
