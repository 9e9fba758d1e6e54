"""Carries MCP between an agent's stdio and the daemon, which has the SDK loaded.

It outlives any one daemon: it reconnects, repeats the handshake and sends unanswered calls
again. Each call is stamped with an id and a time, which makes every tool safe to repeat.
Standard library only, since each agent session runs one.
"""

import json
import os
import select
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from watchd.client import SILENCE_SECONDS, Json, connect
from watchd.config import Home
from watchd.errors import WatchError
from watchd.wire import MAX_LINE_BYTES, frame

STAMP = "ccwatch/call"

_STDIN, _STDOUT = 0, 1
_REPEATED_HANDSHAKE = "ccwatch-handshake"
_PARENT_POLL_SECONDS = 1.0
_FAREWELL_SECONDS = 5.0
_QUICK_LOSSES = 8
_QUICK_SECONDS = 2.0
_PARSE_ERROR, _INVALID_REQUEST = -32700, -32600


class Link(NamedTuple):
    """The descriptors of a server of the tools."""

    incoming: int
    outgoing: int
    pings: bool


class _Lines:
    def __init__(self, descriptor: int, handle: Callable[[bytes], None]) -> None:
        self.descriptor = descriptor
        self._handle = handle
        self._partial = bytearray()

    def pump(self) -> bool:
        """Handle the whole lines that have arrived. False at the end of input."""
        try:
            data = os.read(self.descriptor, 1 << 16)
        except OSError:
            return False
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._partial = bytes(self._partial + end), bytearray()
            if line.strip():
                self._handle(line)
        self._partial += rest
        return bool(data)


class Relay:
    def __init__(self, home: Home, caller: Json, daemon_command: Sequence[str]) -> None:
        self._home = home
        self._caller = caller
        self._daemon_command = daemon_command
        self._handshake: list[Json] = []
        self._unanswered: dict[str, Json] = {}
        self._agent = _Lines(_STDIN, self._from_agent)
        self._parent = os.getppid()

    def run(self) -> None:
        """Returns when the agent has gone."""
        losses = 0
        with suppress(BrokenPipeError):
            while True:
                with ExitStack() as stack:
                    self._link = self._open(stack, try_daemon=losses < _QUICK_LOSSES)
                    began = time.monotonic()
                    self._catch_up()
                    if not self._carry():
                        return
                losses = losses + 1 if time.monotonic() - began < _QUICK_SECONDS else 0

    def _open(self, stack: ExitStack, *, try_daemon: bool) -> Link:
        with suppress(WatchError, OSError):  # Bad settings stop the daemon, but need not stop this.
            if try_daemon and (connection := connect(self._home, self._daemon_command)):
                stack.callback(connection.close)
                connection.socket.sendall(frame({"method": "mcp", "caller": self._caller}))
                connection.socket.setblocking(True)
                return Link(connection.socket.fileno(), connection.socket.fileno(), pings=True)

        from mcp_server.standalone import hosted

        return Link(*stack.enter_context(hosted(self._home, self._caller)), pings=False)

    def _catch_up(self) -> None:
        for message in self._handshake:
            if _key(message) not in self._unanswered:
                self._to_server(
                    message | {"id": _REPEATED_HANDSHAKE} if "id" in message else message
                )
        for message in self._unanswered.values():
            self._to_server(message)

    def _carry(self) -> bool:
        """True if the server was lost, and False if the agent was."""
        server = _Lines(self._link.incoming, self._from_server)
        heard_at = time.monotonic()
        while os.getppid() == self._parent:
            ready = select.select([_STDIN, server.descriptor], [], [], _PARENT_POLL_SECONDS)[0]
            if server.descriptor in ready:
                heard_at = time.monotonic()
                if not server.pump():
                    return True
            elif self._link.pings and time.monotonic() - heard_at > SILENCE_SECONDS:
                return True
            if _STDIN in ready and not self._agent.pump():
                self._finish(server)
                break
        return False

    def _finish(self, server: _Lines) -> None:
        """Piped input ends before its answers come. Only a wait is not worth staying for."""
        give_up = time.monotonic() + _FAREWELL_SECONDS
        while not all(map(_is_wait, self._unanswered.values())):
            left = max(0.0, give_up - time.monotonic())
            if not (select.select([server.descriptor], [], [], left)[0] and server.pump()):
                return

    def _from_agent(self, line: bytes) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._refuse(None, _PARSE_ERROR, "This line is not JSON.")
            return
        if not isinstance(message, dict):
            self._refuse(None, _INVALID_REQUEST, "A message is one JSON object.")
            return
        method, params = message.get("method"), _dict(message.get("params"))
        if method == "tools/call":
            stamp = {"id": os.urandom(16).hex(), "at": time.time()}
            params["_meta"] = _dict(params.get("_meta")) | {STAMP: stamp}
        if problem := _problem_with(message):
            self._refuse(message, _INVALID_REQUEST, problem)
            return
        if method == "initialize":
            self._handshake = [message]
        elif method == "notifications/initialized":
            self._handshake[1:] = [message]
        elif method == "notifications/cancelled":
            self._unanswered.pop(json.dumps(params.get("requestId")), None)
        if method and "id" in message:
            self._unanswered[_key(message)] = message
        self._to_server(message)

    def _from_server(self, line: bytes) -> None:
        message = json.loads(line)
        if "method" not in message:
            if message.get("id") == _REPEATED_HANDSHAKE:
                return
            self._unanswered.pop(_key(message), None)
        _write(_STDOUT, line + b"\n")

    def _to_server(self, message: Json) -> None:
        with suppress(OSError):  # Reading notices the loss.
            _write(self._link.outgoing, frame(message))

    def _refuse(self, message: Json | None, code: int, reason: str) -> None:
        """The SDK would drop such a request, and leave its sender waiting."""
        reply: Json = {"error": {"code": code, "message": reason}}
        if message and message.get("method") == "tools/call":
            error = {"error": "invalid_argument", "message": reason}
            text = {"type": "text", "text": json.dumps(error)}
            result = {"content": [text], "structuredContent": error, "isError": True}
            reply = {"result": result | {"resultType": "complete"}}
        if message is None or "id" in message:
            _write(_STDOUT, frame({"jsonrpc": "2.0", "id": message and message["id"], **reply}))


def _problem_with(message: Json) -> str | None:
    if len(frame(message)) >= MAX_LINE_BYTES:
        return "The request is over 4 MiB. Write the text to a file, and send its path."
    try:
        json.dumps(message, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return "The request holds half of a surrogate pair. Send whole characters."
    return None


def _is_wait(message: Json) -> bool:
    params = _dict(message.get("params"))
    return params.get("name") == "wait_for_session" and "cursor" in _dict(params.get("arguments"))


def _key(message: Json) -> str:
    return json.dumps(message.get("id"))


def _dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _write(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])  # The agent's pipe may be non-blocking.
        with suppress(BlockingIOError):
            data = data[os.write(descriptor, data) :]
