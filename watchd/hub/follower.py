"""Sends one session's events and its status as they happen.

The position is stored with the events that precede it, so the transcript is the outbox.
"""

import base64
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watchd.batching import explained
from watchd.hub import sharing
from watchd.hub.link import Overtaken
from watchd.hub.progress import Progress
from watchd.hub.values import GAP, Holding, Status, Whose
from watchd.index.tombstones import Tombstones
from watchd.model import Condition, Event
from watchd.providers.roster import Session
from watchd.watch.census import glance_at, may_be_live
from watchd.watch.cursor import SessionTarget, Watch, bits_of, token
from watchd.watch.feeds import Feeds
from watchd.watch.sessions import SessionSource
from watchd.watch.source import MAX_EVENTS, Reading
from watchd.watch.standing import QUIET_SECONDS

_RETRY_SECONDS = 30.0
_GLANCE_CHARACTERS = 300
_MASKED_ON_THE_LOOP = 4000
_BATCH_CHARACTERS = 1 << 20
_UNSENT = {Condition.SIGNAL, Condition.PHRASE, Condition.STALLED, Condition.DONE}
_WATCH = Watch(b"", bits_of(set(Condition) - _UNSENT), ())


class Place(NamedTuple):
    """What the hub has of a session."""

    revision: str | None
    target: SessionTarget
    #: The transcript's extent when it was last left alone; None if it was being followed.
    rested_at: str | None = None

    @classmethod
    def of(cls, revision: str, target: str, rested_at: str | None) -> "Place":
        packed = base64.b64decode(target)
        return cls(revision, msgspec.msgpack.decode(packed, type=SessionTarget), rested_at)


class Delta(Struct):
    session: Whose
    based_on: str | None
    revision: str
    target: bytes
    rested_at: str | None
    events: list[Event | dict[str, Any]]
    status: Status
    is_live: bool
    #: Nothing that was written is still unread.
    is_ready: bool


class _News(NamedTuple):
    """One reading, before it is masked."""

    events: list[Event]
    gap: str | None
    target: SessionTarget
    status: Status
    is_live: bool = False
    has_more: bool = False
    is_dormant: bool = False


