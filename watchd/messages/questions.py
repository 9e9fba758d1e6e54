"""Questions from a worker to whoever waits on it: how a wait gets one, and its asker the answer.

A question is a stored message that prompts nobody. It has a receiver from the start if a session
is known to wait on its asker. Otherwise every script that waits on the asker gets it, until a
session that does so becomes its receiver. docs/questions.md has the rules.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.api.events import TargetInfo
from watchd.discovery.registry import SessionRef
from watchd.errors import CursorInvalid, NotAllowed, NotFound, WatchError
from watchd.messages import consent
from watchd.messages.senders import Sender
from watchd.model import Condition, Event, EventKind, Failure, FailureKind, Outcome, State
from watchd.settings.paths import Home
from watchd.store.messages import MessageKind, MessageStatus, MessageStore, StoredMessage
from watchd.tail.notify import Callback, Notifier
from watchd.util.digest import digest
from watchd.util.times import format_time
from watchd.watch.cursor import AnswerTarget, SessionTarget, Watch, pack_id, token
from watchd.watch.overview.live import read_state
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.base import PendingEvent, ReadResult
from watchd.watch.state import HOLD_SECONDS
from watchd.watch.work.deadlocks import RunningWait
from watchd.watch.work.own_waits import DEADLOCK, OwnWaits

#: The reasons of `blocked`: a question has come, or nobody is seeing to one's own.
MESSAGE, UNATTENDED = "message", "unattended"
#: The reasons of the `done` that ends a wait for an answer.
ANSWERED, UNANSWERED = "answered", "unanswered"
#: A script that is between two waits, or whose daemon restarts, is back within this time.
UNTAKEN_SECONDS = 10
#: Time for a wake to reach an idle session, or for a person to type.
UNANSWERED_SECONDS = 60
_LOOK_SECONDS = 0.5
AT_WORK = State.RUNNING, State.BLOCKED
_GONE = "The session that was asked has ended."
_UNTAKEN = "Nobody is waiting on this session, so nobody has got its question."
_IGNORED = f"The question has gone {UNANSWERED_SECONDS} s with nobody seen to work on an answer."


class OpenQuestions:
    """The questions that have no answer yet, and the waits in this process that they concern.

    Every wait on a session asks after each read, so the questions are kept in memory.
    """

    def __init__(
        self, home: Home, store: MessageStore, notifier: Notifier, tasks: TaskGroup
    ) -> None:
        self.home, self.store = home, store
        #: The oldest comes first.
        self.all: list[StoredMessage] = []
        #: The waits and wakes that are under way on some session, the oldest first.
        self.readers: dict[QuestionReader, None] = {}
        #: How many waits there are for the answer to each question, by its id.
        self.awaited: Counter[str] = Counter()
        self._tasks = tasks
        self._listeners: set[Callback] = set()
        self._subscription = notifier.subscribe(self._cue)
        self._cues = frozenset({store.path})
        self._version: object = None
        self._reading = anyio.Lock(fast_acquire=True)
        self._is_cued = False
        store.listeners.add(self._on_message)

    @contextmanager
    def listening(self, on_change: Callback) -> Iterator[None]:
        self._listeners.add(on_change)
        self._subscription.follow(self._cues)
        try:
            yield
        finally:
            self._listeners.discard(on_change)
            if not self._listeners:
                self._subscription.close()

    @contextmanager
    def awaiting(self, message_id: str) -> Iterator[None]:
        self.awaited[message_id] += 1
        self._notify()
        try:
            yield
        finally:
            self.awaited -= Counter([message_id])

    async def refresh(self) -> None:
        async with self._reading:
            self._is_cued = False
            if (version := self.store.version()) is None or version != self._version:
                with suppress(WatchError):  # A damaged store stops no wait.
                    before, self.all = self.all, await self.store.open(MessageKind.QUESTION)
                    self._version = version
                    if self.all != before:
                        self._notify()

    def _on_message(self, message: StoredMessage) -> None:
        if message.kind == MessageKind.QUESTION:
            self._cue()

    def _cue(self) -> None:
        if not self._is_cued:
            self._is_cued = True
            self._tasks.start_soon(self.refresh)

    def _notify(self) -> None:
        for on_change in tuple(self._listeners):
            on_change()


class QuestionReader:
    """Finds the questions that one wait's targets have put to its owner."""

    def __init__(self, questions: OpenQuestions, wait: RunningWait) -> None:
        self.wait = wait
        self._questions = questions
        self._results: Sequence[ReadResult] | None = None
        self._refused: set[str] = set()

    def watches(self, session_id: str) -> bool:
        """A `pid:N` counts once its session is found."""
        return session_id in self.wait.awaited or self._result_of(session_id) is not None

    @contextmanager
    def listening(self, on_change: Callback) -> Iterator[None]:
        self._questions.readers[self] = None
        try:
            with self._questions.listening(on_change):
                yield
        finally:
            del self._questions.readers[self]

    async def read(self, watch: Watch, results: Sequence[ReadResult]) -> tuple[Event, Watch] | None:
        is_first, self._results = self._results is None, results
        if is_first:
            await self._questions.refresh()
        receivers = "", self.wait.session.id if self.wait.session else ""
        for question in (found := self._questions.all):
            is_new = token(question.id) not in watch.questions and question.id not in self._refused
            result = self._result_of(question.sender_id) if is_new else None
            is_due = result and question.receiver_id in receivers and self._stands(question, result)
            if result and is_due and await self._take(question):
                kept = {token(each.id) for each in found}.intersection(watch.questions)
                after = replace(watch, questions=(*sorted(kept), token(question.id)))
                return _question_event(question, result), after
        return None

    def _result_of(self, session_id: str) -> ReadResult | None:
        local = (each for each in self._results or () if "host" not in each.target_status)
        return next((x for x in local if x.target_status.get("session_id") == session_id), None)

    def _stands(self, question: StoredMessage, asker: ReadResult) -> bool:
        """Whether its asker may still want the answer. An old one must not stop later waits."""
        state = asker.target_status.get("state")
        if question.id in self._questions.awaited:
            return True
        if question.status == MessageStatus.QUEUED and question.receiver_id:
            return state != State.EXITED
        work = asker.start.work if isinstance(asker.start, SessionTarget) else None
        has_other_work = work and work.is_open and work.since > question.created_at
        return state not in (State.IDLE, State.EXITED) and not has_other_work

    async def _take(self, question: StoredMessage) -> bool:
        """False if this wait may not have it. If it has changed, another read follows."""
        own, store, home = self.wait.session, self._questions.store, self._questions.home
        sender, taken = Sender.from_json(question.sender_rights), question
        if own and own.id == question.sender_id:
            return False
        if own:
            taken = taken._replace(provider=own.provider.name, receiver_id=own.id)
        if question.status == MessageStatus.QUEUED and not self.wait.is_wake:
            taken = taken._replace(status=MessageStatus.DELIVERED, delivered_at=time.time())
        try:
            await anyio.to_thread.run_sync(
                consent.check_question, sender, own, home, time.monotonic()
            )
        except NotAllowed as refusal:
            self._refused.add(question.id)
            if question.receiver_id and question.status == MessageStatus.QUEUED:
                with suppress(WatchError):
                    await store.move(question, MessageStatus.FAILED, str(refusal))
            return False
        try:
            return taken == question or await store.update(question, taken) is not None
        except WatchError:  # A sandbox can read what is addressed to it, and can store nothing.
            return taken.receiver_id == question.receiver_id


