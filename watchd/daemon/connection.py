"""One client's conversation with the daemon. specs/protocol.md gives the lines."""

import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import anyio
import msgspec
from anyio.abc import ByteStream, SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream

from watchd.api.progress import Progress
from watchd.api.request import Request
from watchd.daemon.installation import is_outdated
from watchd.errors import InvalidArgument, NotAllowed, Unavailable, WatchError, quoted
from watchd.model import Caller
from watchd.service.decoding import decode_request
from watchd.service.service import Service
from watchd.system import kernel
from watchd.util.log import log
from watchd.util.wire import MAX_LINE_BYTES, PING_SECONDS, PROTOCOL, TOO_LONG, Json, frame, is_older
from watchd.version import __version__

HANG_UPS = anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError
#: How many lines a client may send while it takes nothing that is sent to it.
_DEAF_LINES = 500
#: Serves another protocol, one message a line, on the rest of a connection.
Guest = Callable[
    [Service, Caller, AsyncIterator[bytes], Callable[[bytes], Awaitable[None]]], Awaitable[None]
]


class Conversation:
    """The daemon's end of one connection."""

    def __init__(
        self, stream: ByteStream, service: Service, mcp: Guest, own: dict[str, Callable[[], Json]]
    ) -> None:
        """``own`` has the methods that concern the daemon itself."""
        self._stream = stream
        self._incoming = BufferedByteReceiveStream(stream)
        self._socket: socket.socket = stream.extra(SocketAttribute.raw_socket)
        self._peer = kernel.peer(self._socket) or None
        self._service = service
        self._mcp = mcp
        self._own = own
        self._sending = anyio.Lock(fast_acquire=True)
        self._client_version: object = __version__
        self._owes_answer = False
        self._turn = anyio.Semaphore(1, fast_acquire=True)
        self._lines_since_sent = 0
        self._serving = anyio.CancelScope()

    async def serve(self) -> None:
        """Returns when the client hangs up, which cancels whatever it asked for."""
        async with self._stream, anyio.create_task_group() as tasks:
            self._serving, lines = tasks.cancel_scope, self._lines()
            if (greeting := await anext(lines, None)) is not None:
                self._client_version = _parse(greeting).get("version", __version__)
                hello = {"protocol": PROTOCOL, "version": __version__, "pid": os.getpid()}
                await self._send(frame(hello | {"outdated": is_outdated()}))
            async for line in lines:
                await self._turn.acquire()  # So a flood stays in its sender's socket.
                request = _parse(line)
                if request.get("method") != "mcp":
                    tasks.start_soon(self._answer, request)
                elif await self._host_mcp(request, lines):
                    break
                else:
                    self._turn.release()
            tasks.cancel_scope.cancel()

    def ping(self) -> None:
        if self._owes_answer and not self._sending.locked():
            try:
                self._socket.send(b"\n")
            except ConnectionError:  # Nothing reads its hang-up while a request awaits its turn.
                self._serving.cancel()
            except OSError:
                pass

    async def _lines(self) -> AsyncIterator[bytes]:
        with suppress(*HANG_UPS):
            try:
                while self._lines_since_sent < _DEAF_LINES:
                    yield await self._incoming.receive_until(b"\n", MAX_LINE_BYTES)
                    if self._sending.locked():
                        self._lines_since_sent += 1
            except anyio.DelimiterNotFound:
                await self._send(frame(InvalidArgument(TOO_LONG).as_json()))

    async def _send(self, data: bytes) -> None:
        async with self._sending:
            with suppress(*HANG_UPS):
                await self._stream.send(data)
            self._lines_since_sent = 0

    async def _report(self, progress: Progress) -> None:
        await self._send(frame({"progress": progress}))

    async def _host_mcp(self, request: Json, lines: AsyncIterator[bytes]) -> bool:
        """Returns False at once if the request is malformed, and else when the client has gone."""
        try:
            caller, _ = _parts_of(request, self._peer)
        except WatchError as error:
            await self._send(frame(error.as_json()))
            return False
        self._owes_answer = True
        await self._mcp(self._service, caller, lines, self._send)
        return True

    async def _answer(self, request: Json) -> None:
        method = str(request.get("method"))
        if method in self._own:
            # `stop` must be answered all the same, but not to a client that never reads.
            with anyio.move_on_after(PING_SECONDS, shield=True) as patience:
                await self._send(frame({"result": self._own[method]()}))
            if patience.cancelled_caught:
                self._serving.cancel()
        else:
            self._owes_answer = True
            reply = await self._reply_to(method, request)
            self._owes_answer = False
            await self._send(frame(reply))
        self._turn.release()

    async def _reply_to(self, method: str, request: Json) -> Json:
        try:
            caller, params = _parts_of(request, self._peer)
            decoded = await self._decode(method, params)
            if decoded.runs_in_caller:  # Or a sandboxed client could act with the daemon's rights.
                raise NotAllowed(f"The daemon never does `{method}`. Run the command itself.")
            return {"result": await self._service.call(caller, decoded, self._report)}
        except WatchError as error:
            return error.as_json()
        except Exception as error:
            log.exception("A request failed")
            return Unavailable.of_fault(error, self._service.home.log).as_json()

    async def _decode(self, method: str, params: Json) -> Request[object]:
        try:
            return decode_request(method, params)
        except WatchError:
            # Methods change between versions. A client that is hung up on does the work itself.
            if is_older(self._client_version, __version__):
                self._serving.cancel()
                await anyio.lowlevel.checkpoint()
            raise


def _parts_of(request: Json, peer: int | None) -> tuple[Caller, Json]:
    try:
        caller = Caller.of(request.get("caller"), peer)
        return caller, msgspec.convert(request.get("params", {}), Json)
    except ValueError as error:  # Half of a surrogate pair raises no ValidationError.
        raise InvalidArgument(f"The request is malformed: {quoted(error)}.") from None


def _parse(line: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request
    return {}
