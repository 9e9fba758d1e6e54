"""The cards of the Live page, and their timelines."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ccwatch_cli.web.pages.views import SessionView
from watchd.api.live import ActiveSession, LiveSession
from watchd.model import parse_time

_NARROWEST_PERCENT = 0.7


class _Bar(NamedTuple):
    """A turn on a timeline that runs from 0 to 100, which is now."""

    left: float
    width: float
    started_at: str
    seconds: float
    outcome: str
    prompt: str | None


class Card(NamedTuple):
    session: SessionView
    short_id: str | None
    status: str
    since: str | None
    excerpt: str | None
    last_message: str | None
    bars: Sequence[_Bar] = ()


def card_of(session: LiveSession) -> Card:
    return Card(
        SessionView.of(session),
        session.get("short_id"),
        session.get("reason") or session.get("outcome") or session["state"],
        session.get("since"),
        session.get("excerpt"),
        session.get("last_message"),
    )


def timeline_card(session: ActiveSession, seconds: int) -> Card:
    if session["turns"] and "title" not in session:
        session["title"] = session["turns"][-1].get("prompt")
    return card_of(session)._replace(bars=list(_bars(session, seconds)))


def _bars(session: ActiveSession, seconds: int) -> Iterator[_Bar]:
    now = time.time()
    for turn in session["turns"]:
        start, end = (parse_time(at) or now for at in (turn["started_at"], turn.get("ended_at")))
        left, right = (min(100, 100 - (now - at) / seconds * 100) for at in (start, end))
        if right >= 0:
            left = min(max(left, 0), 100 - _NARROWEST_PERCENT)
            place = round(left, 1), round(max(right - left, _NARROWEST_PERCENT), 1)
            outcome = turn.get("outcome") or session["state"]
            yield _Bar(*place, turn["started_at"], end - start, outcome, turn.get("prompt"))
