"""Asking a session, and listing, reading and cancelling messages."""

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import cast

import anyio
import msgspec
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from watchd.agents import AGENTS
from watchd.api.messages import (
    ArrivalResult,
    Ask,
    AskResult,
    Inbox,
    InboxEntry,
    InboxResult,
    MessageArrival,
    MessageCancel,
    MessageRead,
)
from watchd.api.waits import Arm, Wait, WaitResult
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotAllowed, NotFound, Unavailable, WatchError, quoted
from watchd.messages import consent, inbox, limits, transcript, withheld
from watchd.messages.delivery import MessageDelivery, Receiver
from watchd.messages.senders import Sender
from watchd.model import Caller
from watchd.providers.parts.delivery import Undeliverable, Uninvited
from watchd.providers.peer_message import PeerMessage, new_message_id
from watchd.service.context import Context
from watchd.service.questions import Questions, check_body, sender_of
from watchd.service.supervision import Supervision
from watchd.service.waiting.remote_targets import RemoteTargets
from watchd.service.waiting.watches import Watches
from watchd.settings.paths import Home
from watchd.store.messages import MessageKind, MessageStatus, MessageStore, StoredMessage
from watchd.util.paging import byte_limit, fit_to_bytes
from watchd.watch import arming
from watchd.watch.cursor import SessionTarget
from watchd.watch.request import ValidatedArm, check_name
from watchd.watch.scope import ProviderScope
from watchd.watch.subscriptions import Subscriptions
from watchd.workers import own_processes

_RESUME_SECONDS = 5.0


