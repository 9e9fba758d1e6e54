"""The cards of the Live page, and their timelines."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ccwatch_cli.display import with_escapes_shown
from ccwatch_cli.views.live_text import branch_of, failure_of, headline_of
from ccwatch_cli.web.pages.fetching import call
from ccwatch_cli.web.pages.views import SessionView
from ccwatch_cli.web.rendering import segment
from watchd.api.history import Show
from watchd.api.live import ActiveSession, LiveSession
from watchd.errors import InvalidArgument, quoted
from watchd.util.times import parse_time

#: The turn that runs is wider, so that it shows beside a failure just before it.
_NARROWEST_PERCENT, _NARROWEST_RUNNING_PERCENT = 1.0, 2.0


class _Bar(NamedTuple):
    """A turn on a timeline that runs from 0 to 100, which is now."""

    left: float
    width: float
    started_at: str
    seconds: float
    outcome: str
    prompt: str | None
    failure: str | None

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("failed", "refused")


class Card(NamedTuple):
    """One session on the Live page."""

    session: SessionView
    short_id: str | None
    status: str
    since: str | None
    excerpt: str | None
    failure: str | None
    last_message: str | None
    bars: Sequence[_Bar] = ()
    turns_left_out: int = 0


def card_of(session: LiveSession) -> Card:
    return Card(
        SessionView.of(session)._replace(title=headline_of(session), branch=branch_of(session)),
        session.get("short_id"),
        session.get("reason") or session.get("outcome") or session["state"],
        session.get("since"),
        with_escapes_shown(session.get("excerpt", "")),
        failure_of(session),
        session.get("last_message"),
    )


def timeline_card(session: ActiveSession, seconds: int) -> Card:
    bars = list(_bars(session, seconds))
    return card_of(session)._replace(bars=bars, turns_left_out=session["turns_left_out"])


async def open_turn(request: Request) -> Response:
    """A timeline knows a turn by its time, and the reader by its first message."""
    session, given = request.path_params["session"], request.path_params["time"]
    if (at := parse_time(given)) is None:
        raise InvalidArgument(f"{quoted(given)} is no time. Write it as 2026-01-31T12:00:00Z.")
    show = Show(session, around_time=at, context=0, characters=1, brief=True)
    found = (await call(request, show))["messages"]
    place = f"?around={found[0]['sequence']}" if found else ""
    return RedirectResponse(f"/sessions/{segment(session)}{place}", 303)


def _bars(session: ActiveSession, seconds: int) -> Iterator[_Bar]:
    now = time.time()
    for turn in session["turns"]:
        start, end = (parse_time(at) or now for at in (turn["started_at"], turn.get("ended_at")))
        left, right = (min(100, 100 - (now - at) / seconds * 100) for at in (start, end))
        if right >= 0:
            narrowest = _NARROWEST_PERCENT if "outcome" in turn else _NARROWEST_RUNNING_PERCENT
            left = min(max(left, 0), 100 - narrowest)
            place = round(left, 1), round(max(right - left, narrowest), 1)
            outcome, prompt = turn.get("outcome") or session["state"], turn.get("prompt")
            yield _Bar(*place, turn["started_at"], end - start, outcome, prompt, failure_of(turn))
