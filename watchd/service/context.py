"""What one request knows: who asks, when, and where to look."""

import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Self

import anyio
from anyio import from_thread

from watchd.api.progress import Progress, Report
from watchd.api.watches import WhoAmI, WhoAmIResult
from watchd.discovery.provider_errors import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, Root, SessionRef, shown_roots
from watchd.errors import WatchError
from watchd.model import Caller
from watchd.store.state import StateStore
from watchd.watch.cursor import SessionTarget, pack_id
from watchd.watch.resolve import Resolver
from watchd.watch.scope import ProviderScope

#: Finds the sessions that a name means as an anchor or a bookmark. The flag allows a search.
Aliases = Callable[["Context", str, bool], Coroutine[Any, Any, list[SessionRef]]]


async def _ignore_progress(_: Progress) -> None:
    pass


class Context:
    """Every handler gets one beside its request."""

    def __init__(
        self, caller: Caller, scope: ProviderScope, as_of: float, aliases: Aliases
    ) -> None:
        self.report: Report = _ignore_progress
        #: Whether secrets are hidden from this caller.
        self.masks = True
        self.caller = caller
        self.scope = scope
        self.as_of = as_of
        self.resolver = Resolver(
            scope, caller, as_of, lambda name, search: from_thread.run(aliases, self, name, search)
        )

    @classmethod
    async def of(
        cls, caller: Caller, registry: ProviderRegistry, state: StateStore, aliases: Aliases
    ) -> Self:
        registry.reload()
        as_of = time.monotonic()
        shown, lasting = shown_roots(caller), registry.default_roots(caller)
        with suppress(WatchError):  # Without the store, cursors say where their sessions lie.
            lasting += map(Root._make, await state.roots())
            for root in shown:
                if root not in lasting:
                    await state.add_root(*root)
                    lasting.append(root)
        present = [root for root in lasting if root.is_present]
        absent = tuple(root for root in lasting if root not in present)
        remembered = registry.at(present)
        own = registry.at(root for root in shown if root not in absent) if shown else []
        providers = sorted(dict.fromkeys(own + remembered), key=lambda each: not each.is_fetched)
        scope = ProviderScope(registry, providers, remembered, ProviderErrors(), absent)
        return cls(caller, scope, as_of, aliases)

    async def session(self, name: str, *, use_index: bool = True) -> SessionRef:
        resolve = partial(self.resolver.session, name, use_index=use_index)
        return await anyio.to_thread.run_sync(resolve)

    async def known_session(self, name: str) -> SessionRef:
        return await anyio.to_thread.run_sync(self.resolver.known, name)

    async def session_with(self, provider: str, session_id: str) -> SessionRef:
        """Whether or not it has a transcript."""
        target = SessionTarget(provider, pack_id(session_id))
        find = partial(self.scope.session_of, target, self.as_of)
        return await anyio.to_thread.run_sync(find, limiter=anyio.CapacityLimiter(1))

    async def named_or_own(self, name: str | None) -> SessionRef | None:
        return await (self.known_session(name) if name else self.caller_session())

    async def caller_session(self) -> SessionRef | None:
        return await anyio.to_thread.run_sync(self.resolver.caller_session)


async def whoami(context: Context, request: WhoAmI) -> WhoAmIResult:
    if (own := await context.caller_session()) is None:
        return {}
    advise = partial(own.provider.delivery.wait_advice, own.id, context.caller)
    free_wait = await anyio.to_thread.run_sync(advise)
    return {"session_id": own.id, "provider": own.provider.name, "free_wait": free_wait}
