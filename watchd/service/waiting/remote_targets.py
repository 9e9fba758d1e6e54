"""Sessions on other machines: telling which names mean one, and arming a watch on them."""

import re
from contextlib import suppress

import anyio

from watchd.api.waits import Arm
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, Unavailable
from watchd.hub.loader import LazyHub
from watchd.hub.payloads import RemoteSession
from watchd.service.context import Context
from watchd.watch.cursor import ExpectedTarget, Watch
from watchd.watch.locate.locator import HeldSession

LocalTarget = SessionRef | HeldSession | ExpectedTarget
Named = LocalTarget | RemoteSession

_WITH_HOST = re.compile(r"[^/\s]{1,500}@[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_ONLY_HERE = re.compile(r"self$|(pid|cwd):|.*/")
_QUICK_LOOK_SECONDS = 1.0


def is_expected_id(target: object) -> bool:
    return isinstance(target, ExpectedTarget) and target.kind == "id"


class RemoteTargets:
    """It is asked only about a name that has a host, or that fits no session here."""

    def __init__(self, hub: LazyHub) -> None:
        self.hub = hub

    @property
    def is_joined(self) -> bool:
        return self.hub.membership is not None

    def local_name(self, name: str) -> str | None:
        """None if it names another machine."""
        if not ((membership := self.hub.membership) and _WITH_HOST.fullmatch(name.strip())):
            return name
        remote = RemoteSession.of(name)
        return remote.session_id if remote.host == membership.host else None

    async def find(
        self, name: str, absence: NotFound, patience: float | None = None
    ) -> RemoteSession:
        """For a name that fits no session here."""
        if not self.hub.membership or _ONLY_HERE.match(name.strip()):
            raise absence
        try:
            hub = await self.hub.open()
            # A hub that is away must not hold up the news of a typing mistake.
            with anyio.fail_after(_QUICK_LOOK_SECONDS if hub.pool.last_error else patience):
                [found] = await hub.look_up([name])
        except (Unavailable, TimeoutError) as error:
            why = error if isinstance(error, Unavailable) else hub.pool.last_error
            raise Unavailable(f"{absence} Other machines cannot be asked. {why or ''}") from None
        if not found.number:
            raise NotFound(f"{absence} The hub has none either; a new one there needs ID@HOST.")
        return found

    async def resolve(self, context: Context, request: Arm, watch: Watch) -> list[Named]:
        names = {name: self.local_name(name) for name in request.sessions}

        def attempt(name: str) -> Named | NotFound:
            try:
                return context.resolver.to_watch(name, request, watch)
            except NotFound as absence:
                return absence

        found: dict[str, Named | NotFound] = await anyio.to_thread.run_sync(
            lambda: {name: attempt(here) for name, here in names.items() if here is not None}
        )
        if away := [name for name in names if name not in found]:
            found |= zip(away, await (await self.hub.open()).look_up(away), strict=True)
        return [await self._choose(name, found[name]) for name in names]

    async def _choose(self, name: str, found: Named | NotFound) -> Named:
        if isinstance(found, NotFound):
            return await self.find(name, found)
        if is_expected_id(found):
            with suppress(NotFound, Unavailable):  # It may be running elsewhere already.
                return await self.find(name, NotFound(""), _QUICK_LOOK_SECONDS)
        return found
