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
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from ccwatch_mcp import STAMP
from watchd.client.connection import SILENCE_SECONDS, Connection, Dialler
from watchd.errors import WatchError
from watchd.settings.paths import Home
from watchd.util.wire import MAX_LINE_BYTES, TOO_LONG, Json, frame

_STDIN, _STDOUT = 0, 1
_REPEATED_HANDSHAKE = "ccwatch-handshake"
_PARENT_POLL_SECONDS = 1.0
_DRAIN_SECONDS = 30.0
_RETRY_DAEMON_SECONDS = 60.0
_NEED_DAEMON = "request_wake", "ask_session"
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


class _Batches:
    """Open JSON-RPC batches, which protocol 2025-03-26 allows and the SDK does not take.

    Their members are sent one by one, and the answers gathered here. A key is an id as JSON.
    """

    def __init__(self) -> None:
        self._open: dict[str, tuple[set[str], list[bytes]]] = {}

    def open(self, keys: Iterable[str]) -> None:
        unanswered = set(keys)
        self._open |= dict.fromkeys(unanswered, (unanswered, []))

    def settle(self, key: str, answer: bytes) -> bytes:
        """What to send now, if anything. A cancelled request has an empty ``answer``."""
        if key not in self._open:
            return answer
        unanswered, answers = self._open.pop(key)
        unanswered.remove(key)
        if answer:
            answers.append(answer)
        return b"[%b]" % b",".join(answers) if answers and not unanswered else b""


class _Server(ExitStack):
    """The way to a server of the tools: the daemon, or failing that this process."""

    def __init__(self, home: Home, caller: Json, connection: Connection | None) -> None:
        super().__init__()
        if connection:
            self.callback(connection.close)
            incoming = self._outgoing = connection.socket.fileno()
        else:
            from ccwatch_mcp.standalone import serve_in_process

            incoming, self._outgoing = self.enter_context(serve_in_process(home, caller))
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
    def should_try_daemon(self) -> bool:
        """Whether it is time to try for a daemon again, without which there are no wakes."""
        return not self.to_daemon and time.monotonic() - self.opened_at > _RETRY_DAEMON_SECONDS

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
        self._server: _Server | None = None
        self._handshake: list[Json] = []
        self._unanswered: dict[str, Json] = {}
        self._batches = _Batches()
        self._agent = _Lines(_STDIN)
        self._parent = os.getppid()

    def run(self) -> None:
        """Returns when the agent has gone."""
        try:
            with suppress(BrokenPipeError):
                while not (self._agent.ended or self._is_orphan()):
                    self._pass_lines(_STDIN)
                # Piped input ends before its answers come. Only a wait is not worth staying for.
                give_up = time.monotonic() + _DRAIN_SECONDS
                while not all(map(_is_wait, self._unanswered.values())):
                    if self._is_orphan() or time.monotonic() > give_up:
                        break
                    self._pass_lines()
        finally:
            self._disconnect()

    def _is_orphan(self) -> bool:
        return os.getppid() != self._parent

    def _pass_lines(self, *sources: int) -> None:
        if self._unanswered and not self._server:
            self._connect()
        elif not self._unanswered and self._server and self._server.should_try_daemon:
            self._disconnect()
        if server := self._server:
            sources = (*sources, server.lines.descriptor)
        ready = select.select(sources, [], [], _PARENT_POLL_SECONDS)[0]
        if server:
            answers = server.read() if server.lines.descriptor in ready else []
            if server.lost:
                self._dialler.note_loss(server.opened_at)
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
        server = self._server = _Server(self._home, self._caller, connection)
        for message in self._handshake:
            answered = "id" in message and _key(message) not in self._unanswered
            server.send(message | {"id": _REPEATED_HANDSHAKE} if answered else message)
        for message in self._unanswered.values():
            if message not in self._handshake:
                server.send(message)

    def _disconnect(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()

    def _from_agent(self, line: bytes) -> None:
        if len(line) >= MAX_LINE_BYTES:
            self._refuse(_envelope_of(line), _INVALID_REQUEST, TOO_LONG)
            return
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._refuse(None, _PARSE_ERROR, "This line is not JSON.")
            return
        members = message if isinstance(message, list) else [message]
        if not members or not all(isinstance(each, dict) for each in members):
            self._refuse(None, _INVALID_REQUEST, "A message is one JSON object, or a list of them.")
            return
        if members is message:
            self._batches.open(_key(each) for each in members if "id" in each and "method" in each)
        for each in members:
            self._to_server(each)

    def _to_server(self, message: Json) -> None:
        method, params = message.get("method"), _dict(message.get("params"))
        if method == "tools/call":
            stamp = {"id": os.urandom(16).hex(), "at": time.time()}
            params["_meta"] = _dict(params.get("_meta")) | {STAMP: stamp}
        if problem := _problem_with(message):
            self._refuse(message, _INVALID_REQUEST, problem)
            return
        if method == "initialize":
            self._handshake = [message]
            # The SDK keeps the protocol of its first request, which may have been only a probe.
            self._disconnect()
        elif method == "notifications/initialized":
            self._handshake[1:] = [message]
        elif method == "notifications/cancelled":
            self._unanswered.pop(key := json.dumps(params.get("requestId")), None)
            self._to_agent(self._batches.settle(key, b""))
        elif params.get("name") in _NEED_DAEMON and self._server and not self._server.to_daemon:
            self._disconnect()  # There may be a daemon by now.
        if method and "id" in message:
            self._unanswered[_key(message)] = message
        if self._server:
            self._server.send(message)

    def _from_server(self, line: bytes) -> None:
        message = json.loads(line)
        if "method" not in message:
            if message.get("id") == _REPEATED_HANDSHAKE:
                return
            self._unanswered.pop(_key(message), None)
            self._dialler.note_answer()
            line = self._batches.settle(_key(message), line)
        self._to_agent(line)

    def _to_agent(self, line: bytes) -> None:
        if line:
            _write(_STDOUT, line + b"\n", self._is_orphan)

    def _refuse(self, message: Json | None, code: int, reason: str) -> None:
        """The SDK would drop such a request, and leave its sender waiting."""
        reply: Json = {"error": {"code": code, "message": reason}}
        if message and message.get("method") == "tools/call":
            error = {"error": "invalid_argument", "message": reason}
            text = {"type": "text", "text": json.dumps(error)}
            result = {"content": [text], "structuredContent": error, "isError": True}
            reply = {"result": result | {"resultType": "complete"}}
        if message is None or "id" in message:
            reply = {"jsonrpc": "2.0", "id": message and message["id"], **reply}
            self._to_agent(self._batches.settle(_key(reply), frame(reply).rstrip()))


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


def _write(descriptor: int, data: bytes, is_abandoned: Callable[[], bool]) -> None:
    """In pieces that a pipe takes at once, so that a reader who never reads cannot hold it."""
    left = memoryview(data)
    while left:
        if select.select([], [descriptor], [], _PARENT_POLL_SECONDS)[1]:
            with suppress(BlockingIOError):
                left = left[os.write(descriptor, left[: select.PIPE_BUF]) :]
        elif is_abandoned():
            raise BrokenPipeError
