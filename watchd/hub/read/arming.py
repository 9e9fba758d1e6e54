"""Where a new watch begins in each of the hub's streams."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from watchd.api.events import TargetInfo
from watchd.api.waits import Arm
from watchd.errors import NotFound, Unavailable
from watchd.hub.db.listener import HostReply, Listener
from watchd.hub.db.pool import Pool
from watchd.hub.db.streams import StreamPage, StreamQuery, Streams
from watchd.hub.payloads import RemoteSession, SentEvent
from watchd.hub.read.page_reader import target_status_of
from watchd.hub.read.work import OPENING_SECONDS, WORK_ENDS, too_old_for_done
from watchd.model import Condition, EventKind, State
from watchd.watch import caveats
from watchd.watch.arming import ArmedTargets, last_turn_of
from watchd.watch.cursor import NEVER, HubTarget, Watch, token
from watchd.watch.resolve import is_full_id

# The two latest ends of those kinds before the page's tip.
_LAST_ENDS = """
    SELECT given.stream, sequence, event
    FROM unnest(%s::bigint[], %s::bigint[]) AS given (stream, tip)
    CROSS JOIN LATERAL (
        SELECT sequence, event FROM events
        WHERE stream = given.stream AND sequence <= tip AND kind = ANY (%s::text[])
            AND coalesce((event->'ignore_background')::boolean = %s, true)
        ORDER BY sequence DESC LIMIT 2) AS ends
    ORDER BY sequence DESC"""

End = tuple[int, dict[str, Any]]
Ends = dict[int, list[End]]


@dataclass
class HubArming:
    """Gives the targets of a new watch their first positions."""

    pool: Pool
    streams: Streams
    listener: Listener

    async def channels(self, names: Sequence[str], since: str) -> list[HubTarget]:
        pages = await self.streams.pages([StreamQuery(name) for name in names]) if names else []
        return [
            _target(name, page, page.expired if since == "start" else page.last)
            for name, page in zip(names, pages, strict=True)
        ]

    async def sessions(self, remotes: list[RemoteSession], watch: Watch, arm: Arm) -> ArmedTargets:
        """Each machine is first asked to send what it has, so that nothing old passes for news."""
        replies = await self.listener.ask([each.name for each in remotes])
        pages = await self.streams.pages([StreamQuery(each.name) for each in remotes])
        turns = await self._last_ends(pages, [EventKind.TURN_END.value], watch)
        counts_works = watch.wants(Condition.DONE) and arm.since == "prompt"
        works = await self._last_ends(pages, list(WORK_ENDS), watch) if counts_works else turns
        armed, warned = ArmedTargets([], [], []), defaultdict(list)
        for remote, page in zip(remotes, pages, strict=True):
            reply = replies.get(remote.name)
            start = _SessionStart(remote, page, reply, turns[page.id], works[page.id], watch, arm)
            start.check()
            armed.targets.append(start.target())
            armed.statuses.append(start.status())
            for warning in start.warnings():
                warned[warning].append(remote.name)
        armed.warnings.extend(caveats.group_warnings(warned))
        return armed

    async def _last_ends(self, pages: list[StreamPage], kinds: list[str], watch: Watch) -> Ends:
        ends: Ends = {page.id: [] for page in pages}
        values = [x.id for x in pages], [x.last for x in pages], kinds, watch.ignore_background
        for stream, sequence, event in await self.pool.rows(_LAST_ENDS, values):
            ends[stream].append((sequence, event))
        return ends


@dataclass
class _SessionStart:
    """Checks that one session can be armed, and gives its target, its status and warnings."""

    remote: RemoteSession
    page: StreamPage
    reply: HostReply | None
    turn_ends: list[End]
    #: Those that `--since prompt` goes by: of works for `done`, else of turns.
    ends: list[End]
    watch: Watch
    request: Arm

    def __post_init__(self) -> None:
        self._since, self._waits_now = self.request.since, self.request.waits_now
        self._wants_done = self.watch.wants(Condition.DONE)
        self._work = self.page.status.work_for(self.watch)
        self._skips_past = self._since in ("now", "next")
        self._is_closed = self.page.status.state is State.EXITED

    def check(self) -> None:
        remote, page, reply = self.remote, self.page, self.reply
        if self._wants_done and reply and not reply.asked_at:
            raise too_old_for_done(remote.name)
        if not page.id and self.request.expect and is_full_id(remote.session_id):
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
        if self._wants_done and page.is_ready and not page.status.has_done:
            raise too_old_for_done(remote.name)
        # An upgraded machine has its old works to send, though the rest is ready.
        is_ready = page.is_ready and bool(reply or page.status.works or not self._wants_done)
        if not (is_ready or self._since == "start"):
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
        caveats.check_reasons(remote.name, page.status.unsupported, self.watch)

    def target(self) -> HubTarget:
        page, reply, watch = self.page, self.reply, self.watch
        target = _target(self.remote.name, page, self._position())
        stall = reply and reply.stall
        stalls = [stall.active] if stall and stall.quiet_for >= watch.stalled else []
        for active in (*page.status.active_states, *stalls):
            kind = active.event.kind
            if not (watch.wants_blocked if kind == "blocked" else watch.wants(Condition(kind))):
                continue
            if self._since == "next":
                target = target.with_cause(kind, active.cause)
            else:
                target = replace(target, already=(*target.already, active.key))
        if reply and self._skips_past and page.status.move_for(watch):
            target = replace(target, skips_before=reply.asked_at)
        return self._with_work(target) if self._wants_done else target

    def _with_work(self, target: HubTarget) -> HubTarget:
        work = self._work
        target = replace(target, since=self.reply.asked_at if self.reply else 0.0)
        if self._is_closed:
            opened_by = round(self.page.clock + OPENING_SECONDS)
            target = replace(target, gone_from=opened_by if self._waits_now else NEVER)
        if not self._skips_past:
            return target
        ended = token(work.ended_id) if work.ended_id else b""
        return replace(target, background_reported=work.background is not None, ended=ended)

    def _position(self) -> int:
        page = self.page
        if self._since == "start":
            return page.expired
        if self._since != "prompt":
            return page.last
        is_open = self._work.is_open if self._wants_done else page.status.mid_turn
        if earlier := self.ends if is_open else self.ends[1:]:
            return earlier[0][0]
        # If that end has expired, the cursor says so, and does not wait for it in vain.
        return page.expired if self.ends or is_open else 0

    def status(self) -> TargetInfo:
        is_heard = self.reply is not None and time.monotonic() < self.page.silent_at
        status = target_status_of(self.target(), self.page, is_heard=is_heard)
        if self.turn_ends:
            last = msgspec.convert(self.turn_ends[0][1], SentEvent)
            status["last_turn"] = last_turn_of(last.to_event())
        return status

    def warnings(self) -> Iterator[str]:
        status, watch = self.page.status, self.watch
        is_over = self.turn_ends and not status.mid_turn and self._skips_past
        if self.reply is None:
            yield (
                "its machine does not answer. What it has not sent yet will fire when it does, "
                "even if that happened before now"
            )
        elif is_over and watch.wants(Condition.TURN_END):
            yield caveats.ALREADY_ENDED
        elif self._wants_done and self._skips_past:
            if self._is_closed:
                yield caveats.CLOSED_WAITING if self._waits_now else caveats.CLOSED
            elif self._work.background:
                yield caveats.ONLY_BACKGROUND
            elif is_over and self._waits_now and (self._work.ended_id or not self._work.is_open):
                yield caveats.NO_WORK
        yield from dict.fromkeys(x for each in watch.until for x in status.caveats.get(each, ()))
        if self._wants_done:
            yield from caveats.unseen_in(status.unsupported, watch)
            return
        is_blind = self.reply and self.page.id and status.state is State.UNKNOWN
        if is_blind and not watch.wants(Condition.STALLED):
            yield caveats.PROCESS_UNSEEN


def _target(name: str, page: StreamPage, after: int) -> HubTarget:
    return HubTarget(name, bytes.fromhex(page.identity), page.id, after)
