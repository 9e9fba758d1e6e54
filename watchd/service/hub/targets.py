"""Sessions on other machines: telling which names mean one, and arming a watch on them."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from watchd.api.waits import Arm
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, Unavailable
from watchd.hub.loader import LazyHub
from watchd.hub.messages import RemoteSession
from watchd.service.context import Context
from watchd.watch.arming import ArmedTargets
from watchd.watch.cursor import ExpectedTarget, HubTarget, Watch
from watchd.watch.locate.locator import HeldSession

if TYPE_CHECKING:
    from watchd.hub.hub import Hub

Named = SessionRef | HeldSession | ExpectedTarget | RemoteSession

_WITH_HOST = re.compile(r"[^/\s]{1,500}@[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_ONLY_HERE = re.compile(r"self$|(pid|cwd):|.*/")
_GLANCE_SECONDS = 1.0


class RemoteTargets:
    def __init__(self, gate: LazyHub) -> None:
        self.gate = gate

    def local_name(self, name: str) -> str | None:
        """None if it names another machine."""
        if not ((membership := self.gate.membership) and _WITH_HOST.fullmatch(name.strip())):
            return name
        remote = RemoteSession.of(name)
        return remote.session_id if remote.host == membership.host else None

    async def instead_of(
        self, name: str, absence: NotFound, patience: float | None = None
    ) -> RemoteSession:
        """For a name that fits no session here."""
        if not self.gate.membership or _ONLY_HERE.match(name.strip()):
            raise absence
        try:
            hub = await self.gate.open()
            # A hub that is away must not hold up the news of a typing mistake.
            with anyio.fail_after(_GLANCE_SECONDS if hub.pool.last_error else patience):
                [found] = await self._look_up(hub, [name])
        except (Unavailable, TimeoutError) as error:
            why = error if isinstance(error, Unavailable) else hub.pool.last_error
            raise Unavailable(f"{absence} Other machines cannot be asked. {why or ''}") from None
        if not found.number:
            raise NotFound(f"{absence} The hub has none either; a new one there needs ID@HOST.")
        return found

    async def named_in(self, context: Context, request: Arm, watch: Watch) -> list[Named]:
        names = {name: self.local_name(name) for name in request.sessions}

        def attempt(name: str) -> Named | NotFound:
            try:
                return context.resolver.to_watch(name, request, watch)
            except NotFound as absence:
                if not self.gate.membership:
                    raise
                return absence

        found: dict[str, Named | NotFound] = await anyio.to_thread.run_sync(
            lambda: {name: attempt(here) for name, here in names.items() if here is not None}
        )
        if away := [name for name in names if name not in found]:
            found |= zip(away, await self._look_up(await self.gate.open(), away), strict=True)
        named = dict.fromkeys([await self._settled(name, found[name]) for name in names])
        held = {each.session for each in named if isinstance(each, HeldSession)}
        return [each for each in named if each not in held]

    async def arm_sessions(
        self, remotes: list[RemoteSession], watch: Watch, request: Arm
    ) -> ArmedTargets:
        if not remotes:
            return ArmedTargets([], [], [])
        hub = await self.gate.open()
        from watchd.hub.read.arming import arm_sessions

        return await arm_sessions(hub.pool, hub.streams, hub.listener, remotes, watch, request)

    async def arm_channels(self, names: list[str], since: str) -> list[HubTarget]:
        if not names:
            return []
        hub = await self.gate.open()
        from watchd.hub.read.arming import arm_channels

        return await arm_channels(hub.streams, names, since)

    async def _settled(self, name: str, found: Named | NotFound) -> Named:
        if isinstance(found, NotFound):
            return await self.instead_of(name, found)
        if isinstance(found, ExpectedTarget) and found.kind == "id" and self.gate.membership:
            with suppress(NotFound, Unavailable):  # It may be running elsewhere already.
                return await self.instead_of(name, NotFound(""), _GLANCE_SECONDS)
        return found

    async def _look_up(self, hub: "Hub", names: list[str]) -> list[RemoteSession]:
        from watchd.hub.read.naming import look_up

        return await look_up(hub.pool, names)
