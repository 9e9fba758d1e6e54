"""The Live page."""

import time

from starlette.requests import Request
from starlette.responses import Response

from ccwatch_cli.web.asking import ask, machines, one_of
from ccwatch_cli.web.reach import Reach
from ccwatch_cli.web.rendering import render, status_of
from watchd.client.connection import Json
from watchd.errors import Unavailable
from watchd.model import parse_time
from watchd.util.by_project import project_groups

SPANS = {"1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}
_NARROWEST_PERCENT = 0.7


async def page(request: Request) -> Response:
    if Reach.of(request).is_hub:
        return await _of_every_machine(request)
    span = one_of(request, "span", SPANS)
    activity, now = await ask(request, "activity", seconds=SPANS[span]), time.time()
    sessions = {each["session_id"]: each for each in activity["sessions"]}
    for session in sessions.values():
        turns = session["turns"]
        session["bars"] = [bar for turn in turns if (bar := _bar(turn, now, SPANS[span]))]
        if turns and "title" not in session:
            session["title"] = turns[-1].get("prompt")
    return await render(request, "live", **activity, known=sessions, span=span, spans=SPANS)


async def _of_every_machine(request: Request) -> Response:
    try:
        hosts, live = await machines(request), await ask(request, "live", hub=True)
    except Unavailable as error:  # The page stays, and so comes back with the hub.
        return await render(
            request, "fleet", status_of(error), view="live", projects=[], trouble=str(error)
        )
    return await render(
        request,
        "fleet",
        view="live",
        projects=project_groups(live["sessions"]),
        machines=hosts,
        away={each["host"] for each in hosts if each["state"] == "away"},
    )


def _bar(turn: Json, now: float, seconds: int) -> Json | None:
    """Its place on a scale from 0 to 100, which is now."""
    start, end = (parse_time(turn.get(key)) or now for key in ("started_at", "ended_at"))
    left, right = (min(100, 100 - (now - at) / seconds * 100) for at in (start, end))
    if right < 0:
        return None
    left = min(max(left, 0), 100 - _NARROWEST_PERCENT)
    width = max(right - left, _NARROWEST_PERCENT)
    return turn | {"left": round(left, 1), "width": round(width, 1), "seconds": end - start}
