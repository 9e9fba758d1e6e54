"""Taking each open wake to its end: wait, send once, and see the prompt arrive."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import TaskGroup

from watchd.discovery.registry import SessionRef
from watchd.errors import Unavailable, WatchError
from watchd.model import Caller, Outcome, State
from watchd.providers.parts.delivery import Asker, Closed, Unwakeable
from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home
from watchd.store.wakes import OPEN, Wake, WakeStatus, WakeStore
from watchd.system import processes
from watchd.util.log import log
from watchd.wakes import prompt
from watchd.watch.overview.live import read_state
from watchd.watch.state import SessionState

#: An idle agent looks at its queue at least twice in this time.
UPTAKE_SECONDS = 20.0
#: As long as signals are kept. After that, the prompt would lead to nothing.
_RESUME_DAYS = 7
_FIRST_LOOK_SECONDS = 0.1
_LOOK_SECONDS = 2.0
_FOLLOW_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_MOST_FAILURES = 12
_NOT_TAKEN = (
    "the session is idle and has not taken the prompt. An agent may hold one for its user's "
    "approval, or after an interruption until its user's next turn"
)
_ENDED = "the session ended before it came"
_DUE = "it is due, and will be told when its session is resumed"
_NOT_RESUMED = f"its session was not resumed within {_RESUME_DAYS} days"


def caller_of(wake: Wake) -> Caller:
    return Caller.of(msgspec.json.decode(wake.caller))


class WakeDelivery:
    """Runs a task for each open wake. Only the daemon has one, so no wake has two tasks.

    ``await_news`` returns when a wake's cursor has something to return, or at its deadline. A
    method that changes a wake gives None if another request has changed it first.
    """

    def __init__(
        self,
        store: WakeStore,
        home: Home,
        locate: Callable[[Wake], Awaitable[SessionRef]],
        await_news: Callable[[Wake], Awaitable[None]],
        tasks: TaskGroup,
    ) -> None:
        self._store, self._home, self._tasks = store, home, tasks
        self._locate, self._await_news_once = locate, await_news
        self._running: dict[str, anyio.CancelScope] = {}
        self._finished = anyio.Event()

    @property
    def open_count(self) -> int:
        return len(self._running)

    async def resume(self) -> None:
        for wake in await self._store.of_session(None):
            if wake.status in OPEN and wake.id not in self._running:
                self.start(wake)

    def start(self, wake: Wake) -> None:
        self.cancel(wake.id)
        scope = self._running[wake.id] = anyio.CancelScope()
        self._tasks.start_soon(self._run, wake, scope)

    def cancel(self, wake_id: str) -> None:
        if scope := self._running.get(wake_id):
            scope.cancel()

    async def until_done(self) -> None:
        while self._running:
            await self._finished.wait()

    async def follow_terminal(self, wake: Wake, session: SessionRef) -> Wake | None:
        """The wake, moved to the session that its terminal has now."""
        if successor := await anyio.to_thread.run_sync(_successor, wake, session):
            return await self._store.follow(wake, successor)
        return wake

    async def _run(self, wake: Wake, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                current: Wake | None = wake
                while current and current.status in OPEN:
                    current = await self._advance_with_retries(current)
        finally:
            if self._running.get(wake.id) is scope:
                del self._running[wake.id]
                self._finished.set()
                self._finished = anyio.Event()

    async def _advance_with_retries(self, wake: Wake) -> Wake | None:
        """It never gives up: a full disk may pass, and nobody else will wake the session."""
        has_failed = False
        while True:
            try:
                if has_failed:
                    return await self._store.named(wake.id)
                return await self._advance(wake) or await self._store.named(wake.id)
            except Exception:
                log.exception("A wake is held up")
                has_failed = True
                await anyio.sleep(_RETRY_SECONDS)

    async def _advance(self, wake: Wake) -> Wake | None:
        """Take the wake to its next status."""
        session = await self._locate(wake)
        if wake.status == WakeStatus.PENDING:
            if not wake.is_due and not await self._has_news_before_a_move(wake, session):
                return await self.follow_terminal(wake, session)
            return await self._deliver(wake)
        if (state := await self._await_uptake(wake, session)) is None:
            return await self._store.move(wake, WakeStatus.DELIVERED)
        summary, outcome = state.summary, state.last_end.outcome if state.last_end else None
        if summary is State.EXITED and session.provider.delivery.keeps_queued_prompts:
            return await self._store.move(wake, WakeStatus.FAILED, _ENDED)
        # If it is still `sending`, the last daemon died. After an interruption it may be queued.
        is_unsent = wake.status == WakeStatus.SENDING and outcome is not Outcome.INTERRUPTED
        if summary is State.EXITED or is_unsent:
            return await self._store.move(wake, WakeStatus.PENDING, _DUE)
        return await self._store.move(wake, WakeStatus.FAILED, _NOT_TAKEN)

    async def _has_news_before_a_move(self, wake: Wake, session: SessionRef) -> bool:
        has_news = False

        async def look_for_a_move() -> None:
            while True:
                await anyio.sleep(_FOLLOW_SECONDS)
                with suppress(OSError, WatchError):
                    if await anyio.to_thread.run_sync(_successor, wake, session):
                        return tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            if wake.terminal:
                tasks.start_soon(look_for_a_move)
            await self._await_news(wake)
            has_news = True
            tasks.cancel_scope.cancel()
        return has_news

    async def _await_news(self, wake: Wake) -> None:
        """A lasting error counts as news, since the woken session will be shown it."""
        failures = 0
        while failures < _MOST_FAILURES:
            began = time.monotonic()
            try:
                return await self._await_news_once(wake)
            except Unavailable:
                failures = failures + 1 if time.monotonic() - began < _RETRY_SECONDS else 1
            except WatchError:
                return None
            await anyio.sleep(_RETRY_SECONDS)
        return None

    async def _deliver(self, wake: Wake) -> Wake | None:
        """Send a wake that is due, as soon as its session is open."""
        open_since = time.monotonic()
        while True:
            if (moved := await self.follow_terminal(wake, await self._locate(wake))) is None:
                return None
            wake, session = moved, await self._locate(moved)
            if await anyio.to_thread.run_sync(prompt.is_shown, wake, session):
                return await self._store.move(wake, WakeStatus.DELIVERED)
            try:
                return await self._send(wake, session)
            except Closed:
                if not wake.is_due:
                    return await self._store.move(wake, WakeStatus.PENDING, _DUE)
                if time.time() - wake.changed_at > _RESUME_DAYS * 86400:
                    return await self._store.move(wake, WakeStatus.FAILED, _NOT_RESUMED)
                open_since = time.monotonic()
            except Unwakeable as refusal:
                if time.monotonic() - open_since >= refusal.patience:
                    return await self._store.move(wake, WakeStatus.FAILED, str(refusal))
            await anyio.sleep(_FOLLOW_SECONDS)

    async def _send(self, wake: Wake, session: SessionRef) -> Wake | None:
        """Raises ``Unwakeable`` only if nothing was tried."""
        asker = Asker(self._home, caller_of(wake).env, wake.terminal)
        delivery = session.provider.delivery
        waker = await anyio.to_thread.run_sync(delivery.waker, session.id, asker, time.monotonic())
        others = (each for each in await self._store.of_session(None) if each.id != wake.id)
        earlier = sum(
            each.cursor == wake.cursor
            and each.position is not None
            and each.session_id in (wake.session_id, *wake.left)
            for each in others
        )
        position = await anyio.to_thread.run_sync(prompt.end_of, session)
        message = WakePrompt(wake.cursor, earlier)
        if await anyio.to_thread.run_sync(prompt.has_come_before, wake, session, message.text):
            return await self._store.move(wake, WakeStatus.DELIVERED, position=position)
        # A daemon that is stopped must still note that the prompt has gone.
        with anyio.CancelScope(shield=True):
            if not (sending := await self._store.move(wake, WakeStatus.SENDING, position=position)):
                return None
            try:
                await anyio.to_thread.run_sync(waker, message)
            except Unwakeable as refusal:
                return await self._store.move(sending, WakeStatus.FAILED, str(refusal))
            return await self._store.move(sending, WakeStatus.SENT)
        return None

    async def _await_uptake(self, wake: Wake, session: SessionRef) -> SessionState | None:
        """None if the prompt has come. Otherwise the state in which it no longer will."""
        pause, busy_at = _FIRST_LOOK_SECONDS, time.monotonic()
        while True:
            state = await anyio.to_thread.run_sync(read_state, session)
            if await anyio.to_thread.run_sync(prompt.is_shown, wake, session):
                return None
            pid = state.presence.pid
            is_suspended = pid is not None and processes.is_suspended(pid)
            if is_suspended or state.summary in (State.RUNNING, State.BLOCKED):
                busy_at = time.monotonic()
            elif state.summary is State.EXITED or time.monotonic() - busy_at > UPTAKE_SECONDS:
                return state
            await anyio.sleep(pause)
            pause = min(2 * pause, _LOOK_SECONDS)


def _successor(wake: Wake, session: SessionRef) -> str | None:
    """The other session in which the wake's terminal, or its conversation, goes on. Blocks."""
    if not wake.terminal:
        return None
    found = session.provider.delivery.session_in(wake.terminal, session.id, time.monotonic())
    return None if found == session.id else found
