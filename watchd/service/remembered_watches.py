"""Listing and closing the watches that are remembered."""

from contextlib import suppress
from typing import get_args

import anyio
from msgspec.structs import replace

from watchd.api import watches as api
from watchd.errors import Ambiguous, NotFound, WatchError, quoted
from watchd.hub.loader import LazyHub
from watchd.model import format_time
from watchd.service.context import Context
from watchd.service.watches import Watches, summarise
from watchd.store.state import RememberedWatch, StateStore
from watchd.watch.completion import Completion, can_be_over
from watchd.watch.cursor import PREFIX, HubTarget, Watch

_LOOK_SECONDS = 1.0  # For all watches together. The hook has 3 s, of which starting takes some.
_LOOKS_AT_ONCE = 8
_CANDIDATES = 10


class RememberedWatches:
    """The handlers of `wait list` and `wait close`."""

    def __init__(self, state: StateStore, watches: Watches, hub: LazyHub) -> None:
        self._state, self._watches, self._hub = state, watches, hub

    async def wait_list(self, context: Context, request: api.WaitList) -> api.WaitListResult:
        owner = await context.named_or_own(request.session)
        return {"watches": await self.of_session(context, owner.id if owner else None)}

    async def of_session(self, context: Context, session_id: str | None) -> list[api.WatchInfo]:
        """Of those with one status, the last used comes first."""
        found = await self._read(session_id)
        statuses = await self._statuses(context, {kept.cursor: watch for kept, watch in found})
        found.sort(key=lambda pair: get_args(api.WatchStatus).index(statuses[pair[0].cursor]))
        return [
            {**_describe(kept, watch), "status": statuses[kept.cursor]} for kept, watch in found
        ]

    async def wait_close(self, context: Context, request: api.WaitClose) -> api.WaitCloseResult:
        watch, owner = request.watch, await context.named_or_own(request.session)
        found = await self._read(owner.id if owner else None)
        fitting = {kept.watch_id: kept for kept, _ in found if kept.name == watch}
        if len(fitting) > 1:
            raise Ambiguous(
                f"{len(fitting)} watches are called {quoted(watch)}. "
                "Give the cursor of one: `ccwatch wait list` shows them.",
                candidates=[{"cursor": x.cursor} for x in list(fitting.values())[:_CANDIDATES]],
            )
        watch_id = next(iter(fitting), None) or await self._id_in(watch)
        if not (closed := [pair for pair in found if pair[0].watch_id == watch_id]):
            whose = "this session" if owner else "anyone"
            raise NotFound(
                f"No watch {quoted(watch, 40)} is remembered for {whose}. See `ccwatch wait list`."
            )
        for kept, _ in closed:
            await self._state.forget(kept)
        return {"closed": [_describe(*pair) for pair in closed]}

    async def pass_name(self, name: str, cursor: str) -> None:
        """Takes the name from every other watch, which stays remembered without it."""
        with suppress(WatchError):
            own_id = await self._id_in(cursor)
            for kept in await self._state.watches(None):
                if kept.name == name and kept.watch_id != own_id:
                    await self._state.forget(kept)
                    await self._state.remember(kept._replace(name=None))

    async def _id_in(self, text: str) -> bytes | None:
        watch = await self._watches.cursors.read(text) if text.strip().startswith(PREFIX) else None
        return watch.id if watch else None

    async def _read(self, session_id: str | None) -> list[tuple[RememberedWatch, Watch]]:
        return [
            (kept, watch)
            for kept in await self._state.watches(session_id)
            if (watch := await self._watches.cursors.read(kept.cursor))
        ]

    async def _statuses(
        self, context: Context, watches: dict[str, Watch]
    ) -> dict[str, api.WatchStatus]:
        statuses: dict[str, api.WatchStatus] = dict.fromkeys(watches, "unknown")
        limiter = anyio.CapacityLimiter(_LOOKS_AT_ONCE)

        async def find(cursor: str, watch: Watch) -> None:
            with suppress(WatchError):
                async with limiter:
                    statuses[cursor] = await self._status_of(context, cursor, watch)

        with anyio.move_on_after(_LOOK_SECONDS):
            async with anyio.create_task_group() as tasks:
                for cursor, watch in watches.items():
                    if not can_be_over(watch):
                        statuses[cursor] = "open"
                    elif cursor in self._watches.over:
                        statuses[cursor] = "over"
                    else:
                        tasks.start_soon(find, cursor, watch)
        return statuses

    async def _status_of(self, context: Context, cursor: str, watch: Watch) -> api.WatchStatus:
        """Reading consumes nothing, so whoever owns the watch still gets these events."""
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


def _describe(kept: RememberedWatch, watch: Watch) -> api.WatchInfo:
    labels: api.WatchLabels = {"name": kept.name} if kept.name else {}
    if kept.session_id:
        labels["session_id"] = kept.session_id
    used_at = format_time(kept.used_at)
    return {**labels, "cursor": kept.cursor, **summarise(watch), "used_at": used_at}
