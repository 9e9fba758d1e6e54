"""The Live page."""

from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from ccwatch_cli.web.hub_switch import HubSwitch
from ccwatch_cli.web.pages.cards import card_of, timeline_card
from ccwatch_cli.web.pages.fetching import call, fetch_machines
from ccwatch_cli.web.pages.params import one_of
from ccwatch_cli.web.rendering import render, status_of
from watchd.api.live import ActiveWait, Ps, RecentActivity
from watchd.errors import Unavailable
from watchd.model import State
from watchd.util.by_project import project_groups

SPANS = {"1h": 3600, "6h": 6 * 3600, "24h": 24 * 3600}


class _Wait(NamedTuple):
    waiter_id: str | None
    since: str
    is_wake: bool
    until: list[str]
    needs_all: bool
    #: Each has a channel or a session's id.
    targets: list[tuple[str | None, str]]


async def page(request: Request) -> Response:
    if HubSwitch.of(request).is_hub:
        return await _hub_page(request)
    span = one_of(request, "span", SPANS)
    activity = await call(request, RecentActivity(seconds=SPANS[span]))
    sessions = *activity["sessions"], *activity["ended"]
    cards = {each["session_id"]: timeline_card(each, SPANS[span]) for each in sessions}
    waits = [_wait(each) for each in activity["waits"]]
    signals = [
        (it["signal_id"], it["channel"], it["at"], it.get("body"), it.get("from_session_id"))
        for it in activity["signals"]
    ]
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
    status, trouble = 200, None
    try:
        hosts, live = await fetch_machines(request), (await call(request, Ps(hub=True)))["sessions"]
    except Unavailable as error:  # The page stays, and so comes back with the hub.
        hosts, live, status, trouble = [], [], status_of(error), str(error)
    others = [each for each in live if each["state"] != State.BLOCKED]
    return await render(
        request,
        "live_hub",
        status,
        view="live",
        trouble=trouble,
        blocked=[card_of(each) for each in live if each["state"] == State.BLOCKED],
        projects=[[card_of(each) for each in group] for group in project_groups(others)],
        machines=[
            (each["host"], each["state"], each["sessions"], each["unsent"], each["heard_at"])
            for each in hosts
        ],
        away={each["host"] for each in hosts if each["state"] == "away"},
    )


def _wait(wait: ActiveWait) -> _Wait:
    return _Wait(
        wait.get("session_id"),
        wait["since"],
        "wake_id" in wait,
        wait["until"],
        wait.get("all", False),
        [(each.get("channel"), each.get("session_id", "")) for each in wait["targets"]],
    )
