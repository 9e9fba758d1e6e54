"""The Live page."""

import time

from starlette.requests import Request
from starlette.responses import Response

from cli.web.asking import ask, one_of
from cli.web.rendering import render
from watchd.client import Json
from watchd.model import parse_time

SPANS = {"1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}
_NARROWEST_PERCENT = 0.7


async def page(request: Request) -> Response:
    span = one_of(request, "span", SPANS)
    activity, now = await ask(request, "activity", seconds=SPANS[span]), time.time()
    sessions = {each["session_id"]: each for each in activity["sessions"]}
    for session in sessions.values():
        turns = session["turns"]
        session["bars"] = [bar for turn in turns if (bar := _bar(turn, now, SPANS[span]))]
        if turns and "title" not in session:
            session["title"] = turns[-1].get("prompt")
    return await render(request, "live", **activity, known=sessions, span=span, spans=SPANS)


def _bar(turn: Json, now: float, seconds: int) -> Json | None:
    """Its place on a scale from 0 to 100, which is now."""
    start, end = (parse_time(turn.get(key)) or now for key in ("started_at", "ended_at"))
    left, right = (min(100, 100 - (now - at) / seconds * 100) for at in (start, end))
    if right < 0:
        return None
    left = min(max(left, 0), 100 - _NARROWEST_PERCENT)
    width = max(right - left, _NARROWEST_PERCENT)
    return turn | {"left": round(left, 1), "width": round(width, 1), "seconds": end - start}
