"""One client's conversation with the daemon. specs/protocol.md gives the lines."""

import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from watchd import __version__
from watchd.errors import InvalidArgument, Unavailable, WatchError
from watchd.log import log
from watchd.model import Caller
from watchd.service.service import Service
from watchd.wire import MAX_LINE_BYTES, PROTOCOL, frame

Json = dict[str, Any]
HANG_UPS = (
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.DelimiterNotFound,
    anyio.IncompleteRead,
    OSError,
)
#: Serves another protocol, one message a line, on the rest of a connection.
Guest = Callable[
    [Service, Caller, AsyncIterator[bytes], Callable[[bytes], Awaitable[None]]], Awaitable[None]
]


class Connection:
    def __init__(
        self, stream: ByteStream, service: Service, mcp: Guest, own: dict[str, Callable[[], Json]]
    ) -> None:
        """``own`` has the methods that concern the daemon itself."""
        self._stream = stream
        self._incoming = BufferedByteReceiveStream(stream)
        self._socket: socket.socket = stream.extra(SocketAttribute.raw_socket)
        self._service = service
        self._mcp = mcp
        self._own = own
        self._sending = anyio.Lock(fast_acquire=True)
        self._owes_answer = False

    async def serve(self) -> None:
        """Returns when the client hangs up, which cancels whatever it asked for."""
        async with self._stream, anyio.create_task_group() as tasks:
            lines = self._lines()
            if await anext(lines, None) is not None:
                hello = {"protocol": PROTOCOL, "version": __version__, "pid": os.getpid()}
                await self._send(frame(hello))
            async for line in lines:
                request = _parsed(line)
                if request.get("method") == "mcp":
                    await self._host_mcp(request, lines)
                    break
                tasks.start_soon(self._answer, request)
            tasks.cancel_scope.cancel()

    def ping(self) -> None:
        if self._owes_answer and not self._sending.locked():
            with suppress(OSError):
                self._socket.send(b"\n")

    async def _lines(self) -> AsyncIterator[bytes]:
        with suppress(*HANG_UPS):
            while True:
                yield await self._incoming.receive_until(b"\n", MAX_LINE_BYTES)

    async def _send(self, data: bytes) -> None:
        async with self._sending:
            with suppress(*HANG_UPS):
                await self._stream.send(data)

    async def _report(self, progress: Json) -> None:
        await self._send(frame({"progress": progress}))

    async def _host_mcp(self, request: Json, lines: AsyncIterator[bytes]) -> None:
        self._owes_answer = True
        await self._mcp(self._service, Caller.of(request["caller"]), lines, self._send)

    async def _answer(self, request: Json) -> None:
        self._owes_answer = True
        method = str(request.get("method"))
        try:
            if method in self._own:
                with anyio.CancelScope(shield=True):  # `stop` must be answered all the same.
                    await self._send(frame({"result": self._own[method]()}))
                return
            caller = Caller.of(request.get("caller"))
            params = msgspec.convert(request.get("params", {}), Json)
            reply = {"result": await self._service.call(caller, method, self._report, **params)}
        except WatchError as error:
            reply = error.as_json()
        except msgspec.ValidationError as error:
            reply = InvalidArgument(f"The request is malformed: {error}.").as_json()
        except Exception as error:
            log.exception("A request failed")
            reply = Unavailable.of_fault(error, self._service.home.log).as_json()
        self._owes_answer = False
        await self._send(frame(reply))


def _parsed(line: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request
    return {}
