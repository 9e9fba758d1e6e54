"""The Live page."""

from starlette.requests import Request
from starlette.responses import Response

from ccwatch_cli.views.watch_text import with_circles_named
from ccwatch_cli.web.hub_switch import HubSwitch
from ccwatch_cli.web.pages.cards import card_of, timeline_card
from ccwatch_cli.web.pages.fetching import call, fetch_machines
from ccwatch_cli.web.pages.params import one_of
from ccwatch_cli.web.pages.waits import fetch_signals, fetch_watches
from ccwatch_cli.web.rendering import render, status_of
from watchd.api.live import Ps, PsResult, RecentActivity
from watchd.errors import Unavailable
from watchd.model import State
from watchd.util.display.by_project import project_groups

SPANS = {"1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}


async def page(request: Request) -> Response:
    if HubSwitch.of(request).is_hub:
        return await _hub_page(request)
    span = one_of(request, "span", SPANS)
    activity = await call(request, RecentActivity(seconds=SPANS[span]))
    sessions = *with_circles_named(activity["sessions"]), *activity["ended"]
    cards = {each["session_id"]: timeline_card(each, SPANS[span]) for each in sessions}
    waits, signals = await fetch_watches(request), await fetch_signals(request, hub=False)
    return await render(
        request,
        "live",
        cards=cards,
        ended_left_out=activity["ended_left_out"],
        waits=waits,
        signals=signals,
        span=span,
        spans=SPANS,
    )


async def _hub_page(request: Request) -> Response:
    status, trouble, signals = 200, None, None
    try:
        hosts, listed = await fetch_machines(request), await call(request, Ps(hub=True))
        signals = await fetch_signals(request, hub=True)
    except Unavailable as error:  # The page stays, and so comes back with the hub.
        hosts, listed, status, trouble = [], PsResult(sessions=[]), status_of(error), str(error)
    live = with_circles_named(listed["sessions"])
    others = [each for each in live if each["state"] != State.BLOCKED]
    return await render(
        request,
        "live_hub",
        status,
        view="live",
        trouble=trouble,
        signals=signals,
        blocked=[card_of(each) for each in live if each["state"] == State.BLOCKED],
        projects=[[card_of(each) for each in group] for group in project_groups(others)],
        ended=[card_of(each) for each in listed.get("ended", ())],
        ended_left_out=listed.get("ended_left_out"),
        machines=[
            (each["host"], each["state"], each["sessions"], each["unsent"], each["heard_at"])
            for each in hosts
        ],
        away={each["host"] for each in hosts if each["state"] == "away"},
    )