class Follower:
    def __init__(
        self,
        session: Session,
        whose: Whose,
        place: Place,
        host: str,
        send: Callable[[Delta], Awaitable[bool]],
    ) -> None:
        self.place = place
        self.progress = Progress()
        #: The hub no longer has a status from before this began.
        self.has_spoken = anyio.Event()
        self._session, self._whose, self._host, self._send = session, whose, host, send
        self._as_of = time.monotonic()
        self._rung = anyio.Event()
        self._blank = Status()
        self._last: object = None
        self._pruned: frozenset[str] = frozenset()
        self._is_sending = False

    def hurry(self) -> None:
        self._as_of = time.monotonic()
        self._rung.set()

    async def flush(self) -> None:
        asked_at = time.monotonic()
        self.hurry()
        await self.progress.reach(asked_at)

    async def run(self, feeds: Feeds, tombstones: Tombstones) -> None:
        """Returns once the session is dormant, and the hub has all of it."""
        while True:
            try:
                return await self._follow(feeds, tombstones)
            except Exception as error:
                if self._is_sending:
                    raise
                # One session's fault stops no other, and its waiters hear of it.
                status = replace(self._blank, problem=sharing.outgoing(str(explained(error))))
            self._rung, as_of = anyio.Event(), self._as_of
            await self._publish(_News([], None, self.place.target, status), None)
            self.progress.advance_to(as_of)
            await self._sleep(time.monotonic() + _RETRY_SECONDS)

    async def _follow(self, feeds: Feeds, tombstones: Tombstones) -> None:
        self._blank = await anyio.to_thread.run_sync(_abilities_of, self._session)
        self._pruned = await anyio.to_thread.run_sync(sharing.pruned_in, self._session, tombstones)
        rested_at = None
        with SessionSource(self._session, _WATCH, feeds, lambda: self._rung.set()) as source:
            while True:
                self._rung, as_of = anyio.Event(), self._as_of
                reading = await source.read(self.place.target, as_of)
                news = self._news_in(reading)
                await self._publish(news, rested_at if news.is_dormant else None)
                if not (news.has_more or reading.settling):
                    self.progress.advance_to(as_of)
                if news.is_dormant and rested_at and as_of == self._as_of:
                    return
                if news.is_dormant:  # Taken before one more read, so that it hides no write.
                    rested_at = await anyio.to_thread.run_sync(extent_of, self._session)
                    self.hurry()
                elif not news.has_more:
                    rested_at = None
                    await self._sleep(reading.look_again)

    async def _sleep(self, until: float | None) -> None:
        with anyio.move_on_after(until - time.monotonic() if until else None) as sleep:
            await self._rung.wait()
        if sleep.cancelled_caught:
            self.hurry()

    def _news_in(self, reading: Reading) -> _News:
        events, holdings, after, size = [], [], reading.start, 0
        for event, following in reading.items:
            assert isinstance(following, SessionTarget)
            if size > _BATCH_CHARACTERS:
                break
            if event.kind.is_state:
                holdings.append(Holding(event, following.cause(event.kind) or b""))
            else:
                events.append(event)
                after, size = following, size + len(event.excerpt or "")
        is_cut = len(events) + len(holdings) < len(reading.items)
        broken = None if is_cut else reading.broken
        after = broken.after if broken else after
        assert isinstance(after, SessionTarget)
        gap, target = broken and broken.reason, replace(after, causes={})
        has_more = is_cut or reading.behind or bool(broken) or len(events) >= MAX_EVENTS
        if has_more or (standing := reading.standing) is None:
            is_gone = not (has_more or reading.settling)
            return _News(events, gap, target, self._blank, has_more=has_more, is_dormant=is_gone)
        turn, is_live = standing.turns.running, may_be_live(standing.presence)
        status = replace(
            self._blank,
            state=standing.state,
            glance=glance_at(standing, self._shortened),
            holdings=holdings,
            mid_turn=turn is not None and token(turn.anchor) != target.ended,
        )
        is_quiet = abs(standing.now - standing.written_at) > QUIET_SECONDS
        is_dormant = is_quiet and not (is_live or reading.settling)
        return _News(events, gap, target, status, is_live, is_dormant=is_dormant)

    def _shortened(self, text: str) -> str:
        return "" if text in self._pruned else sharing.outgoing(text, _GLANCE_CHARACTERS)

    def _outgoing(self, event: Event) -> Event:
        if event.excerpt in self._pruned:
            event = replace(event, excerpt=None, truncated=True)
        return sharing.outgoing_event(event, self._host, self._whose)

    async def _publish(self, news: _News, rested_at: str | None) -> None:
        summary = news.status, news.is_live, news.has_more, rested_at
        if news.events or news.gap or summary != self._last:
            texts = [*news.events, *(each.event for each in news.status.holdings)]
            if sum(len(each.excerpt or "") for each in texts) > _MASKED_ON_THE_LOOP:
                delta = await anyio.to_thread.run_sync(self._delta_of, news, rested_at)
            else:
                delta = self._delta_of(news, rested_at)
            self._is_sending = True
            if not await self._send(delta):
                raise Overtaken
            self._is_sending = False
            self.place, self._last = Place(delta.revision, news.target, rested_at), summary
            self.has_spoken.set()
        else:
            self.place = self.place._replace(target=news.target)

    def _delta_of(self, news: _News, rested_at: str | None) -> Delta:
        holdings = [
            replace(each, event=self._outgoing(each.event)) for each in news.status.holdings
        ]
        gaps = [{"kind": GAP, "gap_reason": news.gap}] if news.gap else []
        return Delta(
            self._whose,
            self.place.revision,
            secrets.token_hex(8),
            msgspec.msgpack.encode(news.target),
            rested_at,
            [*map(self._outgoing, news.events), *gaps],
            replace(news.status, holdings=holdings),
            news.is_live,
            is_ready=not (news.has_more or news.status.problem),
        )


def extent_of(session: Session) -> str:
    extent = session.provider.extent(session.id)
    return f"{extent.size}:{extent.written_at}"


def _abilities_of(session: Session) -> Status:
    provider, session_id = session
    caveats = {each.value: list(provider.caveats(session_id, [each])) for each in Condition}
    return Status(
        unsupported={key.value: why for key, why in provider.unsupported(session_id).items()},
        caveats={key: warnings for key, warnings in caveats.items() if warnings},
    )
