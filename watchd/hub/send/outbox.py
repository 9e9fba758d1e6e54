"""All that a machine sends by itself. After any failure it starts again from what the hub has."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from watchd.api.progress import HubProgress
from watchd.errors import Unavailable, WatchError
from watchd.hub.db.listener import ASK_SECONDS, HostQuestion, HostReply, Listener
from watchd.hub.db.pool import Pool
from watchd.hub.local import LocalParts
from watchd.hub.membership import HubRefused, Membership
from watchd.hub.payloads import IS_HEARD
from watchd.hub.send.prose import ProseSender
from watchd.hub.send.publisher import Publisher
from watchd.hub.send.upkeep import expire, remask
from watchd.util.batching import as_watch_error
from watchd.util.log import log

_RETRY_SECONDS = 0.5
_PROGRESS_SECONDS = 0.1
_SETTLE_SECONDS = 5.0
_EXPIRE_SECONDS, _REMASK_SECONDS = 3600.0, 600.0
_MAX_FAILURES = 3


class _Attempt(NamedTuple):
    publisher: Publisher
    prose: ProseSender
    tasks: TaskGroup


class Outbox:
    """Runs the senders while the database is reachable, and starts new ones after a failure."""

    def __init__(self, pool: Pool, listener: Listener, local: LocalParts) -> None:
        self._pool, self._listener, self._local = pool, listener, local
        self._ended: tuple[Membership | None, WatchError] | None = None
        self._attempt: _Attempt | None = None
        self._failures = 0
        self._is_started = self._has_sent_heartbeat = self._is_alone = False

    @property
    def last_error(self) -> WatchError | None:
        """Why the last attempt ended, until another has caught up or the hub is joined anew."""
        membership, error = self._ended or (None, None)
        return error if membership == self._pool.membership else None

    @property
    def unsent(self) -> int | None:
        """Sessions still to be sent. None until the states in the hub are this machine's own."""
        if not (self._attempt and self._attempt.publisher.is_current.is_set()):
            return None
        return max(self._attempt.publisher.unsent, self._attempt.prose.unsent)

    def start(self) -> None:
        if not self._is_started:
            self._is_started = True
            self._listener.on_question = self._on_question
            self._listener.unsent = lambda: self.unsent
            self._listener.start()
            self._local.tasks.start_soon(self._serve)

    async def settle(self) -> None:
        """Gives an outbox that has just started a moment to send its first heartbeat."""
        with anyio.move_on_after(_SETTLE_SECONDS):
            while self._is_started and not (self._has_sent_heartbeat or self.last_error):  # noqa: ASYNC110
                await anyio.sleep(_PROGRESS_SECONDS)

    async def sync(self, report: Callable[[HubProgress], Awaitable[None]]) -> None:
        """Returns once all that was written before the call is in the hub."""
        self.start()
        began_at, failures, hurried = time.monotonic(), self._failures, None
        while True:
            if attempt := self._attempt:
                if attempt is not hurried:
                    hurried = attempt
                    attempt.publisher.hurry()
                    attempt.prose.hurry()
                has_prose = attempt.prose.progress.through >= began_at
                if has_prose and attempt.publisher.has_sent_through(began_at):
                    await self._pool.heartbeat(0)
                    return
            else:
                await self._pool.rows("SELECT 1")  # Says why, if the hub cannot be reached.
            if failure := self._local.indexer.failure:
                raise failure
            if self.last_error and self._failures >= failures + _MAX_FAILURES:
                raise self.last_error
            await report({"unsent": self.unsent})
            await anyio.sleep(_PROGRESS_SECONDS)

    async def _serve(self) -> None:
        while True:
            while not self._listener.listening.is_set():
                await self._listener.listening.wait()
            membership = None
            try:
                membership = self._pool.membership
                await self._leave_name_to_original(membership)
                await self._run_attempt(self._listener.lost)
            except Exception as error:
                failure, self._failures = as_watch_error(error), self._failures + 1
                if not self._ended or str(failure) != str(self._ended[1]):
                    log.warning("Cannot send to the hub: %s", failure)
                self._ended = membership, failure
                await anyio.sleep(_RETRY_SECONDS)

    async def _leave_name_to_original(self, membership: Membership) -> None:
        """A copy sees none of the original's processes, and would report its sessions gone."""
        if membership.is_copy_in(self._pool.home) and not self._is_alone:
            sql = f"SELECT 1 FROM hosts WHERE name = %s AND {IS_HEARD}"
            if await self._pool.rows(sql, [membership.host]):
                raise HubRefused(
                    f"This home is a copy, or has moved, and {membership.host} is in use. Run "
                    "`ccwatch hub join URL` again, with --name OTHER if the original still runs."
                )
            self._is_alone = True

    async def _run_attempt(self, lost: anyio.Event) -> None:
        """It also ends when the connection is lost, since the database may come back with less."""
        try:
            async with anyio.create_task_group() as tasks:
                prose = ProseSender(self._pool, self._local)
                publisher = Publisher(self._pool, self._local, tasks, prose.note_change)
                self._attempt = _Attempt(publisher, prose, tasks)
                tasks.start_soon(publisher.run)
                tasks.start_soon(self._send_prose, publisher, prose, tasks)
                await lost.wait()
                tasks.cancel_scope.cancel()
        finally:
            self._attempt, self._has_sent_heartbeat = None, False

    async def _send_prose(self, publisher: Publisher, prose: ProseSender, tasks: TaskGroup) -> None:
        give_way = publisher.live.give_way
        await publisher.is_current.wait()
        await self._pool.heartbeat(max(publisher.unsent, prose.unsent))
        self._ended, self._has_sent_heartbeat = None, True
        tasks.start_soon(_repeat, _EXPIRE_SECONDS, partial(expire, self._pool))
        tasks.start_soon(_repeat, _REMASK_SECONDS, partial(remask, self._pool, give_way))
        await prose.run(give_way)

    def _on_question(self, question: HostQuestion) -> None:
        if attempt := self._attempt:
            attempt.tasks.start_soon(self._answer, attempt, question)

    async def _answer(self, attempt: _Attempt, question: HostQuestion) -> None:
        with suppress(WatchError):  # The asker goes on without.
            if question.for_prose:
                with anyio.move_on_after(ASK_SECONDS):
                    await attempt.prose.flush()
                    await self._listener.send([HostReply(question.token, is_shared=True)])
            elif reply := await attempt.publisher.answer(question):
                await self._listener.send([reply])


async def _repeat(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        with suppress(Unavailable):
            await work()
        await anyio.sleep(seconds)
