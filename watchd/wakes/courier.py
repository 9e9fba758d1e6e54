"""Carrying each open wake to its end: wait, send once, and see the prompt arrive."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import anyio
import msgspec
from anyio.abc import TaskGroup

from watchd.errors import WatchError
from watchd.log import log
from watchd.model import Caller, Outcome, State
from watchd.providers.base import Unwakeable
from watchd.providers.roster import Session
from watchd.store.wakes import OPEN, Status, Wake, WakeStore
from watchd.wakes import prompt
from watchd.watch.census import standing_of

#: An idle agent looks at its queue at least twice in this time.
UPTAKE_SECONDS = 20.0
_FIRST_LOOK_SECONDS = 0.1
_LOOK_SECONDS = 2.0
_RETRY_SECONDS = 5.0
_NOT_TAKEN = (
    "the session is idle and has not taken the prompt. An agent may hold one for its user's "
    "approval, or after an interruption until its user's next turn"
)


class Means(NamedTuple):
    locate: Callable[[Wake], Awaitable[Session]]
    #: Returns when the cursor has something to return, or the deadline has passed.
    await_news: Callable[[Wake], Awaitable[None]]


def caller_of(wake: Wake) -> Caller:
    return Caller.of(msgspec.json.decode(wake.caller))


class Courier:
    """Only the daemon runs one, so no wake has two."""

    def __init__(self, store: WakeStore, means: Means, tasks: TaskGroup) -> None:
        self._store, self._means, self._tasks = store, means, tasks
        self._errands: dict[str, anyio.CancelScope] = {}
        self._finished = anyio.Event()

    @property
    def open_wakes(self) -> int:
        return len(self._errands)

    async def resume(self) -> None:
        for wake in await self._store.of_session(None):
            if wake.status in OPEN and wake.id not in self._errands:
                self.carry(wake)

    def carry(self, wake: Wake) -> None:
        self.drop(wake.id)
        scope = self._errands[wake.id] = anyio.CancelScope()
        self._tasks.start_soon(self._run, wake, scope)

    def drop(self, wake_id: str) -> None:
        if scope := self._errands.get(wake_id):
            scope.cancel()

    async def until_done(self) -> None:
        while self._errands:
            await self._finished.wait()

    async def _run(self, wake: Wake, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                current: Wake | None = wake
                while current and current.status in OPEN:
                    current = await self._persist(current)
        finally:
            if self._errands.get(wake.id) is scope:
                del self._errands[wake.id]
                self._finished.set()
                self._finished = anyio.Event()

    async def _persist(self, wake: Wake) -> Wake | None:
        """A full disk may pass, and nobody else will wake the session."""
        while True:
            try:
                return await self._advance(wake)
            except Exception:
                log.exception("A wake is held up")
                await anyio.sleep(_RETRY_SECONDS)
                with suppress(WatchError):
                    stored = await self._store.of_session(wake.session_id)
                    return next((each for each in stored if each.id == wake.id), None)

    async def _advance(self, wake: Wake) -> Wake | None:
        if wake.status == Status.PENDING:
            with suppress(WatchError):  # An error is news too, which the session's own look shows.
                await self._means.await_news(wake)
            return await self._send(wake, await self._means.locate(wake))
        session = await self._means.locate(wake)
        state, outcome = await self._await_uptake(wake, session)
        if state is None:
            return await self._store.move(wake, Status.DELIVERED)
        if state is State.EXITED:
            return await self._store.move(wake, Status.FAILED, "the session ended before it came")
        # The last daemon died while sending. After an interruption the prompt may yet be queued.
        if wake.status == Status.SENDING and outcome is not Outcome.INTERRUPTED:
            return await self._send(wake, session)
        return await self._store.move(wake, Status.FAILED, _NOT_TAKEN)

    async def _send(self, wake: Wake, session: Session) -> Wake | None:
        others = (each for each in await self._store.of_session(session.id) if each.id != wake.id)
        earlier = sum(each.cursor == wake.cursor and each.position is not None for each in others)
        position = await anyio.to_thread.run_sync(prompt.end_of, session)

        def send() -> None:
            waker = session.provider.waker(session.id, caller_of(wake).env, time.monotonic())
            waker(prompt.text_of(wake.cursor, earlier))

        with anyio.CancelScope(shield=True):
            if not (sending := await self._store.move(wake, Status.SENDING, position=position)):
                return None
            try:
                await anyio.to_thread.run_sync(send)
            except Unwakeable as refusal:
                return await self._store.move(sending, Status.FAILED, str(refusal))
        return sending and await self._store.move(sending, Status.SENT)

    async def _await_uptake(
        self, wake: Wake, session: Session
    ) -> tuple[State | None, Outcome | None]:
        """No state if the prompt has come. Otherwise the state in which it no longer will."""
        pause, busy_at = _FIRST_LOOK_SECONDS, time.monotonic()
        while True:
            standing = await anyio.to_thread.run_sync(standing_of, session)
            if await anyio.to_thread.run_sync(prompt.is_shown, wake, session):
                return None, None
            if standing.state in (State.RUNNING, State.BLOCKED):
                busy_at = time.monotonic()
            elif standing.state is State.EXITED or time.monotonic() - busy_at > UPTAKE_SECONDS:
                return standing.state, standing.last_end.outcome if standing.last_end else None
            await anyio.sleep(pause)
            pause = min(2 * pause, _LOOK_SECONDS)
