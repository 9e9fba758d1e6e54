"""Sends one session's events and its status as they happen.

The position is stored with the events that precede it, so the transcript is the outbox.
"""

import base64
import secrets
import time
from functools import partial
from typing import NamedTuple, Protocol, Self

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import Shortage
from watchd.hub.db.pool import RevisionConflict
from watchd.hub.membership import Membership
from watchd.hub.payloads import ActiveState, SentEvent, SentStatus, SessionKey, WorkStatus
from watchd.hub.send import redaction
from watchd.hub.send.own_watch import LogEntry, WatchInputs
from watchd.hub.send.progress import SendProgress
from watchd.hub.send.pruned_text import PrunedText, find_pruned_text
from watchd.hub.send.session_log import LogBatch, OwnTargets, SessionLog
from watchd.index.storage.tombstones import Tombstones
from watchd.model import Condition
from watchd.util.batching import as_watch_error
from watchd.watch.cursor import SessionTarget
from watchd.watch.locate import workers
from watchd.watch.scope import ProviderScope
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.own_waits import DEADLOCK

_RETRY_SECONDS = 30.0
# In characters. More would hold up the event loop, and for less a thread only delays the wake.
_MASKED_ON_THE_LOOP = 4000
_WAITS_FOR = " waits for "
_UNNAMED = "a session that is not shared"


class SentPosition(NamedTuple):
    """How far the hub has a session's events."""

    revision: str | None
    targets: OwnTargets
    #: The transcript's extent when it was last left alone; None if it was being followed.
    rested_at: str | None = None

    @classmethod
    def of(cls, revision: str, target: str, works: str | None, rested_at: str | None) -> Self:
        own = msgspec.msgpack.decode(base64.b64decode(target), type=SessionTarget)
        packed = base64.b64decode(works or "")
        others = msgspec.msgpack.decode(packed, type=tuple[SessionTarget, ...]) if packed else ()
        return cls(revision, OwnTargets(own, others), rested_at)


class Delta(Struct):
    """One write: new events, the status and the position after them. `publish` in SQL reads it."""

    session: SessionKey
    based_on: str | None
    revision: str
    target: bytes
    rested_at: str | None
    events: list[LogEntry]
    status: SentStatus
    is_live: bool
    #: Nothing that was written is still unread.
    is_ready: bool


class DeltaSink(Protocol):
    """What a sender needs of the publisher."""

    membership: Membership
    subscriptions: Subscriptions
    tombstones: Tombstones

    async def send(self, delta: Delta) -> bool: ...

    async def shares(self, session: SessionRef) -> bool | None: ...

    def may_name(self, session_id: str) -> bool:
        """Whether another session's id may leave the machine."""


