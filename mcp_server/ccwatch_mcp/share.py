"""One client's share of the daemon, so that a flood of calls delays only its sender."""

from contextlib import nullcontext
from typing import Any, cast

import anyio

from ccwatch_mcp.calls import Json
from watchd.errors import Unavailable
from watchd.model import Caller
from watchd.service.context import Report
from watchd.service.decoding import decode_request
from watchd.service.service import Service

MOST_CALLS = 2000
_AT_ONCE = 4  # Fewer than the threads that all clients' searches share.


class Share:
    def __init__(self, service: Service) -> None:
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
            request = decode_request(name, params)
            async with nullcontext() if request.is_long else self._turns:
                return cast(Json, await self._service.call(caller, request, report))
        finally:
            self._open -= 1
