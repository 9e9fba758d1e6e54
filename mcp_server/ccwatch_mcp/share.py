"""One client's share of the daemon, so that a flood of calls delays only its sender."""

from typing import Any

import anyio

from ccwatch_mcp.calls import Answerer, Json
from watchd.errors import Unavailable
from watchd.model import Caller
from watchd.service.context import Report

MOST_CALLS = 2000
_AT_ONCE = 4  # Fewer than the threads that all clients' searches share.
_MOSTLY_ASLEEP = ("wait", "sync")


class Share:
    def __init__(self, service: Answerer) -> None:
        self.home = service.home
        self._service = service
        self._turns = anyio.Semaphore(_AT_ONCE, fast_acquire=True)
        self._open = 0

    async def call(
        self, caller: Caller, name: str, report: Report | None = None, /, **params: Any
    ) -> Json:
        if self._open >= MOST_CALLS:
            raise Unavailable(
                f"This client has {MOST_CALLS} calls open. Let some end, or cancel them."
            )
        self._open += 1
        try:
            if name in _MOSTLY_ASLEEP:
                return await self._service.call(caller, name, report, **params)
            async with self._turns:
                return await self._service.call(caller, name, report, **params)
        finally:
            self._open -= 1