class Messages:
    """The handlers of `ask` and `inbox`. Only in the daemon are messages delivered."""

    def __init__(
        self,
        home: Home,
        store: MessageStore,
        watches: Watches,
        questions: Questions,
        subscriptions: Subscriptions,
        remote: RemoteTargets,
        supervision: Supervision,
        context_of: Callable[[Caller], Awaitable[Context]],
        tasks: TaskGroup,
    ) -> None:
        self._home, self._store, self._watches, self._remote = home, store, watches, remote
        self._supervision, self._context_of, self._tasks = supervision, context_of, tasks
        self._questions = questions
        self.delivery = MessageDelivery(
            store, home, subscriptions, self._locate, self._admit, tasks
        )
        supervision.duties.append(self.delivery)
        self._resumed: object = None

    async def serve(self, *, task_status: TaskStatus[None]) -> None:
        """For the daemon to run."""
        await self._resume()
        task_status.started()
        while True:
            await anyio.sleep(_RESUME_SECONDS)
            await self._resume()

    async def _resume(self) -> None:
        """Again and again, since a store that could not be read may be mended or put back."""
        with suppress(WatchError):
            if (version := self._store.version()) is None or version != self._resumed:
                await self.delivery.resume()
                self._resumed = version

    async def ask(self, context: Context, request: Ask) -> AskResult:
        check_body(request.text, "text")
        if request.key is not None:
            check_name(request.key, "key")
        if not self._supervision.is_daemon:
            raise Unavailable(
                "A message needs the daemon, which cannot be reached from here. Nothing was sent. "
                "From a sandboxed shell, call the MCP tool ask_session. If ccwatch has been "
                "upgraded since this agent started, restart the agent."
            )
        # A request that is repeated to a new daemon finds its message, whatever has happened since.
        own_id = new_message_id(request.attempt)
        message = await self._store.named(own_id) or await self._add(context, request, own_id)
        result: WaitResult = {"status": "waiting", "cursor": message.cursor, "events": []}
        if request.waits:
            wait = Wait(
                message.cursor,
                full=request.full,
                paged=request.paged,
                bounded=request.bounded,
                **request.limit,
            )
            result = await self._watches.wait(context, wait)
            message = await self._store.named(message.id) or message
        elif watch := await self._watches.cursors.read(message.cursor):
            own = await context.caller_session()
            await self._watches.remember(own, watch, message.cursor, None)
        asked = cast(AskResult, result | {"message_id": message.id})
        asked["message_status"] = message.status
        if message.id != own_id:
            asked["duplicate"] = True
        return asked

    async def _add(self, context: Context, request: Ask, message_id: str) -> StoredMessage:
        receiver, sender = await self._receiver(context, request.session), await sender_of(context)
        if sender.is_session(receiver.id):
            raise InvalidArgument("That is your own session. Name another.")
        message = StoredMessage(
            message_id,
            MessageKind.ASK,
            sender.session_id or "",
            sender.description,
            receiver.provider.name,
            receiver.id,
            request.text,
            time.time(),
            request.key,
            caller=_without_secrets(context.caller),
            sender_rights=msgspec.json.encode(sender).decode(),
        )
        if first := await self._store.repeated_by(message):
            return first
        if question := await self._questions.to_waiter(context, request, sender, receiver):
            return question
        own = await context.caller_session()
        try:
            await to_thread.run_sync(self._check_reach, sender, receiver, context)
            depth = await limits.depth_of_next(self._store, sender, own, receiver)
        except NotAllowed:
            await withheld.keep_refused(self._store, sender, receiver, request.text)
            raise
        cursor = await self._arm(context, receiver, message_id)
        with anyio.CancelScope(shield=True):
            message = await self._store.add(message._replace(cursor=cursor, depth=depth))
            self._tasks.start_soon(self._supervision.ensure)
        return message

    async def _receiver(self, context: Context, name: str) -> SessionRef:
        if (here := self._remote.local_name(name)) is None:
            raise consent.on_another_machine(name)
        try:
            return await context.known_session(here)  # A new terminal has no transcript yet.
        except NotFound as absence:
            await self._remote.find(name, absence)
        raise consent.on_another_machine(name)

    def _check_reach(self, sender: Sender, receiver: SessionRef, context: Context) -> None:
        """Blocks."""
        as_of = context.as_of
        try:
            _check_is_not_stopped(receiver, context.scope)
            receiver.provider.delivery.message_route(receiver.id, self._home, as_of)
        except Undeliverable as refusal:
            raise (NotAllowed if isinstance(refusal, Uninvited) else Unavailable)(
                f"Session {receiver.id} cannot be given a message: {refusal}. Nothing was sent. "
                "Ask one that is open in a terminal (`ccwatch ps` lists them), or start one with "
                "`ccwatch run --terminal`."
            ) from None
        consent.check_message(sender, receiver, self._home, as_of)

    async def _arm(self, context: Context, receiver: SessionRef, message_id: str) -> str:
        watch = ValidatedArm.of(Arm([receiver.id])).watch
        options = arming.ArmOptions(watch, "now")
        armed = await to_thread.run_sync(
            arming.arm, [receiver], options, context.scope, context.as_of
        )
        [target] = armed.targets
        assert isinstance(target, SessionTarget)
        targets = (replace(target, message=message_id),)
        return await self._watches.cursors.write(replace(watch, targets=targets))

    async def inbox(self, context: Context, request: Inbox) -> InboxResult:
        own, reader = await context.named_or_own(request.session), await sender_of(context)
        messages = (await self._store.of_session(own.id if own else None))[::-1]
        describe = partial(inbox.overview_of, reader=reader, masks=context.masks)
        entries = await to_thread.run_sync(
            fit_to_bytes, map(describe, messages[: request.limit]), byte_limit(request.bounded)
        )
        if omitted := len(messages) - len(entries):
            return {"messages": entries, "omitted": omitted}
        return {"messages": entries}

    async def message_read(self, context: Context, request: MessageRead) -> InboxEntry:
        message, reader = await self._named(request.message_id), await sender_of(context)
        is_readable = inbox.may_read(message, reader)
        if message.status in (MessageStatus.QUEUED, MessageStatus.HELD) and message.position:
            # The turn that a pointer has started may ask before the daemon has seen it start.
            session = await context.session_with(message.provider, message.receiver_id)
            if uptake := await to_thread.run_sync(transcript.find_uptake, message, session):
                message = transcript.delivered(message, uptake)
            # It may even ask before its own prompt is written. Consent was checked at the sending.
            is_readable |= bool(uptake) or not session.provider.delivery.may_hold
        if not is_readable:
            raise NotAllowed(
                f"Message {message.id} is {message.status} and has not been delivered, so only its "
                "sender or a person may read it. There is nothing for you to do about it."
            )
        own = await context.caller_session()
        is_receiver = own is not None and own.id == message.receiver_id
        return inbox.whole_of(message, is_exact=is_receiver or not context.masks)

    async def message_cancel(self, context: Context, request: MessageCancel) -> InboxEntry:
        message, caller = await self._named(request.message_id), await sender_of(context)
        sender = Sender.from_json(message.sender_rights)
        is_sender = caller.is_session(message.sender_id) or caller == sender
        if not (caller.is_person or is_sender):
            raise NotAllowed(
                f"Only its sender, {message.sender_name}, or a person may cancel this message."
            )
        while message.status == MessageStatus.QUEUED and message.sent_at is None:
            moved = await self._store.move(message, MessageStatus.CANCELLED)
            message = moved or await self._named(message.id)
        if message.is_open:
            raise InvalidArgument(
                f"Message {message.id} has gone to its session, and cannot be taken back. "
                "Send another that says so."
            )
        return inbox.status_of(message)

    async def message_arrival(self, context: Context, request: MessageArrival) -> ArrivalResult:
        message = await self._store.named(request.message_id)
        if message is None or message.kind != MessageKind.ASK:
            return {}  # Another ccwatch, with a state folder of its own, may have sent it.
        sender = Sender.from_json(message.sender_rights)
        receiver = (await self._locate(message)).session
        try:
            await to_thread.run_sync(
                consent.check_rights, sender, receiver, self._home, context.as_of, request.mode
            )
        except NotAllowed as refusal:
            if (await sender_of(context)).is_session(receiver.id):
                await self._fail_undelivered(message, str(refusal).removesuffix("."))
            return {"refusal": str(refusal)}
        return {}

    async def _fail_undelivered(self, message: StoredMessage, reason: str) -> None:
        while message.is_open and message.delivered_at is None:
            moved = await self._store.move(message, MessageStatus.FAILED, reason)
            message = moved or await self._named(message.id)

    async def _named(self, message_id: str) -> StoredMessage:
        message = await self._store.named(message_id.strip())
        if message is None or message.kind == MessageKind.REFUSED:
            raise NotFound(
                f"There is no message {quoted(message_id)}; one is kept for 7 days. "
                "See `ccwatch inbox`."
            )
        return message

    async def _locate(self, message: StoredMessage) -> Receiver:
        context = await self._context_of(Caller.of(msgspec.json.decode(message.caller)))
        session = await context.session_with(message.provider, message.receiver_id)
        return Receiver(session, context.scope)

    async def _admit(self, message: StoredMessage, receiver: Receiver) -> PeerMessage:
        sender, now = Sender.from_json(message.sender_rights), time.monotonic()
        await to_thread.run_sync(_check_is_not_stopped, *receiver)
        await to_thread.run_sync(consent.check_message, sender, receiver.session, self._home, now)
        return PeerMessage(message.id, message.sender_name, message.text, sender.bypasses)


def _check_is_not_stopped(session: SessionRef, scope: ProviderScope) -> None:
    if own_processes.is_stopped(session, scope):
        raise Undeliverable("the session has been stopped")


def _without_secrets(caller: Caller) -> str:
    """Only what says where sessions lie. A session's token must not be kept, nor used."""
    roots = {name for agent in AGENTS.values() for name in agent.variables}
    env = {name: value for name, value in caller.env.items() if name in roots}
    return json.dumps({"home": caller.home, "cwd": caller.cwd, "env": env})
