"""The watches and the signals of the Live page."""

from typing import NamedTuple

from starlette.requests import Request

from ccwatch_cli.views.watch_text import NOBODY, Party, WatchText
from ccwatch_cli.web.pages.fetching import call
from watchd.api.live import RecentSignals
from watchd.api.watches import WaitList
from watchd.model import State

#: Each costs a read of its sessions at every refresh.
_MOST_NOT_AWAITED = 20


class WatchesView(NamedTuple):
    """What `wait list` gives."""

    current: list[WatchText]
    #: Their work is over, or their sessions have exited.
    past: list[WatchText]
    left_out: int
    nobody: str = NOBODY


class _SignalRow(NamedTuple):
    id: str
    channel: str
    at: str
    body: str | None
    sender: Party | None
    host: str | None


class SignalsView(NamedTuple):
    rows: list[_SignalRow]
    caveats: list[str]


async def fetch_watches(request: Request) -> WatchesView:
    listed = await call(request, WaitList(most_others=_MOST_NOT_AWAITED))
    watches = [WatchText.of(each, listed["labels"]) for each in listed["watches"]]
    current = [each for each in watches if not _is_past(each)]
    current.sort(key=lambda each: (not each.deadlock, not each.since))
    return WatchesView(current, list(filter(_is_past, watches)), listed.get("left_out", 0))


def _is_past(watch: WatchText) -> bool:
    has_exited = watch.waiter is not None and watch.waiter.state == State.EXITED
    return not watch.since and (watch.status == "over" or has_exited)


async def fetch_signals(request: Request, *, hub: bool) -> SignalsView:
    listed = await call(request, RecentSignals(hub=hub))
    rows = []
    for each in listed["signals"]:
        name = each.get("from_session_id")
        sender = Party.of(name, listed["labels"]) if name else None
        heading = each["signal_id"], each["channel"], each["at"]
        rows.append(_SignalRow(*heading, each.get("body"), sender, each.get("host")))
    return SignalsView(rows, [listed["incomplete"]] if "incomplete" in listed else [])
