"""Taking each open message to its end: wait for a pause, send once, see it arrive, see the answer.

A message is marked as sent before it goes out, and is never sent again. So one that a crash has
lost is `failed`, and none is doubled.
"""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import NotAllowed, Shortage, WatchError, is_shortage
from watchd.messages import transcript
from watchd.messages.source import MessageSource
from watchd.messages.transcript import Uptake
from watchd.model import Condition
from watchd.providers.parts.delivery import MessageRoute, Undeliverable
from watchd.providers.peer_message import PeerMessage
from watchd.providers.presence import Activity
from watchd.settings.paths import Home
from watchd.store.database import is_disk_full
from watchd.store.messages import MessageKind, MessageStatus, MessageStore, StoredMessage
from watchd.store.state import MESSAGE_SECONDS
from watchd.system import processes
from watchd.tail.notify import Callback
from watchd.util.log import log
from watchd.watch.cursor import SessionTarget, Target, Watch, bits_of
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.base import ReadResult, Source
from watchd.watch.sources.session import SessionSource
from watchd.watch.state import SessionState
from watchd.watch.subscriptions import Subscriptions

_RETRY_SECONDS = 2.0
_MOST_FAILURES = 10
#: For what gives no cue, such as the passing of time. A change is seen at once.
_LOOK_SECONDS = 1.0
#: After a restart the route is not known, so this is as long as the slowest needs.
_UPTAKE_SECONDS = 25.0
_NO_EVENTS = Watch(b"", 0, ())
_DONE = Watch(b"", bits_of({Condition.DONE}), ())
_ENDED = "the session ended, or was cleared, before it took the message"
_NOT_TAKEN = (
    "the session is idle and its transcript does not show the message. Its agent may have dropped "
    "it, or an interruption may have paused its queue"
)
_CUT_OFF = "the daemon stopped as it was being sent, and the transcript does not show it"
_NOT_APPROVED = "it was held, and its receiver's user has not approved it"
_EXPIRED = "its receiver was not free to take it within 7 days"


class Receiver(NamedTuple):
    """A message's session, and the folders in which its sender found it."""

    session: SessionRef
    scope: ProviderScope


#: Checks consent as things are now, and gives what to send. It may raise ``NotAllowed``
#: or ``Undeliverable``.
Admit = Callable[[StoredMessage, Receiver], Awaitable[PeerMessage]]


class _Follower(ExitStack):
    """Reads one source again and again, each time that it may have changed."""

    def __init__(self, open_source: Callable[[Callback], Source], target: Target) -> None:
        super().__init__()
        self._changed, self._target, self._due_at = anyio.Event(), target, 0.0
        self._source = open_source(lambda: self._changed.set())
        self.callback(self._source.close)

    async def next(self, within: float = math.inf) -> ReadResult:
        with anyio.move_on_after(min(within, self._due_at - time.monotonic())):
            await self._changed.wait()
        self._changed = anyio.Event()
        result = await self._source.read(self._target, time.monotonic())
        passed = result.loss or next(reversed(result.events), None)
        self._target = passed.after if passed else result.start
        self._due_at = 0.0 if passed or result.behind else result.look_again_at or math.inf
        return result


