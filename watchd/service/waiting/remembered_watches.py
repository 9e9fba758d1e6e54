"""Closing and renaming the watches that are remembered."""

from contextlib import suppress

from watchd.api import watches as api
from watchd.errors import Ambiguous, NotFound, WatchError, quoted
from watchd.service.context import Context
from watchd.service.waiting.watches import Watches, summarise
from watchd.store.state import RememberedWatch, StateStore
from watchd.util.times import format_time
from watchd.watch.cursor import PREFIX, Watch

_CANDIDATES = 10


class RememberedWatches:
    """The handler of `wait close`."""

    def __init__(self, state: StateStore, watches: Watches) -> None:
        self._state, self._watches = state, watches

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
        return {"closed": [describe(*pair) for pair in closed]}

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


def describe(kept: RememberedWatch, watch: Watch) -> api.WatchInfo:
    labels: api.WatchLabels = {"name": kept.name} if kept.name else {}
    if kept.session_id:
        labels["session_id"] = kept.session_id
    used_at = format_time(kept.used_at)
    return {**labels, "cursor": kept.cursor, **summarise(watch), "used_at": used_at}
