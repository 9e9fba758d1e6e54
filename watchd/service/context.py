"""What one request knows: who asks, when, and where to look."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

import anyio

from watchd.errors import WatchError
from watchd.model import Caller
from watchd.providers.roster import Root, Roster, Session, default_roots, shown_roots
from watchd.resolve import Resolver
from watchd.store.state import StateStore
from watchd.watch.places import Places

#: Tells the caller something before the result is ready.
Report = Callable[[dict[str, Any]], Awaitable[None]]


async def _unheard(_: dict[str, Any]) -> None:
    pass


class Context:
    def __init__(self, caller: Caller, places: Places, as_of: float) -> None:
        self.report: Report = _unheard
        self.caller = caller
        self.places = places
        self.as_of = as_of
        self.resolver = Resolver(places, caller, as_of)

    @classmethod
    async def of(cls, caller: Caller, roster: Roster, state: StateStore) -> Self:
        as_of, shown, lasting = time.monotonic(), shown_roots(caller), default_roots(caller)
        with suppress(WatchError):  # Without the store, cursors say where their sessions lie.
            lasting += map(Root._make, await state.roots())
            for root in shown:
                if root not in lasting:
                    await state.add_root(*root)
                    lasting.append(root)
        return cls(caller, Places(roster, roster.at(shown + lasting), roster.at(lasting)), as_of)

    async def session(self, name: str) -> Session:
        return await anyio.to_thread.run_sync(self.resolver.session, name)

    async def caller_session(self) -> Session | None:
        return await anyio.to_thread.run_sync(self.resolver.caller_session)


async def whoami(context: Context) -> dict[str, Any]:
    if (own := await context.caller_session()) is None:
        return {}
    return {
        "session_id": own.id,
        "provider": own.provider.name,
        "free_wait": own.provider.free_wait,
    }
