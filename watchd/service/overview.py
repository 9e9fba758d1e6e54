"""All sessions at once: which are live, and what happens in any of them."""

import time

import anyio

from watchd.errors import UnsupportedCondition
from watchd.model import Condition
from watchd.projects import ProjectFilter
from watchd.service.context import Context
from watchd.watch.census import Census
from watchd.watch.conditions import Plan, Request
from watchd.watch.crowd import Crowd
from watchd.watch.feeds import Feeds
from watchd.watch.results import Json


class Overview:
    def __init__(self, feeds: Feeds) -> None:
        self._feeds = feeds
        self._census = Census()

    async def live(self, context: Context) -> Json:
        def count() -> list[Json]:
            own = context.resolver.caller_session()
            rows = self._census.take(context.places, context.as_of)
            return [row | {"is_self": bool(own and own.id == row["session_id"])} for row in rows]

        rows = await anyio.to_thread.run_sync(count)
        warnings = list(context.places.faults.messages.values())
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
        request = Request(sessions=["every"], until=until, phrase=phrase, stalled=stalled)
        if Condition.SIGNAL in request.named_conditions():
            raise UnsupportedCondition(
                "A session never has a `signal`. Use `ccwatch wait on --channel NAME --follow`."
            )
        context.places.roster.checked(provider)
        everywhere = context.places.with_absent()
        chosen = [each for each in everywhere.providers if provider in (None, each.name)]

        async def emit(events: list[Json]) -> None:
            # Another daemon would go back a little, since sessions are read in no fixed order.
            again_from = max(since, time.time() - Crowd.OVERLAP_SECONDS)
            await context.report({"events": events, "resume": {"since": again_from}})

        wanted = None if project is None else ProjectFilter.of(project, context.caller)
        places = everywhere._replace(providers=chosen)
        await Crowd(Plan.of(request).watch, places, self._feeds, wanted, since, emit).run()
