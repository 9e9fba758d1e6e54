"""Keeping a supervisor, which restarts the daemon, for as long as something needs the daemon."""

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import anyio

from watchd.api.wakes import Keep
from watchd.service.context import Context


class Duty(Protocol):
    """Work that goes on with no client, such as the delivery of wakes."""

    @property
    def open_count(self) -> int: ...

    async def until_done(self) -> None: ...


class Supervision:
    """The handler of `keep`."""

    def __init__(self) -> None:
        self.duties: list[Duty] = []
        #: Only the daemon has it.
        self.start_supervisor: Callable[[], None] | None = None
        self._supervisors = 0

    @property
    def is_daemon(self) -> bool:
        return self.start_supervisor is not None

    @property
    def is_needed(self) -> bool:
        return any(duty.open_count for duty in self.duties)

    async def keep(self, context: Context, request: Keep) -> None:
        """The supervisor's call, which lasts as long as it is needed."""
        self._supervisors += 1
        try:
            while self.is_needed:
                for duty in self.duties:
                    await duty.until_done()
        finally:
            self._supervisors -= 1

    async def ensure(self) -> None:
        if self.start_supervisor and self.is_needed and not self._supervisors:
            with suppress(OSError):
                await anyio.to_thread.run_sync(self.start_supervisor)
