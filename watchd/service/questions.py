"""Asking whoever waits on the caller, and answering."""

import secrets
import time
from contextlib import suppress
from functools import partial
from typing import cast

import anyio
import msgspec

from watchd.api.messages import Ask, AskResult
from watchd.api.questions import AnswerQuestion, AnswerResult, AskWaiter
from watchd.api.waits import Wait
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotAllowed, NotFound, ReadOnly, WatchError, quoted
from watchd.messages import consent, senders, withheld
from watchd.messages.questions import AT_WORK, OpenQuestions
from watchd.messages.senders import Sender
from watchd.model import Condition
from watchd.providers.peer_message import new_message_id
from watchd.service.context import Context
from watchd.service.waiting.watches import Watches
from watchd.store.messages import MessageKind, MessageStatus, StoredMessage
from watchd.store.state import RememberedWatch, StateStore
from watchd.util.wire import MAX_BODY_BYTES
from watchd.watch.completion import is_final
from watchd.watch.cursor import (
    AnswerTarget,
    ChannelTarget,
    HubTarget,
    SessionTarget,
    Target,
    Watch,
    bits_of,
    token,
)
from watchd.watch.overview.live import read_state
from watchd.watch.request import check_text

#: So that two agents cannot ask and answer for ever unattended.
_MOST_IN_AN_HOUR = 60
_LOOK_SECONDS = 5.0  # For all remembered watches together.


class Questions:
    """The handlers of `ask_waiter` and `answer`."""

    def __init__(self, state: StateStore, questions: OpenQuestions, watches: Watches) -> None:
        self._state, self._questions, self._watches = state, questions, watches
        self._store, self._home = questions.store, questions.home

    async def ask_waiter(self, context: Context, request: AskWaiter) -> AskResult:
        check_body(request.text, "question")
        if not (question := await self._store.named(new_message_id(request.attempt))):
            sender = await sender_of(context)
            if not (asker_id := await _session_of(context, sender)):
                raise NotFound(
                    "Only an agent's session can be waited on, and this is none. "
                    "To ask a session, use `ccwatch ask SESSION TEXT`."
                )
            receiver = await self._choose_receiver(context, sender, asker_id, request.text)
            question = await self._add(request, sender, asker_id, receiver)
        if not request.waits:
            stored: AskResult = {
                "status": "waiting",
                "events": [],
                "message_status": question.status,
            }
            stored["cursor"], stored["message_id"] = question.cursor, question.id
            return stored
        wait = Wait(question.cursor, paged=request.paged, bounded=request.bounded, **request.limit)
        result = cast(AskResult, await self._watches.wait(context, wait))
        result["message_status"] = (await self._store.named(question.id) or question).status
        return result

    async def to_waiter(
        self, context: Context, request: Ask, sender: Sender, receiver: SessionRef
    ) -> StoredMessage | None:
        """Stores a message as a question if its receiver is waiting on its sender."""
        if not (asker_id := await _session_of(context, sender)) or asker_id == receiver.id:
            return None
        is_waiting = any(each and each.id == receiver.id for each in self._waiting_on(asker_id))
        if not (is_waiting or await self._between_waits(context, asker_id, receiver.id)):
            return None
        await self._check_consent(context, sender, receiver, request.text)
        return await self._add(request, sender, asker_id, receiver)

    async def answer(self, context: Context, request: AnswerQuestion) -> AnswerResult:
        check_body(request.text, "answer")
        check_text(message_id := request.message_id.strip(), "message id")
        sender, mark = await sender_of(context), token(request.attempt)
        while True:
            if (question := await self._store.named(message_id)) is None:
                raise NotFound(f"There is no message {quoted(message_id)}. See `ccwatch inbox`.")
            consent.check_answer(sender, question.receiver_id)
            # A question has no position in a transcript, so that column tells a repeat.
            if question.status == MessageStatus.ANSWERED and question.position == mark:
                break
            _check_answerable(question)
            answered = question._replace(
                status=MessageStatus.ANSWERED, answer=request.text, position=mark
            )
            try:
                if await self._store.update(question, answered):
                    break
            except ReadOnly as error:
                raise ReadOnly(f"{error} From a sandbox, use the tool answer_message.") from error
        return {"message_id": message_id, "status": "answered", "session_id": question.sender_id}

    async def _choose_receiver(
        self, context: Context, sender: Sender, asker_id: str, text: str
    ) -> SessionRef | None:
        """None leaves the question to a script, or to whoever waits next."""
        waiters = self._waiting_on(asker_id) or await self._between_waits(context, asker_id)
        given = await self._store.open(MessageKind.ASK, asker_id)
        leads = {each.sender_id for each in given if each.status == MessageStatus.DELIVERED}
        ranked = sorted(waiters, key=lambda x: (x is None, x is not None and x.id not in leads))
        refusals = []
        for waiter in ranked or [None]:
            try:
                await self._check_consent(context, sender, waiter, text)
                return waiter
            except NotAllowed as refusal:
                refusals.append(refusal)
        raise refusals[0]

    async def _check_consent(
        self, context: Context, sender: Sender, waiter: SessionRef | None, text: str
    ) -> None:
        check = partial(consent.check_question, sender, waiter, self._home, context.as_of)
        try:
            await anyio.to_thread.run_sync(check)
        except NotAllowed:
            if waiter:
                await withheld.keep_refused(self._store, sender, waiter, text)
            raise

    def _waiting_on(self, asker_id: str) -> list[SessionRef | None]:
        """The one that has waited longest comes first. None stands for a script."""
        waiters = (x.wait.session for x in self._questions.readers if x.watches(asker_id))
        return [each for each in dict.fromkeys(waiters) if not each or each.id != asker_id]

    async def _between_waits(
        self, context: Context, asker_id: str, only: str | None = None
    ) -> list[SessionRef | None]:
        """A session that is at work, and whose remembered watch on the asker is open."""
        with anyio.move_on_after(_LOOK_SECONDS):
            for kept in await self._state.watches(only):
                with suppress(WatchError):
                    if owner := await self._owner_if_open(context, kept, asker_id):
                        return [owner]
        return []

    async def _owner_if_open(
        self, context: Context, kept: RememberedWatch, asker_id: str
    ) -> SessionRef | None:
        if kept.session_id in ("", asker_id):
            return None
        watch = await self._watches.cursors.read(kept.cursor)
        if not (watch and any(_may_be(each, asker_id) for each in watch.targets)):
            return None
        if not (owner := await anyio.to_thread.run_sync(_if_at_work, context, kept.session_id)):
            return None
        result, _ = await self._watches.answer(context, watch, deadline=0)
        has_ended = any(is_final(x) and x.get("session_id") == asker_id for x in result["events"])
        is_watched = any(each.get("session_id") == asker_id for each in result["targets"])
        return owner if is_watched and not has_ended else None

    async def _add(
        self, request: Ask | AskWaiter, sender: Sender, asker_id: str, receiver: SessionRef | None
    ) -> StoredMessage:
        message_id, now = new_message_id(request.attempt), time.time()
        known = [
            x for x in await self._store.of_session(asker_id) if x.kind == MessageKind.QUESTION
        ]
        if (
            sum(x.sender_id == asker_id and x.created_at > now - 3600 for x in known)
            >= _MOST_IN_AN_HOUR
        ):
            raise NotAllowed(
                f"This session has asked {_MOST_IN_AN_HOUR} questions within an hour, which is the "
                "limit. Decide for yourself, or end your turn with the question as your answer."
            )
        # A session may ask back before it answers. It has had that question already.
        had = (
            x for x in known if x.receiver_id == asker_id and x.status == MessageStatus.DELIVERED
        )
        watch = Watch(
            secrets.token_bytes(4),
            bits_of({Condition.DONE}),
            (AnswerTarget(message_id),),
            questions=tuple(token(each.id) for each in had),
        )
        question = StoredMessage(
            message_id,
            MessageKind.QUESTION,
            asker_id,
            sender.description if sender.session_id else f"session {asker_id}",
            receiver.provider.name if receiver else "",
            receiver.id if receiver else "",
            request.text,
            now,
            key=request.key if isinstance(request, Ask) else None,
            sender_rights=msgspec.json.encode(sender).decode(),
            cursor=await self._watches.cursors.write(watch),
        )
        try:
            return await self._store.add(question)
        except ReadOnly as error:
            raise ReadOnly(f"{error} From a sandbox, use the tool ask_waiter.") from error


