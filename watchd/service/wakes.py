"""Setting, listing and cancelling wakes."""

import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import TaskGroup, TaskStatus

from watchd.api.wakes import WakeCancel, WakeInfo, WakeList, WakeListResult, WakeSet
from watchd.discovery.registry import SessionRef
from watchd.errors import CursorInvalid, InvalidArgument, NotFound, Unavailable, WatchError, quoted
from watchd.model import Caller
from watchd.providers.parts.delivery import Asker, Unwakeable
from watchd.service.context import Context
from watchd.service.supervision import Supervision
from watchd.service.waiting.watches import EXPIRED, Watches
from watchd.settings.paths import Home
from watchd.store.wakes import OPEN, Wake, WakeStatus, WakeStore
from watchd.util.digest import digest
from watchd.util.durations import parse_duration
from watchd.util.times import format_time
from watchd.wakes import prompt
from watchd.wakes.delivery import WakeDelivery, caller_of
from watchd.watch.cursor import Watch
from watchd.watch.work.deadlocks import RunningWait

_MAX_SECONDS = 365 * 86400
_SUPERVISOR_CHECK_SECONDS = 5.0


class Wakes:
    """The handlers of `wake`. Only in the daemon are wakes delivered."""

    def __init__(
        self,
        home: Home,
        store: WakeStore,
        watches: Watches,
        supervision: Supervision,
        context_of: Callable[[Caller], Awaitable[Context]],
        tasks: TaskGroup,
    ) -> None:
        self._home, self._store, self._watches, self._context_of = home, store, watches, context_of
        self.delivery = WakeDelivery(store, home, self._locate, self._wait_for_event, tasks)
        self._setting = anyio.Lock()
        self._supervision = supervision
        supervision.duties.append(self.delivery)
        self._resumed: object = None

    async def serve(self, *, task_status: TaskStatus[None]) -> None:
        """For the daemon to run. The supervisor restarts it while a wake is open."""
        await self._resume()
        task_status.started()
        while True:
            await self._supervision.ensure()
            await anyio.sleep(_SUPERVISOR_CHECK_SECONDS)
            await self._resume()

    async def _resume(self) -> None:
        """Again and again, since a store that could not be read may be mended or put back."""
        with suppress(WatchError):  # A damaged store stops no wait.
            if (version := self._store.version()) is None or version != self._resumed:
                async with self._setting:
                    await self.delivery.resume()
                self._resumed = version

    async def keep_cursors(self) -> None:
        """A wake that is due waits past its deadline, for as long as its session stays closed."""
        for wake in await self._store.of_session(None):
            if wake.status in OPEN:
                await self._watches.cursors.keep_until(wake.cursor, time.time())

    async def wake_set(self, context: Context, request: WakeSet) -> WakeInfo:
        cursor = request.cursor
        if (seconds := parse_duration(request.timeout, "timeout")) > _MAX_SECONDS:
            raise InvalidArgument("A wake's timeout is at most 365d. Give a shorter one.")
        if (watch := await self._watches.cursors.read(cursor)) is None:
            raise CursorInvalid(EXPIRED["message"])
        own, terminal = await self._check_wakeable(context)
        await self._watches.cursors.keep_until(cursor, (now := time.time()) + seconds)
        asker = {"terminal": terminal, "asked_at": now}
        caller = json.dumps(msgspec.to_builtins(context.caller) | asker)
        wake_id = digest(request.attempt, size=6).hex()
        wake = Wake(wake_id, own.provider.name, own.id, cursor.strip(), caller, now, now + seconds)
        await self._follow_moves()
        async with self._setting:
            with anyio.CancelScope(shield=True):
                wake = await self._keep_one(wake, watch)
        await self._watches.remember(own, watch, wake.cursor, None)
        await self._supervision.ensure()
        return _describe(wake)

    async def wake_list(self, context: Context, request: WakeList) -> WakeListResult:
        own = await context.caller_session()
        await self._follow_moves()
        wakes = await self._store.of_session(own.id if own else None)
        return {"wakes": [_describe(await self._update_status(wake)) for wake in wakes]}

    async def wake_cancel(self, context: Context, request: WakeCancel) -> WakeListResult:
        wake_id, cursor = request.wake_id, request.cursor
        if wake_id is not None:
            chosen = [each for each in await self._store.of_session(None) if each.id == wake_id]
            if not chosen:
                raise NotFound(f"There is no wake {quoted(wake_id)}. See `ccwatch wake list`.")
        else:
            await self._follow_moves()
            watch = await self._watches.cursors.read(cursor) if cursor else None
            chosen = [
                each
                for each in await self._store.of_session((await self._own(context)).id)
                if each.status == WakeStatus.PENDING
                and (not cursor or await self._is_for(each, watch))
            ]
        return {"wakes": [_describe(await self._cancel(wake)) for wake in chosen]}

    async def _cancel(self, wake: Wake) -> Wake:
        """A prompt that has gone cannot be taken back."""
        if wake.status != WakeStatus.PENDING:
            return wake
        if cancelled := await self._store.move(wake, WakeStatus.CANCELLED):
            self.delivery.cancel(wake.id)
            return cancelled
        present = await self._store.named(wake.id)
        return await self._cancel(present or wake._replace(status=WakeStatus.CANCELLED))

    async def _follow_moves(self) -> None:
        """So that a session which has just been cleared finds its wakes."""
        if not self._supervision.is_daemon:
            return
        with suppress(WatchError):
            async with self._setting:
                for wake in await self._store.of_session(None):
                    if wake.status == WakeStatus.PENDING:
                        moved = await self.delivery.follow_terminal(wake, await self._locate(wake))
                        if moved and moved is not wake:
                            self.delivery.start(moved)

    async def _own(self, context: Context) -> SessionRef:
        if (own := await context.caller_session()) is None:
            raise NotFound(
                "A wake prompts the agent session that asks for it, and this is none. "
                "Use `ccwatch wait CURSOR` instead."
            )
        return own

    async def _check_wakeable(self, context: Context) -> tuple[SessionRef, str | None]:
        """The caller's session and terminal."""
        own = await self._own(context)
        if not self._supervision.is_daemon:
            raise Unavailable(
                "A wake needs the daemon, which cannot be reached from here. From a sandboxed "
                "shell, call the MCP tool request_wake. Otherwise, wait with the cursor instead."
            )
        caller, as_of, delivery = context.caller, context.as_of, own.provider.delivery
        terminal = await anyio.to_thread.run_sync(delivery.terminal_of, own.id, caller, as_of)
        try:
            asker = Asker(self._home, caller.env, terminal)
            await anyio.to_thread.run_sync(delivery.waker, own.id, asker, as_of)
        except Unwakeable as refusal:
            raise Unavailable(
                f"This session cannot be woken: {refusal}. Instead, {refusal.instead}."
            ) from None
        return own, terminal

    async def _keep_one(self, wake: Wake, watch: Watch) -> Wake:
        """A watch has one wake. A later request brings its own cursor and deadline."""
        for known in await self._store.of_session(wake.session_id):
            if known.status == WakeStatus.PENDING and await self._is_for(known, watch):
                if not await self._store.move(known, WakeStatus.PENDING, known.reason):
                    return await self._keep_one(wake, watch)  # It is just being sent.
                caller = json.dumps(json.loads(wake.caller) | {"left": known.left})
                wake = wake._replace(id=known.id, created_at=known.created_at, caller=caller)
                break
            if known.id == wake.id or (
                known.cursor == wake.cursor and (await self._update_status(known)).status in OPEN
            ):
                return known
        self.delivery.start(wake := await self._store.put(wake))
        return wake

    async def _is_for(self, wake: Wake, watch: Watch | None) -> bool:
        its = await self._watches.cursors.read(wake.cursor)
        return bool(its and watch and its.id == watch.id)

    async def _update_status(self, wake: Wake) -> Wake:
        """A prompt that was given up for lost may have come after all."""
        if wake.position is None or wake.status == WakeStatus.DELIVERED:
            return wake
        if not await anyio.to_thread.run_sync(prompt.is_shown, wake, await self._locate(wake)):
            return wake
        with suppress(WatchError):
            await self._store.move(wake, WakeStatus.DELIVERED)
        return wake._replace(status=WakeStatus.DELIVERED, reason=None)

    async def _locate(self, wake: Wake) -> SessionRef:
        context = await self._context_of(caller_of(wake))
        return await context.session_with(wake.provider, wake.session_id)

    async def _wait_for_event(self, wake: Wake) -> None:
        with suppress(WatchError):  # An earlier version may have set it.
            await self._watches.cursors.keep_until(wake.cursor, wake.deadline)
        if watch := await self._watches.cursors.read(wake.cursor):
            context = await self._context_of(caller_of(wake))
            waiter = RunningWait(await self._locate(wake), watch, wake.created_at, is_wake=True)
            with self._watches.own_waits.waiting(waiter):
                await self._watches.answer(context, watch, waiter, deadline=wake.deadline)


def _describe(wake: Wake) -> WakeInfo:
    info: WakeInfo = {
        "wake_id": wake.id,
        "status": WakeStatus.PENDING if wake.status == WakeStatus.SENDING else wake.status,
        "session_id": wake.session_id,
        "provider": wake.provider,
        "cursor": wake.cursor,
        "created_at": format_time(wake.created_at),
        "expires_at": format_time(wake.deadline),
    }
    if wake.reason:
        info["reason"] = wake.reason
    return info