class SessionSender:
    """Follows one session and sends each change, until the session is dormant."""

    def __init__(
        self,
        session: SessionRef,
        key: SessionKey,
        position: SentPosition,
        scope: ProviderScope,
        sink: DeltaSink,
    ) -> None:
        self.position = position
        self.progress = SendProgress()
        #: Set once the hub has a status from this sender.
        self.has_sent = anyio.Event()
        self._session, self._key, self._scope, self._sink = session, key, scope, sink
        self._as_of = time.monotonic()
        self._changed = anyio.Event()
        self._base_status = SentStatus(has_done=True)
        self._last: object = None
        self._last_works: list[WorkStatus] = []
        self._asked_at = float("-inf")
        self._pruned = PrunedText()
        self._is_sending = self._awaits_successor = False

    def hurry(self) -> None:
        """Makes it read again now."""
        self._as_of = time.monotonic()
        self._changed.set()

    def note_new_session(self) -> None:
        if self._awaits_successor:
            self.hurry()

    async def flush(self) -> None:
        asked_at = self._asked_at = time.monotonic()
        self.hurry()
        await self.progress.reach(asked_at)

    async def run(self) -> None:
        """Returns once the session is dormant, and the hub has all of it."""
        while True:
            try:
                return await self._follow()
            except Exception as error:
                if self._is_sending or isinstance(failure := as_watch_error(error), Shortage):
                    raise
                # One session's fault stops no other, and its waiters hear of it.
                status = replace(self._base_status, problem=redaction.redact(str(failure)))
            self._changed, as_of = anyio.Event(), self._as_of
            await self._publish(LogBatch([], self.position.targets, status), None)
            self.progress.advance_to(as_of)
            await self._sleep(time.monotonic() + _RETRY_SECONDS)

    async def _follow(self) -> None:
        session, sink, pruned_as_of, rested_at = self._session, self._sink, None, None
        self._base_status = await anyio.to_thread.run_sync(_abilities_of, session)
        if any(x.name and not x.session_id for x in self._scope.workers.all()):
            await anyio.to_thread.run_sync(_find_workers_sessions, self._scope)
        sources = WatchInputs(session, self._scope, sink.subscriptions, sink.shares, self._notify)
        with SessionLog(sources, self.position.targets, self._base_status, self._shorten) as log:
            while True:
                self._changed, as_of = anyio.Event(), self._as_of
                if pruned_as_of != (pruned_as_of := sink.tombstones.version):
                    find = partial(find_pruned_text, session, sink.tombstones)
                    self._pruned, self._last = await anyio.to_thread.run_sync(find), None
                batch = await log.read(as_of)
                self._awaits_successor = log.awaits_successor
                await self._publish(batch, rested_at if batch.is_dormant else None)
                if batch.is_early:
                    continue
                if not (batch.has_more or log.is_settling):
                    self.progress.advance_to(as_of)
                if batch.is_dormant and rested_at and as_of == self._as_of:
                    return
                if batch.is_dormant:  # Taken before one more read, so that it hides no write.
                    rested_at = await anyio.to_thread.run_sync(extent_of, session)
                    self.hurry()
                elif not batch.has_more:
                    rested_at = None
                    await self._sleep(log.look_again)

    def _notify(self) -> None:
        self._changed.set()

    async def _sleep(self, until: float | None) -> None:
        with anyio.move_on_after(until - time.monotonic() if until else None) as sleep:
            await self._changed.wait()
        if sleep.cancelled_caught:
            self.hurry()

    def _shorten(self, text: str, limit: int | None) -> str:
        if text in self._pruned.texts:
            return ""
        limit = limit or redaction.MAX_CHARACTERS
        return redaction.redact(text, limit) + ("…" if len(text) > limit else "")

    def _redact_event(self, event: SentEvent) -> SentEvent:
        if event.successor_id and not self._sink.may_name(event.successor_id):
            event = replace(event, successor_id=None)
        if event.reason == DEADLOCK:
            event = replace(event, excerpt=self._redact_circle(event.excerpt or ""))
        return redaction.redact_event(event, self._sink.membership.host, self._key, self._pruned)

    def _redact_circle(self, text: str) -> str:
        ids = text.split(_WAITS_FOR)
        return _WAITS_FOR.join(x if self._sink.may_name(x) else _UNNAMED for x in ids)

    async def _publish(self, batch: LogBatch, rested_at: str | None) -> None:
        # After a restart, only the stored holder says whose end or next session is news.
        holders = [each.work and each.work.holder for each in batch.targets.works]
        # These matter only to whoever has just asked, and would double the writes of a turn.
        works = [replace(x, ended_id=None, is_settling=False) for x in batch.status.works]
        is_owed = self._asked_at > self.progress.through and batch.status.works != self._last_works
        status, revision = replace(batch.status, works=works), self.position.revision
        summary = status, batch.is_live, batch.has_more, rested_at, holders
        if batch.entries or is_owed or summary != self._last:
            if _text_size(batch) <= _MASKED_ON_THE_LOOP:
                delta = self._delta_of(batch, rested_at)
            else:
                delta = await anyio.to_thread.run_sync(self._delta_of, batch, rested_at)
            self._is_sending = True
            if not await self._sink.send(delta):
                raise RevisionConflict
            self._is_sending, self._last, revision = False, summary, delta.revision
            self._last_works = batch.status.works
            self.has_sent.set()
        self.position = SentPosition(revision, batch.targets, rested_at)

    def _delta_of(self, batch: LogBatch, rested_at: str | None) -> Delta:
        work_targets = msgspec.msgpack.encode(batch.targets.works)
        return Delta(
            self._key,
            self.position.revision,
            secrets.token_hex(8),
            msgspec.msgpack.encode(batch.targets.events),
            rested_at,
            [self._redact_event(x) if isinstance(x, SentEvent) else x for x in batch.entries],
            replace(self._redact_status(batch.status), work_targets=work_targets),
            batch.is_live,
            is_ready=not (batch.has_more or batch.status.problem),
        )

    def _redact_status(self, status: SentStatus) -> SentStatus:
        def redact(active: ActiveState) -> ActiveState:
            return replace(active, event=self._redact_event(active.event))

        works = [
            replace(
                each,
                background=each.background and redact(each.background),
                gone=each.gone and redact(each.gone),
                closed=each.closed and redact(each.closed),
            )
            for each in status.works
        ]
        summary = {key: value for key, value in status.summary.items() if key != "name"}
        if name := redaction.redact_name(status.summary.get("name"), self._pruned):
            summary["name"] = name
        if summary.get("reason") == DEADLOCK:
            summary = summary | {"excerpt": self._redact_circle(summary.get("excerpt", ""))}
        active_states = list(map(redact, status.active_states))
        return replace(status, summary=summary, active_states=active_states, works=works)


def _text_size(batch: LogBatch) -> int:
    events = [each for each in batch.entries if isinstance(each, SentEvent)]
    events += (each.event for each in batch.status.all_active_states)
    return sum(map(redaction.text_size, events))


def extent_of(session: SessionRef) -> str:
    extent = session.provider.extent(session.id)
    return f"{extent.size}:{extent.written_at}"


def _find_workers_sessions(scope: ProviderScope) -> None:
    """A worker that nobody waits on has no session noted, which would then go without its name."""
    for worker in scope.workers.all():
        if not worker.session_id:
            workers.session_of(worker, scope, time.monotonic())


def _abilities_of(session: SessionRef) -> SentStatus:
    provider, session_id = session
    caveats = {each.value: list(provider.waiting.caveats(session_id, [each])) for each in Condition}
    return SentStatus(
        unsupported={
            key.value: why for key, why in provider.waiting.unsupported(session_id).items()
        },
        caveats={key: warnings for key, warnings in caveats.items() if warnings},
        has_done=True,
    )
