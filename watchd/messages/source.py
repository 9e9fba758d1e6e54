"""Reading a session for a waiter who wants only the work that takes one message."""

import time
from contextlib import ExitStack, suppress

from anyio import to_thread
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.messages import transcript
from watchd.model import (
    Condition,
    Event,
    EventKind,
    Failure,
    FailureKind,
    GapReason,
    Outcome,
    State,
)
from watchd.store.messages import MessageStatus, MessageStore, StoredMessage
from watchd.tail.notify import Callback
from watchd.util.text import clip
from watchd.watch import arming
from watchd.watch.cursor import SessionTarget, Watch, Work, bits_of, token
from watchd.watch.events import new_event
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.base import PendingEvent, ReadResult, Source
from watchd.watch.sources.following import FollowingSource
from watchd.watch.sources.session import SessionSource, session_status, unreadable
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.own_waits import SIGNAL

HELD = "held"
_ANSWERS = (EventKind.DONE, EventKind.BACKGROUND)
_KEPT_CHARACTERS = 16 * 1024
_DONE = (Condition.DONE,)
_FORGOTTEN = "it is no longer stored, so what became of it is not known"


class MessageSource(ExitStack):
    """Until the message is delivered, the store says what there is to report.

    From then on it is an ordinary `done`, read from the start of the turn that took the message.
    """

    def __init__(
        self,
        session: SessionRef,
        watch: Watch,
        store: MessageStore,
        scope: ProviderScope,
        subscriptions: Subscriptions,
        on_change: Callback,
    ) -> None:
        super().__init__()
        self._session, self._watch, self._store, self._scope = session, watch, store, scope
        self._subscriptions, self._on_change = subscriptions, on_change
        self._queue_source: SessionSource | None = None
        self._work_source: Source | None = None
        store.listeners.add(self._notify)
        self.callback(store.listeners.discard, self._notify)
        cues = subscriptions.notifier.subscribe(on_change)  # Another process may deliver it.
        self.callback(cues.close)
        cues.follow(frozenset({store.path}))

    async def read(self, target: SessionTarget, as_of: float) -> ReadResult:
        if target.message_taken:
            return await self._read_work(target, as_of)
        message = await self._store.named(target.message)
        if message and message.delivered_at is not None:
            return await self._read_work(_at_uptake(target, message), time.monotonic())
        if not (message and message.is_open):
            return await self._failure(target, message)
        if message.status == MessageStatus.HELD:
            return self._hold(target, message)
        return await self._read_while_queued(target, as_of)

    def _notify(self, message: StoredMessage) -> None:
        if message.receiver_id == self._session.id:
            self._on_change()

    async def _read_while_queued(self, target: SessionTarget, as_of: float) -> ReadResult:
        """What blocks the receiver's earlier work holds up the message too."""
        if self._queue_source is None:
            watch = replace(self._watch, conditions=bits_of({Condition.BLOCKED}))
            source = SessionSource(self._session, watch, self._subscriptions, self._on_change)
            self._queue_source = self.enter_context(source)
        result = await self._queue_source.read(target, as_of)
        result.events = [
            PendingEvent(replace(event, matched=_DONE, message_id=target.message), after)
            for event, after in result.events
            if event.reason != SIGNAL  # A session that sleeps so can take a message.
        ]
        if result.loss:  # What is lost came before the message.
            result.start, result.loss, result.behind = result.loss.after, None, True
        return result

    def _hold(self, target: SessionTarget, message: StoredMessage) -> ReadResult:
        result = ReadResult(session_status(self._session, State.BLOCKED), target)
        if (after := target.with_cause(Condition.BLOCKED, token(HELD))) != target:
            event = self._event(EventKind.BLOCKED, message.id, message.changed_at)
            event = replace(event, reason=HELD, excerpt=message.reason)
            result.events.append(PendingEvent(event, after))
        return result

    async def _failure(self, target: SessionTarget, message: StoredMessage | None) -> ReadResult:
        is_cancelled = message and message.status == MessageStatus.CANCELLED
        why = "it was cancelled" if is_cancelled else (message and message.reason) or _FORGOTTEN
        event = replace(
            self._event(EventKind.DONE, target.message, message and message.changed_at),
            outcome=Outcome.FAILED,
            reason="cancelled" if is_cancelled else "not_delivered",
            failure=Failure(FailureKind.OTHER, f"The message was not delivered: {why}."),
        )
        status, after = session_status(self._session, State.UNKNOWN), _without_message(target)
        with suppress(WatchError):  # So that the next wait does not give earlier work's answer.
            options = arming.ArmOptions(self._watch, "next")
            armed = await to_thread.run_sync(
                arming.arm, [self._session], options, self._scope, time.monotonic()
            )
            assert isinstance(armed.targets[0], SessionTarget)
            after, status["state"] = armed.targets[0], armed.statuses[0]["state"]
        return ReadResult(status, target, [PendingEvent(event, after)])

    def _event(self, kind: EventKind, message_id: str, at: float | None) -> Event:
        return new_event(self._session, kind, message_id, at, matched=_DONE, message_id=message_id)

    async def _read_work(self, target: SessionTarget, as_of: float) -> ReadResult:
        if self._work_source is None:
            if self._queue_source:
                self._queue_source.close()
            self._work_source = self.enter_context(
                FollowingSource(
                    self._session, self._watch, self._scope, self._subscriptions, self._on_change
                )
            )
        result = await self._work_source.read(target, as_of)
        found, result.events = result.events, []
        for event, after in found:
            assert isinstance(after, SessionTarget)
            event = replace(event, message_id=target.message)
            if event.kind in _ANSWERS:  # What follows is other work, and is for the next wait.
                event = await self._note_end(event, target.message)
                result.events.append(PendingEvent(event, _without_message(after)))
                result.loss = None
                break
            result.events.append(PendingEvent(event, after))
        if (loss := result.loss) and loss.reason is not GapReason.CORRUPT:
            assert isinstance(loss.after, SessionTarget)
            result.loss = loss._replace(after=_without_message(loss.after))
            why = f"the transcript was {loss.reason} before it showed the answer"
            await self._close(await self._store.named(target.message), MessageStatus.FAILED, why)
        return result

    async def _note_end(self, event: Event, message_id: str) -> Event:
        """Stores the outcome before the waiter hears of it, so that `inbox` agrees with it."""
        if (message := await self._store.named(message_id)) is None:
            return event
        try:
            shared = await to_thread.run_sync(transcript.is_shared, message, self._session, event)
        except OSError as error:
            raise unreadable(error) from error
        if event.outcome is Outcome.COMPLETED:
            answer = clip(event.excerpt or "", _KEPT_CHARACTERS)
            await self._close(message._replace(answer=answer), MessageStatus.ANSWERED, None)
        else:
            detail = event.failure.message if event.failure else event.reason
            why = f"the work that took it ended as {event.outcome}"
            await self._close(message, MessageStatus.FAILED, f"{why} ({detail})" if detail else why)
        return replace(event, shared=shared)

    async def _close(
        self, message: StoredMessage | None, status: MessageStatus, reason: str | None
    ) -> None:
        if message and message.is_open:
            with suppress(WatchError):  # A wait must work where nothing can be written.
                await self._store.move(message, status, reason)


def _at_uptake(target: SessionTarget, message: StoredMessage) -> SessionTarget:
    position, at, previous_end_id = transcript.position_of(message)
    return SessionTarget(
        target.provider,
        target.packed_id,
        position,
        ended=token(previous_end_id) if previous_end_id else b"",
        place=target.place,
        work=Work(at or 0.0, holder=(target.work or Work()).holder),
        message=target.message,
        message_taken=True,
    )


def _without_message(target: SessionTarget) -> SessionTarget:
    return replace(target, message="", message_taken=False)
