"""Who waits for what: the one list behind `wait list`, `recover`, the hook and the Live page."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import get_args

import anyio
from msgspec.structs import replace

from watchd.api import watches as api
from watchd.errors import WatchError
from watchd.hub.loader import LazyHub
from watchd.service.context import Context
from watchd.service.labels import Labels
from watchd.service.waiting.remembered_watches import describe
from watchd.service.waiting.watches import Watches
from watchd.store.messages import MessageKind, MessageStore
from watchd.store.state import RememberedWatch, StateStore
from watchd.store.wakes import Wake, WakeStatus, WakeStore
from watchd.util.times import format_time
from watchd.watch.completion import Completion, can_be_over
from watchd.watch.cursor import AnswerTarget, ExpectedTarget, HubTarget, SessionTarget, Watch
from watchd.watch.overview.rows import shortened
from watchd.watch.work.deadlocks import RunningWait

_LOOK_SECONDS = 1.0  # For all watches together. The hook has 3 s, of which starting takes some.
_LOOKS_AT_ONCE = 8
_MOST_LOCATED = 10_000


@dataclass
class _Entry:
    """One watch of one owner, and how that is waiting on it now."""

    kept: RememberedWatch
    watch: Watch
    wait: RunningWait | None = None
    wake: Wake | None = None
    status: api.WatchStatus = "unknown"

    @property
    def is_awaited(self) -> bool:
        return bool(self.wait or self.wake)


class WatchList:
    """The handler of `wait list`.

    It has the watches that are remembered, and those of waits, wakes and messages that are under
    way. A wait in another process, such as a sandboxed shell's, leaves no trace to go by.
    """

    def __init__(self, state: StateStore, watches: Watches, hub: LazyHub, labels: Labels) -> None:
        self._state, self._watches, self._hub, self._labels = state, watches, hub, labels
        self._wakes, self._messages = WakeStore(state.database), MessageStore(state.database)
        #: The session that each `pid:N` or `cwd:PATH` of a watch has turned out to be.
        self._located: dict[tuple[bytes, str], str] = {}

    async def wait_list(self, context: Context, request: api.WaitList) -> api.WaitListResult:
        owner = await context.named_or_own(request.session)
        found = await self._gather(owner.id if owner else None)
        others = [each for each in found if not each.is_awaited][: request.most_others]
        entries = [each for each in found if each.is_awaited] + others
        watches = await self._describe_all(context, entries)
        await self._name_expected(context, entries, watches)
        labels = await self._labels.of(context, chain.from_iterable(map(_sessions_in, watches)))
        result: api.WaitListResult = {"watches": watches, "labels": labels}
        if len(entries) < len(found):
            result["left_out"] = len(found) - len(entries)
        return result

    async def of_session(self, context: Context, session_id: str) -> list[api.WatchInfo]:
        return await self._describe_all(context, await self._gather(session_id))

    async def _gather(self, session_id: str | None) -> list[_Entry]:
        """One session's, or everybody's. The last used comes first."""
        entries: dict[tuple[str, bytes], _Entry] = {}
        read = self._watches.cursors.read

        def add(owner: str, watch: Watch, cursor: str, used_at: float) -> _Entry:
            kept = RememberedWatch(owner, watch.id, None, cursor, used_at)
            return entries.setdefault((owner, watch.id), _Entry(kept, watch))

        for kept in await self._state.watches(session_id):
            if watch := await read(kept.cursor):
                entries[kept.session_id, kept.watch_id] = _Entry(kept, watch)
        for wait in tuple(self._watches.own_waits.under_way):
            owner = wait.session.id if wait.session else ""
            if session_id in (None, owner) and not wait.is_wake:
                add(owner, wait.watch, wait.cursor, wait.since).wait = wait
        for wake in await self._wakes.of_session(session_id):
            if wake.status == WakeStatus.PENDING and (watch := await read(wake.cursor)):
                add(wake.session_id, watch, wake.cursor, wake.created_at).wake = wake
        if session_id is None:  # A session's message has its watch remembered, and a person's not.
            for message in await self._messages.open(MessageKind.ASK):
                if not message.sender_id and (watch := await read(message.cursor)):
                    add("", watch, message.cursor, message.created_at)
        return sorted(entries.values(), key=lambda each: each.kept.used_at, reverse=True)

    async def _describe_all(self, context: Context, entries: list[_Entry]) -> list[api.WatchInfo]:
        """Sorts the entries into the order of the result."""
        await self._find_statuses(context, entries)
        entries.sort(key=lambda x: (get_args(api.WatchStatus).index(x.status), -x.kept.used_at))
        return [await self._describe(context, each) for each in entries]

    async def _describe(self, context: Context, entry: _Entry) -> api.WatchInfo:
        info = describe(entry.kept, entry.watch)
        info["status"] = entry.status
        if entry.wait:
            info["waiting_since"] = format_time(entry.wait.since)
        elif entry.wake:
            info["waiting_since"] = format_time(entry.wake.created_at)
            info["wake_id"] = entry.wake.id
        if message := await self._message_of(context, entry.watch):
            info["message"] = message
        if circle := await self._deadlock_of(entry):
            info["deadlock"] = circle
        return info

    async def _message_of(self, context: Context, watch: Watch) -> api.AwaitedMessage | None:
        first = watch.targets[0]
        name = first.message if isinstance(first, SessionTarget) else ""
        name = first.name if isinstance(first, AnswerTarget) else name
        if not (name and (stored := await self._messages.named(name))):
            return None
        message: api.AwaitedMessage = {"message_id": name, "status": stored.status}
        if stored.receiver_id:
            message["session_id"] = stored.receiver_id
        if stored.delivered_at is not None:  # Until then, its receiver must not read it here.
            message["text"] = shortened(stored.text, masks=context.masks)
        return message

    async def _deadlock_of(self, entry: _Entry) -> list[str]:
        own_waits, owner = self._watches.own_waits, entry.kept.session_id
        waits = own_waits.under_way if entry.is_awaited else ()
        for wait in [x for x in waits if x.watch.id == entry.watch.id]:
            if wait.session and wait.session.id == owner:
                found = (await own_waits.of(wait.session)).deadlock
                circle = found.session_ids if found and found.due_at <= found.seen_at else ()
                if not set(wait.awaited).isdisjoint(circle):
                    return list(circle)
        return []

    async def _name_expected(
        self, context: Context, entries: list[_Entry], watches: list[api.WatchInfo]
    ) -> None:
        """Gives each target that is a process or a directory the id of its session, if known."""
        give_up_at = time.monotonic() + _LOOK_SECONDS
        for entry, info in zip(entries, watches, strict=True):
            for target, shown in zip(entry.watch.targets, info["targets"], strict=True):
                if isinstance(target, ExpectedTarget) and target.kind != "id":
                    shown["expecting"] = target.name
                    if found := await self._locate(context, entry.watch, target, give_up_at):
                        shown["session_id"] = found

    async def _locate(
        self, context: Context, watch: Watch, target: ExpectedTarget, give_up_at: float
    ) -> str | None:
        key = watch.id, target.name
        if key not in self._located and time.monotonic() < give_up_at:
            if len(self._located) >= _MOST_LOCATED:
                self._located.clear()
            workers = context.scope.workers
            worker = await anyio.to_thread.run_sync(workers.of_process, target.pid, target.since)
            if worker and worker.session_id:
                return worker.session_id
            with suppress(WatchError):
                locator = (await self._watches.locators(context, watch, [target], ()))[target]
                if found := await anyio.to_thread.run_sync(locator.locate, context.as_of):
                    self._located[key] = found.name
        return self._located.get(key)

    async def _find_statuses(self, context: Context, entries: list[_Entry]) -> None:
        limiter = anyio.CapacityLimiter(_LOOKS_AT_ONCE)

        async def find(entry: _Entry, cursor: str) -> None:
            with suppress(WatchError):
                async with limiter:
                    entry.status = await self._status_of(context, cursor)

        with anyio.move_on_after(_LOOK_SECONDS):
            async with anyio.create_task_group() as tasks:
                for entry in entries:
                    # A wake may be on a later cursor than the one that was last waited from.
                    cursor = entry.wake.cursor if entry.wake else entry.kept.cursor
                    if cursor in self._watches.over:
                        entry.status = "over"
                    elif entry.wait or not can_be_over(entry.watch):
                        entry.status = "open"
                    else:
                        tasks.start_soon(find, entry, cursor)

    async def _status_of(self, context: Context, cursor: str) -> api.WatchStatus:
        """Reading consumes nothing, so whoever owns the watch still gets these events."""
        if (watch := await self._watches.cursors.read(cursor)) is None:
            return "unknown"
        is_shared = any(isinstance(target, HubTarget) for target in watch.targets)
        if is_shared and (await self._hub.open()).pool.last_error:
            return "unknown"
        completion, watch = Completion(watch), replace(watch, fail_fast=False)
        while True:
            result, watch = await self._watches.answer(context, watch, deadline=0)
            completion.add(result)
            if completion.has_all_ended:
                self._watches.note_over(cursor)
            if completion.is_over:
                return "over"
            if result["status"] != "event":
                is_known = result["status"] == "waiting" and not completion.is_unheard
                return "open" if is_known else "unknown"


def _sessions_in(watch: api.WatchInfo) -> Iterator[str]:
    targets = (x for x in watch["targets"] if x.get("session_id") != x.get("expecting"))
    receiver = watch["message"].get("session_id") if "message" in watch else None
    names = watch.get("session_id"), *(each.get("session_id") for each in targets), receiver
    yield from filter(None, (*names, *watch.get("deadlock", ())))
