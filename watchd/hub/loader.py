"""The way into the hub's code, which a machine that has joined none never loads."""

from importlib import import_module, invalidate_caches
from typing import TYPE_CHECKING

import anyio

from watchd.api.admin.hub import HubLeaveResult
from watchd.errors import InvalidArgument, Unavailable, WatchError
from watchd.hub.local import LocalParts
from watchd.hub.membership import HubRefused, Membership
from watchd.util.log import log

if TYPE_CHECKING:
    from watchd.hub.hub import Hub

_RETRY_SECONDS = 2.0


class LazyHub:
    """Loads the hub's code when it is first needed."""

    def __init__(self, local: LocalParts) -> None:
        self.home, self._local = local.home, local
        self._hub: Hub | None = None
        self._loading = anyio.Lock(fast_acquire=True)

    @property
    def membership(self) -> Membership | None:
        return Membership.load_if_sound(self.home)

    async def open(self) -> "Hub":
        """Like ``load``, but it fails first if this machine has joined no hub."""
        Membership.required(self.home)
        return await self.load()

    async def load(self) -> "Hub":
        async with self._loading:  # Two threads can catch each other's imports half done.
            if self._hub is None:
                # The import is slow, and waits must not stall meanwhile.
                await anyio.to_thread.run_sync(require_extra)
                module = await anyio.to_thread.run_sync(import_module, "watchd.hub.hub")
                self._hub = module.Hub(self._local)
            return self._hub

    async def leave(self, *, purge: bool) -> HubLeaveResult:
        """Without ``purge`` it works even if the hub, or the extra, is gone."""
        if not self.home.hub.exists():
            raise InvalidArgument(
                "This machine has joined no hub. To remove its sessions from one that it has "
                "left, join that again, and then leave with --purge."
            )
        removed, warnings = 0, []
        try:
            removed = await (await self.load()).leave(purge=purge)
        except Unavailable:
            if purge:
                raise
            warnings.append(
                "The hub could not be told, so it keeps this machine's name and sessions. "
                "To have the name again, join with --take-over."
            )
        self.home.hub.unlink(missing_ok=True)
        self.home.hub_check_ins.unlink(missing_ok=True)
        return {"joined": False, "removed_sessions": removed, "warnings": warnings}

    async def serve(self) -> None:
        """For the daemon, which sends for as long as the machine is a member."""
        changed, notifier = anyio.Event(), self._local.subscriptions.notifier
        notifier.subscribe(lambda: changed.set()).follow(frozenset({str(self.home.hub)}))
        serving, logged = None, ""
        while True:
            changed = anyio.Event()
            if (membership := self.membership) != serving:
                try:
                    hub = await self.load()
                    hub.listener.restart()
                    hub.outbox.start()
                    serving = membership
                except (WatchError, OSError) as error:
                    if str(error) != logged:
                        log.warning("Cannot send to the hub: %s", logged := str(error))
            # Reading the file and importing both fail while descriptors are short.
            has_failed = (serving is None or serving != membership) and self.home.hub.exists()
            with anyio.move_on_after(_RETRY_SECONDS if has_failed else None):
                await changed.wait()

    def close(self) -> None:
        if self._hub:
            self._hub.pool.close()


def require_extra() -> None:
    invalidate_caches()  # The extra may have been installed since this process started.
    try:
        import_module("psycopg")
    except ImportError:
        raise HubRefused(
            "A hub needs the `hub` extra. Install ccwatch again with it, as in "
            "`uv tool install --force '.[hub]'` in its checkout."
        ) from None
