"""Where a new watch begins in each of the hub's streams."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from watchd.errors import NotFound, Unavailable
from watchd.hub.link import Link
from watchd.hub.nudges import Nudges, Reply
from watchd.hub.source import view_of
from watchd.hub.streams import Page, Streams, Want
from watchd.hub.values import Remote
from watchd.model import Condition, Event, State
from watchd.resolve import is_full_id
from watchd.watch.arming import (
    ALREADY_ENDED,
    PROCESS_UNSEEN,
    Armed,
    check_reasons,
    gathered,
    last_turn_of,
)
from watchd.watch.conditions import Request
from watchd.watch.cursor import HubTarget, Watch

# The two latest ends before the page's tip, and of the latest its event.
_LAST_ENDS = """
    SELECT given.stream, sequence, event
    FROM unnest(%s::bigint[], %s::bigint[]) AS given (stream, tip)
    CROSS JOIN LATERAL (
        SELECT sequence, event FROM events
        WHERE stream = given.stream AND sequence <= tip AND kind = 'turn_end'
        ORDER BY sequence DESC LIMIT 2) AS ends
    ORDER BY sequence DESC"""

End = tuple[int, dict[str, Any]]


async def arm_channels(streams: Streams, names: Sequence[str], since: str) -> list[HubTarget]:
    pages = await streams.pages([Want(name) for name in names]) if names else []
    return [
        _target(name, page, page.expired if since == "start" else page.last)
        for name, page in zip(names, pages, strict=True)
    ]


async def arm_sessions(
    link: Link,
    streams: Streams,
    nudges: Nudges,
    remotes: Sequence[Remote],
    watch: Watch,
    request: Request,
) -> Armed:
    """Each machine is first asked to send what it has, so that nothing old can pass for news."""
    replies = await nudges.ask([each.name for each in remotes])
    pages = await streams.pages([Want(each.name) for each in remotes])
    ends: dict[int, list[End]] = {page.id: [] for page in pages}
    tips = [page.id for page in pages], [page.last for page in pages]
    for stream, sequence, event in await link.rows(_LAST_ENDS, tips):
        ends[stream].append((sequence, event))
    armed, warned = Armed([], [], []), defaultdict(list)
    for remote, page in zip(remotes, pages, strict=True):
        start = _Start(remote, page, replies.get(remote.name), ends[page.id], watch, request.since)
        start.check(expect=request.expect)
        armed.targets.append(start.target())
        armed.views.append(start.view())
        for warning in start.warnings():
            warned[warning].append(remote.name)
    armed.warnings.extend(gathered(warned))
    return armed


class _Start:
    def __init__(
        self,
        remote: Remote,
        page: Page,
        reply: Reply | None,
        ends: list[End],
        watch: Watch,
        since: str,
    ) -> None:
        self._remote, self._page, self._reply = remote, page, reply
        self._ends, self._watch, self._since = ends, watch, since

    def check(self, *, expect: bool) -> None:
        remote, page, reply = self._remote, self._page, self._reply
        if not page.id and expect and is_full_id(remote.session_id):
            return
        if not (page.id or reply or page.has_left):
            raise Unavailable(
                f"{remote.host} does not answer, and the hub has nothing of {remote.session_id}. "
                "Run `ccwatch hub status` there, or give a full id and add `--expect`."
            )
        if not page.id or (reply and not reply.is_shared):
            raise NotFound(
                f"{remote.host} shares no transcript of {remote.session_id}. If the session has "
                "yet to start, give its full id and add `--expect`. Otherwise see `ccwatch ps "
                "--hub`, and whether its project is among those that the machine joined with."
            )
        if page.problem and self._since != "start":
            raise Unavailable(f"{remote.name}: {page.problem}")
        if not (page.is_ready or self._since == "start"):
            raise Unavailable(
                f"{remote.host} has not yet sent all of {remote.session_id}, so old events "
                "could pass for new. Try again once it has (`ccwatch hub status`), or use "
                "`--since start`."
            )
        if reply is None and self._since == "prompt":
            raise Unavailable(
                f"{remote.host} does not answer, so which turn of {remote.session_id} is the "
                "latest cannot be told. Try again, or wait for the next end with `--since now`."
            )
        check_reasons(remote.name, page.status.unsupported, self._watch)

    def target(self) -> HubTarget:
        page, reply = self._page, self._reply
        target = _target(self._remote.name, page, self._position())
        if self._since == "next":
            stall = reply and reply.stall
            stalls = [stall.holding] if stall and stall.quiet_for >= self._watch.stalled else []
            for holding in (*page.status.holdings, *stalls):
                if self._watch.wants(Condition(holding.event.kind)):
                    target = target.with_cause(holding.event.kind, holding.cause)
        return target

    def _position(self) -> int:
        page = self._page
        if self._since == "start":
            return page.expired
        if self._since != "prompt":
            return page.last
        earlier = self._ends if page.status.mid_turn else self._ends[1:]
        if earlier:
            return earlier[0][0]
        # If that turn's end has expired, the cursor says so, and does not wait for it in vain.
        return page.expired if self._ends or page.status.mid_turn else 0

    def view(self) -> dict[str, Any]:
        is_heard = self._reply is not None and time.monotonic() < self._page.silent_at
        view = view_of(self.target(), self._page, is_heard=is_heard)
        if self._ends:
            view["last_turn"] = last_turn_of(msgspec.convert(self._ends[0][1], Event))
        return view

    def warnings(self) -> Iterator[str]:
        status, watch = self._page.status, self._watch
        is_over = self._ends and not status.mid_turn and self._since in ("now", "next")
        if self._reply is None:
            yield (
                "its machine does not answer. What it has not sent yet will fire when it does, "
                "even if that happened before now"
            )
        elif is_over and watch.wants(Condition.TURN_END):
            yield ALREADY_ENDED
        yield from dict.fromkeys(x for each in watch.until for x in status.caveats.get(each, ()))
        is_blind = self._reply and self._page.id and status.state is State.UNKNOWN
        if is_blind and not watch.wants(Condition.STALLED):
            yield PROCESS_UNSEEN


def _target(name: str, page: Page, after: int) -> HubTarget:
    return HubTarget(name, bytes.fromhex(page.identity), page.id, after)
