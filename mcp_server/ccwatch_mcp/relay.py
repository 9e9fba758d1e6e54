"""Carries MCP between an agent's stdio and the daemon, which has the SDK loaded.

It outlives any one daemon: it reconnects, repeats the handshake and sends unanswered calls
again. Each call is stamped with an id and a time, which makes every tool safe to repeat.
Standard library only, since each agent session runs one.
"""

import json
import os
import re
import select
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from watchd.client.connection import SILENCE_SECONDS, Connection, Dialler, Json
from watchd.errors import WatchError
from watchd.settings.paths import Home
from watchd.util.wire import MAX_LINE_BYTES, TOO_LONG, frame

STAMP = "ccwatch/call"

_STDIN, _STDOUT = 0, 1
_REPEATED_HANDSHAKE = "ccwatch-handshake"
_PARENT_POLL_SECONDS = 1.0
_FAREWELL_SECONDS = 30.0
_STOPGAP_SECONDS = 60.0
_PARSE_ERROR, _INVALID_REQUEST = -32700, -32600
_END_BYTES = 4096  # As much of each end of an overlong line as is looked at.


class _Lines:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.ended = False
        self._partial = bytearray()

    def read(self) -> list[bytes]:
        """The whole lines that have arrived."""
        try:
            data = os.read(self.descriptor, 1 << 16)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.ended = not data
        if self.ended and self.descriptor == _STDIN:  # A server's unended line was cut short.
            data = b"\n"
        self._partial += data
        if b"\n" not in data:
            if self.descriptor == _STDIN:  # What is left is still too long, and will be refused.
                del self._partial[MAX_LINE_BYTES:-_END_BYTES]
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [bytes(line) for line in lines if line.strip()]


class _Link(ExitStack):
    """The way to a server of the tools: the daemon, or failing that this process."""

    def __init__(self, home: Home, caller: Json, connection: Connection | None) -> None:
        super().__init__()
        if connection:
            self.callback(connection.close)
            incoming = self._outgoing = connection.socket.fileno()
        else:
            from ccwatch_mcp.standalone import hosted

            incoming, self._outgoing = self.enter_context(hosted(home, caller))
        self.lines = _Lines(incoming)
        self.opened_at = self._heard_at = time.monotonic()
        self.to_daemon = connection is not None
        if connection:
            self.send({"method": "mcp", "caller": caller})

    @property
    def lost(self) -> bool:
        silent = self.to_daemon and time.monotonic() - self._heard_at > SILENCE_SECONDS
        return silent or self.lines.ended

    @property
    def is_stopgap(self) -> bool:
        """Whether it is time to try for a daemon again, without which there are no wakes."""
        return not self.to_daemon and time.monotonic() - self.opened_at > _STOPGAP_SECONDS

    def read(self) -> list[bytes]:
        self._heard_at = time.monotonic()
        return self.lines.read()

    def send(self, message: Json) -> None:
        with suppress(OSError):  # `lost` will say so.
            _write(self._outgoing, frame(message), lambda: self.lost)


