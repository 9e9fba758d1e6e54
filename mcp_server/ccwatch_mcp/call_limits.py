"""Limits on one client's calls, so that a flood of them delays only its sender."""

from contextlib import nullcontext

import anyio

from ccwatch_mcp.tool import Answerer
from watchd.api.progress import Report
from watchd.api.request import R, Request
from watchd.errors import Unavailable
from watchd.model import Caller

MOST_CALLS = 2000
_AT_ONCE = 4  # Fewer than the threads that all clients' searches share.


class LimitedService:
    """The service as one client has it."""

    def __init__(self, service: Answerer) -> None:
        self.home = service.home
        self._service = service
        self._running = anyio.Semaphore(_AT_ONCE, fast_acquire=True)
        self._open = 0

    async def call(self, caller: Caller, request: Request[R], report: Report | None = None) -> R:
        if self._open >= MOST_CALLS:
            raise Unavailable(
                f"This client has {MOST_CALLS} calls open. Let some end, or cancel them."
            )
        self._open += 1
        try:
            async with nullcontext() if request.is_long else self._running:
                return await self._service.call(caller, request, report)
        finally:
            self._open -= 1