class MessageDelivery:
    """Runs a task for each open ask. Only the daemon has one, so no message has two tasks."""

    def __init__(
        self,
        store: MessageStore,
        home: Home,
        subscriptions: Subscriptions,
        locate: Callable[[StoredMessage], Awaitable[Receiver]],
        admit: Admit,
        tasks: TaskGroup,
    ) -> None:
        self._store, self._home, self._subscriptions = store, home, subscriptions
        self._locate, self._admit, self._tasks = locate, admit, tasks
        #: The open asks as they now are, the oldest first.
        self._open: dict[str, StoredMessage] = {}
        self._scopes: dict[str, anyio.CancelScope] = {}
        #: Those that were found in the store, and not added by this process.
        self._resumed: set[str] = set()
        self._changed = anyio.Event()

    @property
    def open_count(self) -> int:
        return len(self._open)

    async def until_done(self) -> None:
        while self._open:
            await self._changed.wait()

    async def resume(self) -> None:
        """Takes up those that are stored, and from now on each that this process adds."""
        self._store.listeners.add(self._note)
        for message in await self._store.open(MessageKind.ASK):
            if message.id not in self._open:
                self._resumed.add(message.id)
                self._note(message)

    def _note(self, message: StoredMessage) -> None:
        if message.kind != MessageKind.ASK:
            return
        if not message.is_open:
            self._forget(message.id)
            return
        if message.id not in self._open:
            scope = self._scopes[message.id] = anyio.CancelScope()
            self._tasks.start_soon(self._run, message.id, scope)
        self._open[message.id] = message
        self._announce()

    def _forget(self, message_id: str) -> None:
        if self._open.pop(message_id, None):
            self._scopes.pop(message_id).cancel()
            self._resumed.discard(message_id)
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    async def _run(self, message_id: str, scope: anyio.CancelScope) -> None:
        failures = 0
        with scope:
            while True:
                try:
                    message = await self._store.named(message_id)
                    if not (message and message.is_open):
                        return self._forget(message_id)
                    await self._advance(message)
                    failures = 0
                except Exception as error:
                    log.exception("A message is held up")
                    failures = 0 if _may_pass(error) else failures + 1
                    if failures >= _MOST_FAILURES:
                        await self._give_up(message_id)
                    await anyio.sleep(_RETRY_SECONDS)

    async def _give_up(self, message_id: str) -> None:
        if (message := self._open.get(message_id)) and message.delivered_at is None:
            with suppress(WatchError):
                await self._fail(message, f"ccwatch met a fault; see {self._home.log}")

    async def _advance(self, message: StoredMessage) -> None:
        """Takes it to its next status, unless another request changes it first."""
        receiver = await self._locate(message)
        if message.delivered_at is not None:
            await self._await_answer(message, receiver)
        elif message.sent_at is not None:
            why = _CUT_OFF if message.status == MessageStatus.QUEUED else _NOT_TAKEN
            await self._await_uptake(message, receiver, _UPTAKE_SECONDS, why)
        elif uptake := await self._earlier_uptake(message, receiver.session):
            await self._store.update(message, transcript.delivered(message, uptake))
        else:
            while self._is_behind_another(message):
                await self._changed.wait()
            try:
                await self._await_pause(message, receiver)
                await self._send(message, receiver)
            except (Undeliverable, NotAllowed) as refusal:
                await self._fail(self._open[message.id], str(refusal).removesuffix("."))

    async def _earlier_uptake(self, message: StoredMessage, session: SessionRef) -> Uptake | None:
        if message.id not in self._resumed:
            return None
        return await to_thread.run_sync(transcript.find_earlier_uptake, message, session)

    def _is_behind_another(self, message: StoredMessage) -> bool:
        """One that is held may stay so for good, so others pass it."""
        own = (x for x in self._open.values() if x.receiver_id == message.receiver_id)
        line = [each for each in own if each.status != MessageStatus.HELD]
        return any(x.id != message.id for x in line[:1]) or any(x.sent_at for x in line)

    async def _await_pause(self, message: StoredMessage, receiver: Receiver) -> None:
        """Sent any earlier, it could join a turn, or pass for part of the work before it."""
        with await self._follow_state(receiver) as follower:
            within = _LOOK_SECONDS
            while time.time() - message.created_at < MESSAGE_SECONDS:
                if (state := (await follower.next(within)).state) is None:
                    continue
                if _has_ended(state):
                    raise Undeliverable(_ENDED)
                if (due_in := _free_in(state)) <= 0:
                    return
                within = min(due_in, _LOOK_SECONDS)
        raise Undeliverable(_EXPIRED)

    async def _send(self, message: StoredMessage, receiver: Receiver) -> None:
        session = receiver.session

        def prepare() -> tuple[MessageRoute, bytes]:
            delivery = session.provider.delivery
            route = delivery.message_route(session.id, self._home, time.monotonic())
            return route, transcript.pack(transcript.end_of(session))

        route, position = await to_thread.run_sync(prepare)
        outgoing = await self._admit(message, receiver)
        with anyio.CancelScope(shield=True):  # A daemon that is asked to stop finishes this.
            marked = message._replace(sent_at=time.time(), position=position)
            if not (sent := await self._store.update(message, marked)):
                return
            await to_thread.run_sync(route.send, outgoing)
        assert sent is not None
        await self._await_uptake(sent, receiver, route.uptake_seconds, _NOT_TAKEN)

    async def _await_uptake(
        self, message: StoredMessage, receiver: Receiver, patience: float, why_not: str
    ) -> None:
        session, busy_at, has_asked = receiver.session, time.monotonic(), False
        is_held = message.status == MessageStatus.HELD
        with await self._follow_state(receiver) as follower:
            while True:
                state = (await follower.next(_LOOK_SECONDS)).state
                # The state is older than the search, so a message that came in time is found.
                has_ended = state is not None and _has_ended(state)
                if state and _is_occupied(state):
                    busy_at = time.monotonic()
                    has_asked |= state.activity is Activity.BLOCKED and not state.turns.running
                is_late = time.monotonic() - busy_at > patience
                if uptake := await to_thread.run_sync(transcript.find_uptake, message, session):
                    await self._store.update(message, transcript.delivered(message, uptake))
                    return None
                if has_ended:
                    return await self._fail(message, _ENDED)
                if not is_held and (hold := await to_thread.run_sync(_hold_of, message, session)):
                    if not (held := await self._store.move(message, MessageStatus.HELD, hold)):
                        return None
                    message, is_held = held, True
                elif is_late and (has_asked or not is_held):
                    return await self._fail(message, _NOT_APPROVED if is_held else why_not)

    async def _await_answer(self, message: StoredMessage, receiver: Receiver) -> None:
        """The source stores the outcome, whether it is read here or by the asker's wait."""
        session, scope = receiver
        target = scope.target_of(session, b"")

        def open_source(on_change: Callback) -> Source:
            return MessageSource(session, _DONE, self._store, scope, self._subscriptions, on_change)

        with _Follower(open_source, replace(target, message=message.id)) as follower:
            while True:
                result = await follower.next()
                ends = [x.after for x in (*result.events, result.loss) if x]
                if any(isinstance(x, SessionTarget) and not x.message for x in ends):
                    # Unless the outcome could not be stored, this task has been cancelled.
                    return await anyio.sleep(_RETRY_SECONDS)

    async def _follow_state(self, receiver: Receiver) -> _Follower:
        session, scope = receiver
        position = (await to_thread.run_sync(transcript.end_of, session)).position
        target = replace(scope.target_of(session, position), unwritten=not position)
        return _Follower(partial(SessionSource, session, _NO_EVENTS, self._subscriptions), target)

    async def _fail(self, message: StoredMessage, reason: str) -> None:
        await self._store.move(message, MessageStatus.FAILED, reason)


def _may_pass(error: Exception) -> bool:
    """However long it lasts, it says nothing of the message, which may have arrived meanwhile."""
    return isinstance(error, Shortage) or is_shortage(error) or is_disk_full(error)


def _hold_of(message: StoredMessage, session: SessionRef) -> str | None:
    return session.provider.delivery.hold_since(session.id, message.sent_at or 0.0)


def _has_ended(state: SessionState) -> bool:
    return state.activity is Activity.GONE and state.hold <= 0


def _free_in(state: SessionState) -> float:
    """Seconds until the session counts as being between turns, if nothing changes."""
    present = state.present_pause
    if present is None or present.pause.queued or state.says_busy:
        return math.inf
    if state.activity is Activity.GONE:
        return max(state.hold, 0.01)
    return math.inf if state.activity is Activity.BLOCKED else present.due_in


def _is_occupied(state: SessionState) -> bool:
    pid = state.presence.pid
    return _free_in(state) == math.inf or (pid is not None and processes.is_suspended(pid))
