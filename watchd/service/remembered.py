"""Listing and closing the watches that are remembered."""

from contextlib import suppress
from enum import StrEnum

import anyio
from msgspec.structs import replace

from watchd.errors import Ambiguous, NotFound, WatchError, quoted
from watchd.hub.loader import LazyHub
from watchd.model import format_time
from watchd.service.context import Context
from watchd.service.watches import Watches, describe
from watchd.store.state import RememberedWatch, StateStore
from watchd.util.wire import Json
from watchd.watch.completion import Completion, can_be_over
from watchd.watch.cursor import PREFIX, HubTarget, Watch

_LOOK_SECONDS = 1.0  # For all watches together. The hook has 3 s, of which starting takes some.
_LOOKS_AT_ONCE = 8
_CANDIDATES = 10


class Status(StrEnum):
    """In the order in which watches are listed."""

    OPEN = "open"
    UNKNOWN = "unknown"
    OVER = "over"


class RememberedWatches:
    def __init__(self, state: StateStore, watches: Watches, gate: LazyHub) -> None:
        self._state, self._watches, self._gate = state, watches, gate

    async def listed(self, context: Context, session: str | None = None) -> Json:
        """A session's own, or for a person everybody's."""
        return {"watches": await self.of_session(context, await _owner(context, session))}

    async def of_session(self, context: Context, session_id: str | None) -> list[Json]:
        """Of those with one status, the last used comes first."""
        found = await self._read(session_id)
        statuses = await self._statuses(context, {kept.cursor: watch for kept, watch in found})
        found.sort(key=lambda pair: list(Status).index(statuses[pair[0].cursor]))
        return [_describe(kept, watch, statuses[kept.cursor]) for kept, watch in found]

    async def close(self, context: Context, watch: str, session: str | None = None) -> Json:
        """``watch`` is the name of one that the caller's list shows, or any of its cursors."""
        owner = await _owner(context, session)
        found = await self._read(owner)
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

    async def _id_in(self, text: str) -> bytes | None:
        watch = await self._watches.cursors.read(text) if text.strip().startswith(PREFIX) else None
        return watch.id if watch else None

    async def _read(self, session_id: str | None) -> list[tuple[RememberedWatch, Watch]]:
        return [
            (kept, watch)
            for kept in await self._state.watches(session_id)
            if (watch := await self._watches.cursors.read(kept.cursor))
        ]

    async def _statuses(self, context: Context, watches: dict[str, Watch]) -> dict[str, Status]:
        statuses = dict.fromkeys(watches, Status.UNKNOWN)
        limiter = anyio.CapacityLimiter(_LOOKS_AT_ONCE)

        async def find(cursor: str, watch: Watch) -> None:
            with suppress(WatchError):
                async with limiter:
                    statuses[cursor] = await self._look(context, cursor, watch)

        with anyio.move_on_after(_LOOK_SECONDS):
            async with anyio.create_task_group() as tasks:
                for cursor, watch in watches.items():
                    if not can_be_over(watch):
                        statuses[cursor] = Status.OPEN
                    elif cursor in self._watches.over:
                        statuses[cursor] = Status.OVER
                    else:
                        tasks.start_soon(find, cursor, watch)
        return statuses

    async def _look(self, context: Context, cursor: str, watch: Watch) -> Status:
        """Reading consumes nothing, so whoever owns the watch still gets these events."""
        is_shared = any(isinstance(target, HubTarget) for target in watch.targets)
        if is_shared and (await self._gate.open()).pool.last_error:
            return Status.UNKNOWN
        completion, watch = Completion(watch), replace(watch, fail_fast=False)
        while True:
            result, watch = await self._watches.answer(context, watch, deadline=0)
            completion.add(result)
            if completion.has_all_ended:
                self._watches.note_over(cursor)
            if completion.is_over:
                return Status.OVER
            if result["status"] != "event":
                is_known = result["status"] == "waiting" and not completion.is_unheard
                return Status.OPEN if is_known else Status.UNKNOWN


async def _owner(context: Context, session: str | None) -> str | None:
    whose = await (context.known_session(session) if session else context.caller_session())
    return whose.id if whose else None


def _describe(kept: RememberedWatch, watch: Watch, status: Status | None = None) -> Json:
    fields = {
        "name": kept.name,
        "status": status,
        "session_id": kept.session_id,
        "cursor": kept.cursor,
        **describe(watch),
        "used_at": format_time(kept.used_at),
    }
    return {key: value for key, value in fields.items() if value}