async def sender_of(context: Context) -> Sender:
    identify = partial(senders.identify, context.caller, context.scope, context.as_of)
    return await anyio.to_thread.run_sync(identify)


async def _session_of(context: Context, sender: Sender) -> str | None:
    """A question gives no rights, so where the session cannot be shown, the claim will do."""
    own = None if sender.session_id else await context.caller_session()
    return own.id if own else sender.session_id


def _may_be(target: Target, session_id: str) -> bool:
    if isinstance(target, SessionTarget):
        return target.name == session_id
    return not isinstance(target, ChannelTarget | HubTarget)


def _if_at_work(context: Context, session_id: str) -> SessionRef | None:
    """Blocks."""
    session = context.scope.find(session_id, context.as_of)
    is_at_work = session and read_state(session).summary in AT_WORK
    return session if is_at_work else None


def check_body(text: str, what: str) -> None:
    """The limits are a signal's."""
    if len(text.encode(errors="replace")) > MAX_BODY_BYTES:
        raise InvalidArgument(f"The {what} is over 16 KiB. Write it to a file, and send the path.")
    if not text.strip():
        raise InvalidArgument(f"The {what} is empty. If it came from a variable, check that.")
    check_text(text, what)


def _check_answerable(question: StoredMessage) -> None:
    if question.kind != MessageKind.QUESTION:
        raise InvalidArgument(
            f"{question.id} is answered by the work that takes it. "
            "End your turn with the answer as your final reply."
        )
    if not question.is_open:
        raise NotAllowed(
            f"{question.id} is {question.status} already, and takes no further answer. "
            f"To say more, use `ccwatch ask {question.sender_id} TEXT`."
        )
