"""One short JSON-RPC conversation, over a WebSocket on a Unix socket. It blocks.

The library's own client starts a thread for each connection and writes each message apart, which
is too dear for a question that is put three times a second.
"""

import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from websockets.client import ClientProtocol
from websockets.exceptions import WebSocketException
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import Event, State
from websockets.uri import parse_uri

from watchd.providers.kit.decoding import dig

_PATIENCE_SECONDS = 1.0
_CHUNK_BYTES = 64 << 10


class Conversation:
    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._ids = count(1)
        self._protocol = ClientProtocol(parse_uri("ws://localhost/"), max_size=None)
        self._events = self._incoming()
        self._protocol.send_request(self._protocol.connect())
        next(self._events)  # The answer to the handshake.

    def tell(self, method: str, **fields: object) -> None:
        """It leaves with the next question."""
        self._protocol.send_text(json.dumps({"method": method, **fields}).encode())

    def ask(self, method: str, each: Sequence[object]) -> list[Any]:
        """The result for each set of parameters."""
        requests = {next(self._ids): params for params in each}
        for request_id, params in requests.items():
            self.tell(method, id=request_id, params=params)
        results: dict[int, Any] = {}
        while len(results) < len(requests):
            reply = json.loads(self._message())
            answered = None if dig(reply, "method") else dig(reply, "id")
            if isinstance(answered, int) and answered in requests:
                results[answered] = dig(reply, "result")
        return [results[request_id] for request_id in requests]

    def end(self) -> None:
        with suppress(OSError, WebSocketException):
            self._protocol.send_close(1000)
            self._flush()

    def _message(self) -> bytes:
        pieces = []
        for event in self._events:
            if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                pieces.append(event.data)
                if event.fin:
                    break
        return b"".join(pieces)

    def _incoming(self) -> Iterator[Event]:
        while self._protocol.state in (State.CONNECTING, State.OPEN):
            self._flush()
            if not (data := self._line.recv(_CHUNK_BYTES)):
                break
            self._protocol.receive_data(data)
            yield from self._protocol.events_received()
        raise ConnectionError("The server hung up")

    def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._line.sendall(data)


@contextmanager
def conversation(path: str) -> Iterator[Conversation]:
    """Raises OSError or ValueError if the server does not play its part."""
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(_PATIENCE_SECONDS)
        line.connect(path)
        try:
            yield (opened := Conversation(line))
        except WebSocketException as error:
            raise ConnectionError(error) from error
        opened.end()