class Relay:
    """It connects only while it owes an answer, so an idle agent does not revive a daemon."""

    def __init__(self, home: Home, caller: Json, daemon_command: Sequence[str]) -> None:
        self._home = home
        self._caller = caller
        self._dialler = Dialler(home, daemon_command)
        self._link: _Link | None = None
        self._handshake: list[Json] = []
        self._unanswered: dict[str, Json] = {}
        self._agent = _Lines(_STDIN)
        self._parent = os.getppid()

    def run(self) -> None:
        """Returns when the agent has gone."""
        try:
            with suppress(BrokenPipeError):
                while not (self._agent.ended or self._is_orphan()):
                    self._carry(_STDIN)
                # Piped input ends before its answers come. Only a wait is not worth staying for.
                give_up = time.monotonic() + _FAREWELL_SECONDS
                while not all(map(_is_wait, self._unanswered.values())):
                    if self._is_orphan() or time.monotonic() > give_up:
                        break
                    self._carry()
        finally:
            self._disconnect()

    def _is_orphan(self) -> bool:
        return os.getppid() != self._parent

    def _carry(self, *sources: int) -> None:
        if self._unanswered and not self._link:
            self._connect()
        elif not self._unanswered and self._link and self._link.is_stopgap:
            self._disconnect()
        if link := self._link:
            sources = (*sources, link.lines.descriptor)
        ready = select.select(sources, [], [], _PARENT_POLL_SECONDS)[0]
        if link:
            answers = link.read() if link.lines.descriptor in ready else []
            if link.lost:
                self._dialler.note_loss(link.opened_at)
                self._disconnect()
            for line in answers:
                self._from_server(line)
        if _STDIN in ready:
            for line in self._agent.read():
                self._from_agent(line)

    def _connect(self) -> None:
        connection = None
        with suppress(WatchError):  # Bad settings stop the daemon, but need not stop this.
            connection = self._dialler.connect()
        link = self._link = _Link(self._home, self._caller, connection)
        for message in self._handshake:
            answered = "id" in message and _key(message) not in self._unanswered
            link.send(message | {"id": _REPEATED_HANDSHAKE} if answered else message)
        for message in self._unanswered.values():
            if message not in self._handshake:
                link.send(message)

    def _disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _from_agent(self, line: bytes) -> None:
        if len(line) >= MAX_LINE_BYTES:
            self._refuse(_envelope_of(line), _INVALID_REQUEST, TOO_LONG)
            return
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
            # A link keeps the era of its first request, which may have been only a probe.
            self._disconnect()
        elif method == "notifications/initialized":
            self._handshake[1:] = [message]
        elif method == "notifications/cancelled":
            self._unanswered.pop(json.dumps(params.get("requestId")), None)
        elif params.get("name") == "request_wake" and self._link and not self._link.to_daemon:
            self._disconnect()  # Only a daemon can carry a wake, and there may be one by now.
        if method and "id" in message:
            self._unanswered[_key(message)] = message
        if self._link:
            self._link.send(message)

    def _from_server(self, line: bytes) -> None:
        message = json.loads(line)
        if "method" not in message:
            if message.get("id") == _REPEATED_HANDSHAKE:
                return
            self._unanswered.pop(_key(message), None)
            self._dialler.note_answer()
        self._to_agent(line + b"\n")

    def _to_agent(self, data: bytes) -> None:
        _write(_STDOUT, data, self._is_orphan)

    def _refuse(self, message: Json | None, code: int, reason: str) -> None:
        """The SDK would drop such a request, and leave its sender waiting."""
        reply: Json = {"error": {"code": code, "message": reason}}
        if message and message.get("method") == "tools/call":
            error = {"error": "invalid_argument", "message": reason}
            text = {"type": "text", "text": json.dumps(error)}
            result = {"content": [text], "structuredContent": error, "isError": True}
            reply = {"result": result | {"resultType": "complete"}}
        if message is None or "id" in message:
            self._to_agent(frame({"jsonrpc": "2.0", "id": message and message["id"], **reply}))


def _problem_with(message: Json) -> str | None:
    if len(frame(message)) >= MAX_LINE_BYTES:
        return TOO_LONG
    try:
        json.dumps(message, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return "The request holds half of a surrogate pair. Send whole characters."
    return None


def _envelope_of(line: bytes) -> Json:
    """The id and method of a message, from before and after the object that holds its bulk."""
    head, tail = line[:_END_BYTES].split(b"{"), line[-_END_BYTES:].split(b"}")
    outer = b",".join([*head[1:2], *tail[-2:-1]])
    envelope: Json = {"id": None}
    for name, value in re.findall(rb'"(id|method)"\s*:\s*(-?\d+|"[^"]*")', outer):
        with suppress(ValueError):
            envelope[name.decode()] = json.loads(value)
    return envelope


def _is_wait(message: Json) -> bool:
    params = _dict(message.get("params"))
    return params.get("name") == "wait_for_session" and "cursor" in _dict(params.get("arguments"))


def _key(message: Json) -> str:
    return json.dumps(message.get("id"))


def _dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _write(descriptor: int, data: bytes, in_vain: Callable[[], bool]) -> None:
    """In pieces that a pipe takes at once, so that a reader who never reads cannot hold it."""
    left = memoryview(data)
    while left:
        if select.select([], [descriptor], [], _PARENT_POLL_SECONDS)[1]:
            with suppress(BlockingIOError):
                left = left[os.write(descriptor, left[: select.PIPE_BUF]) :]
        elif in_vain():
            raise BrokenPipeError
