"""Waiting on a cursor, and remembering watches for the session that made them."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import anyio
from msgspec.structs import replace

from watchd.api.events import TargetInfo, WatchSummary
from watchd.api.waits import Arm, Wait, WaitResult
from watchd.discovery.registry import SessionRef
from watchd.errors import Ambiguous, NotFound, WatchError, quoted
from watchd.hub.payloads import RemoteSession
from watchd.messages.questions import MESSAGE, AnswerSource, OpenQuestions, QuestionReader
from watchd.messages.source import MessageSource
from watchd.service.context import Context
from watchd.service.waiting.remote_targets import RemoteTargets
from watchd.store.state import RememberedWatch, StateStore
from watchd.tail.notify import Callback
from watchd.util.result_size import kept_bytes
from watchd.watch import caveats
from watchd.watch.completion import Completion
from watchd.watch.cursor import (
    PREFIX,
    AnswerTarget,
    ChannelTarget,
    Cursors,
    ExpectedTarget,
    HubTarget,
    SessionTarget,
    Target,
    Watch,
    is_channel,
)
from watchd.watch.locate import first_answers
from watchd.watch.locate.locator import SessionLocators
from watchd.watch.pages import page_of
from watchd.watch.request import check_against, check_name, mismatch
from watchd.watch.sources.base import Source
from watchd.watch.sources.channel import Channels, ChannelSource
from watchd.watch.sources.expected import ExpectedSource
from watchd.watch.sources.following import FollowingSource
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.waiting import Answer, WaitLoop, time_left
from watchd.watch.work.deadlocks import RunningWait

EXPIRED: WaitResult = {
    "status": "cursor_expired",
    "events": [],
    "message": "This cursor's stored copy is gone: it was last used over 30 days ago, or it is in "
    "another state folder (CCWATCH_HOME) or on another machine. "
    "Arm a new watch, with `--since prompt` or `--since start` to cover what you missed.",
}
_CLOSED = (
    "A session that is closed has no work to wait for. For its last answer, use `--since prompt`."
)
_UNSEEN = (
    "A process with no session may have finished before this wait began. Look at its output, or "
    "find its session in `ccwatch list` and wait on that with `--since prompt`."
)
_ASKED = (
    "It waits for your answer: `ccwatch answer {} TEXT`. Then wait on with this cursor. "
    "If you slept on a wake, that is spent, so set it again."
)
_MOST_NOTED = 10_000


class Watches:
    """The handler of `wait`, and what the other handlers of watches share with it."""

    def __init__(
        self,
        state: StateStore,
        subscriptions: Subscriptions,
        channels: Channels,
        remote: RemoteTargets,
        questions: OpenQuestions,
    ) -> None:
        self.cursors = Cursors(state)
        self.own_waits = subscriptions.own_waits
        #: Remembered cursors whose work is known to be over, which spares a list the reading.
        self.over: dict[str, None] = {}
        self._state = state
        self._subscriptions = subscriptions
        self._channels = channels
        self._remote = remote
        self._questions = questions

    async def wait(self, context: Context, request: Wait) -> WaitResult:
        cursor, restated = await self._cursor_for(context, request.cursor.strip()), request.restated
        if (watch := await self.cursors.read(cursor)) is None:
            return EXPIRED
        if restated:
            await self._check_restated(context, restated, watch)
        full = request.full or bool(watch.paging and watch.paging.full)
        own = await context.caller_session()
        is_remembered = await self.remember(own, watch, cursor, restated.name if restated else None)
        fail_fast = watch.fail_fast or bool(restated and restated.fail_fast)
        page_bytes = kept_bytes() if request.paged else None
        with self.own_waits.waiting(wait := RunningWait(own, watch, time.time(), cursor)):
            awaited = replace(watch, fail_fast=fail_fast)
            answer = await self.answer(
                context,
                awaited,
                wait,
                full=full,
                bounded=request.bounded,
                paged=bool(page_bytes),
                **request.limit,
            )
        await first_answers.note_given(self._state, answer.watch.targets, answer.fields["events"])
        answer = page_of(answer, watch, page_bytes, full=full)
        if is_remembered and not answer.watch.paging:
            (completion := Completion(watch)).add(answer.fields)
            if completion.has_all_ended:
                self.note_over(cursor)
        return await self.result(answer, watch, cursor)

    async def _cursor_for(self, context: Context, text: str) -> str:
        """A remembered watch's name stands for its cursor. The caller's own watches go first."""
        if text.startswith(PREFIX):
            return text
        named = [kept for kept in await self._state.watches(None) if kept.name == text]
        if named and (own := await context.caller_session()):
            named = [kept for kept in named if kept.session_id == own.id] or named
        if len({kept.watch_id for kept in named}) > 1:
            raise Ambiguous(
                f"Several watches are called {quoted(text)}. "
                "Give the cursor of one: `ccwatch wait list` shows them."
            )
        return named[0].cursor if named else text

    async def result(self, answer: Answer, watch: Watch, cursor: str) -> WaitResult:
        fields, after = answer.fields, answer.watch.after(watch)
        cursor = cursor.strip()
        if after != watch:
            cursor = await self.cursors.write(after, cursor)
        if any(event.get("reason") == "closed" for event in fields["events"]):
            fields = fields | {"message": _CLOSED}
        elif any(x.get("outcome") == "gone" and "session_id" not in x for x in fields["events"]):
            fields = fields | {"message": _UNSEEN}
        elif asked := [x["message_id"] for x in fields["events"] if x.get("reason") == MESSAGE]:
            fields = fields | {"message": _ASKED.format(asked[0])}
        if isinstance(first := watch.targets[0], SessionTarget) and first.message:
            fields = fields | {"message_id": first.message}
        elif isinstance(first, AnswerTarget):
            fields = fields | {"message_id": first.name}
        head: WaitResult = {"status": fields["status"], "cursor": cursor, "events": []}
        return {**head, **fields}  # So that the cursor comes before whatever is long.

    async def answer(
        self,
        context: Context,
        watch: Watch,
        wait: RunningWait | None = None,
        *,
        deadline: float | None,
        max_seconds: float | None = None,
        full: bool = False,
        bounded: bool = True,
        paged: bool = False,
    ) -> Answer:
        """With no ``wait`` it only looks, and takes no question."""
        sessions = await anyio.to_thread.run_sync(_sessions_of, context, watch)
        locators = await self.locators(context, watch, watch.targets, sessions.values())

        is_shared = any(isinstance(each, HubTarget) for each in watch.targets)
        hub = await self._remote.hub.open() if is_shared else None

        def follow(session: SessionRef, on_change: Callback) -> Source:
            return FollowingSource(session, watch, context.scope, self._subscriptions, on_change)

        def when_found(session: SessionRef, on_change: Callback) -> Source:
            reasons = session.provider.waiting.unsupported(session.id)
            caveats.check_reasons(session.id, reasons, watch, any_will_do=True)
            return follow(session, on_change)

        def open_source(target: Target, on_change: Callback) -> Source:
            if isinstance(target, HubTarget):
                assert hub is not None
                return hub.source(target, watch, on_change)
            if isinstance(target, ChannelTarget):
                return ChannelSource(target.name, self._channels, on_change)
            if isinstance(target, AnswerTarget):
                return AnswerSource(
                    target, self._questions, self.own_waits, wait, context.scope, on_change
                )
            if isinstance(target, ExpectedTarget):
                opener = partial(when_found, on_change=on_change)
                return ExpectedSource(target, locators, self._subscriptions, on_change, opener)
            session = sessions[target.name, target.place]
            if target.message:
                return MessageSource(
                    session,
                    watch,
                    self._questions.store,
                    context.scope,
                    self._subscriptions,
                    on_change,
                )
            return follow(session, on_change)

        has_session = not all(map(is_channel, watch.targets))
        questions = QuestionReader(self._questions, wait) if wait and has_session else None
        limit = time_left(deadline, max_seconds)
        loop = WaitLoop(watch, full=full, masks=context.masks, bounded=bounded, paged=paged)
        return await loop.run(
            open_source, self._subscriptions.notifier, context.as_of, limit, questions
        )

    def note_over(self, cursor: str) -> None:
        self.over[cursor] = None
        if len(self.over) > _MOST_NOTED:
            del self.over[next(iter(self.over))]

    async def remember(
        self, own: SessionRef | None, watch: Watch, cursor: str, name: str | None
    ) -> bool:
        with suppress(WatchError):  # A wait must work where nothing can be written.
            if own or name or await self._state.remembers("", watch.id):
                kept = RememberedWatch(own.id if own else "", watch.id, name, cursor, time.time())
                await self._state.remember(kept)
                return True
        return False

    async def locators(
        self,
        context: Context,
        watch: Watch,
        targets: Sequence[object],
        others: Iterable[SessionRef],
    ) -> SessionLocators:
        scope = context.scope
        if any(isinstance(target, ExpectedTarget) for target in targets):
            scope = await anyio.to_thread.run_sync(scope.with_absent)
        locators = SessionLocators(self._state, scope, watch, others)
        await locators.load(targets, context.caller.glimpses)
        return locators

    async def _check_restated(self, context: Context, restated: Arm, watch: Watch) -> None:
        check_against(restated, watch)
        if restated.name is not None:
            check_name(restated.name, "name")
        watched = {each.name for each in watch.targets if not is_channel(each)}
        if any(name.startswith(("pid:", "cwd:")) for name in restated.sessions):
            return  # What they named at arming cannot be told now.
        with suppress(NotFound):
            named = {
                name if watch.had(name) else await self._as_watched(context, name, watched)
                for name in restated.sessions
            }
            if not named or watch.is_meant_by(named):
                return
        raise mismatch("session_id", watch)

    async def _as_watched(self, context: Context, name: str, watched: set[str]) -> str:
        if name in watched:
            return name
        given = RemoteSession.of(name)
        for remote in (RemoteSession.of(each) for each in watched if "@" in each):
            if remote.session_id.startswith(given.session_id) and given.host in ("", remote.host):
                return remote.name
        here = self._remote.local_name(name)
        return (await context.session(here)).id if here else name


def _sessions_of(context: Context, watch: Watch) -> dict[tuple[str, bytes], SessionRef]:
    return {
        (target.name, target.place): context.scope.session_of(target, context.as_of)
        for target in watch.targets
        if isinstance(target, SessionTarget)
    }


def _name_of(target: Target) -> TargetInfo:
    if isinstance(target, AnswerTarget):
        return {"message_id": target.name}
    return {"channel": target.name} if is_channel(target) else {"session_id": target.name}


def summarise(watch: Watch) -> WatchSummary:
    summary: WatchSummary = {
        "until": list(watch.until),
        "targets": list(map(_name_of, watch.targets)),
    }
    if watch.phrase:
        summary["phrase"] = watch.phrase
    if watch.all:
        summary["all"] = True
    return summary