def _question_event(question: StoredMessage, asker: ReadResult) -> Event:
    process = asker.start.process if isinstance(asker.start, SessionTarget) else None
    return Event(
        event_id=_event_id(question, MESSAGE),
        kind=EventKind.BLOCKED,
        matched=(Condition.BLOCKED,),
        session_id=question.sender_id,
        provider=asker.target_status.get("provider"),
        pid=process.pid if process else None,
        at=format_time(question.created_at),
        reason=MESSAGE,
        message_id=question.id,
        excerpt=question.text,
        is_verbatim=True,
    )


class AnswerSource(ExitStack):
    """One question, as its asker's wait reads it."""

    def __init__(
        self,
        target: AnswerTarget,
        questions: OpenQuestions,
        own_waits: OwnWaits,
        wait: RunningWait | None,
        scope: ProviderScope,
        on_change: Callback,
    ) -> None:
        super().__init__()
        self._store, self._own_waits, self._wait = questions.store, own_waits, wait
        self._scope = scope
        self._opened_at = time.monotonic()
        #: Since when the receiver has been seen to be closed.
        self._closed_at: float | None = None
        self.enter_context(questions.listening(on_change))
        if wait:
            self.enter_context(questions.awaiting(target.name))

    async def read(self, target: AnswerTarget, as_of: float) -> ReadResult:
        if target.cause(Condition.DONE):
            raise CursorInvalid(
                f"The wait for {target.name} is over, and nothing more comes on this cursor. "
                "`ccwatch inbox` shows the answer."
            )
        if (question := await self._store.named(target.name)) is None:
            raise NotFound(f"The question {target.name} is no longer kept. Ask it again.")
        status: TargetInfo = {"message_id": question.id, "state": State.UNKNOWN}
        result, receiver, active_at = ReadResult(status, target), None, question.changed_at
        if question.receiver_id:
            receiver, state, written_at = await anyio.to_thread.run_sync(self._look, question)
            status |= {"session_id": receiver.id, "provider": question.provider, "state": state}
            active_at = time.time() if state in AT_WORK else max(active_at, written_at)
            if question.is_open and self._is_gone(state):
                question = await self._store.move(question, MessageStatus.FAILED, _GONE) or question

        result.look_again_at = time.monotonic() + _LOOK_SECONDS
        event = await self._event_of(question, receiver, active_at)
        if event and (cause := token(event.event_id)) != target.cause(event.kind):
            result.events.append(PendingEvent(event, target.with_cause(event.kind, cause)))
        return result

    async def _event_of(
        self, question: StoredMessage, receiver: SessionRef | None, active_at: float
    ) -> Event | None:
        if not question.is_open:
            return _with_outcome(_answer_event(question, EventKind.DONE, question.status), question)
        if receiver and (circle := await self._deadlock_with(receiver)):
            event = _answer_event(question, EventKind.BLOCKED, circle)
            return replace(event, reason=DEADLOCK, excerpt=circle)
        is_untaken = question.status == MessageStatus.QUEUED and not receiver
        if time.time() - active_at > (UNTAKEN_SECONDS if is_untaken else UNANSWERED_SECONDS):
            event = _answer_event(question, EventKind.BLOCKED, active_at)
            return replace(event, reason=UNATTENDED, excerpt=_UNTAKEN if is_untaken else _IGNORED)
        return None

    def _look(self, question: StoredMessage) -> tuple[SessionRef, State, float]:
        """The receiver, its state, and when its transcript was last written. Blocks."""
        target = SessionTarget(question.provider, pack_id(question.receiver_id))
        receiver = self._scope.session_of(target, time.monotonic())
        return receiver, read_state(receiver).summary, receiver.provider.written_at(receiver.id)

    def _is_gone(self, state: State) -> bool:
        now = time.monotonic()
        self._closed_at = (self._closed_at or now) if state is State.EXITED else None
        return self._closed_at is not None and now - self._closed_at >= HOLD_SECONDS

    async def _deadlock_with(self, receiver: SessionRef) -> str | None:
        if not (self._wait and self._wait.session):
            return None
        self._own_waits.note_receiver(self._wait, receiver.id)
        deadlock = (await self._own_waits.of(receiver, self._opened_at)).deadlock
        return deadlock.description if deadlock and deadlock.due_at <= deadlock.seen_at else None


def _answer_event(question: StoredMessage, kind: EventKind, cause: object) -> Event:
    return Event(
        event_id=_event_id(question, cause),
        kind=kind,
        matched=(Condition.DONE,),
        session_id=question.receiver_id or None,
        provider=question.provider or None,
        at=format_time(question.changed_at),
        message_id=question.id,
    )


def _with_outcome(event: Event, question: StoredMessage) -> Event:
    if question.status == MessageStatus.ANSWERED:
        done = replace(event, outcome=Outcome.COMPLETED, reason=ANSWERED)
        return replace(done, excerpt=question.answer, is_verbatim=True)
    failure = Failure(FailureKind.OTHER, question.reason or f"The question is {question.status}.")
    outcome = Outcome.GONE if question.reason == _GONE else Outcome.FAILED
    return replace(event, outcome=outcome, reason=UNANSWERED, failure=failure)


def _event_id(question: StoredMessage, cause: object) -> str:
    return digest(question.id, cause).hex()
