"""A WebSocket on a Unix socket, with no thread of its own.

The library's blocking client hands each message from one thread to another, which costs more than
the message does.
"""

import socket
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import State
from websockets.uri import parse_uri

_GOODBYE_SECONDS = 0.05  # The answers are in by then, so a slow goodbye is not waited for.
_READ_BYTES = 64 << 10


class WebSocket:
    """Its methods raise OSError or WebSocketException if the server fails or is silent."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._protocol = ClientProtocol(parse_uri("ws://localhost/"), max_size=None)
        self._frames: deque[Frame] = deque()
        self._protocol.send_request(self._protocol.connect())
        while self._protocol.state is State.CONNECTING:
            self._exchange()

    def send(self, *messages: bytes) -> None:
        for message in messages:
            self._protocol.send_text(message)
        self._flush()

    def receive(self) -> bytes:
        message = b""
        while True:
            while not self._frames:
                self._exchange()
            message += (frame := self._frames.popleft()).data
            if frame.fin:
                return message

    def close(self) -> None:
        if self._protocol.state is State.OPEN:
            self._connection.settimeout(_GOODBYE_SECONDS)
            self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
            while not self._protocol.close_rcvd:
                self._exchange()

    def _exchange(self) -> None:
        self._flush()
        has_failed = self._protocol.handshake_exc or self._protocol.parser_exc
        if has_failed or not (data := self._connection.recv(_READ_BYTES)):
            raise ConnectionError("The server has ended the connection")
        self._protocol.receive_data(data)
        frames = (each for each in self._protocol.events_received() if isinstance(each, Frame))
        self._frames += (each for each in frames if each.opcode in DATA_OPCODES)

    def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._connection.sendall(data)


@contextmanager
def connect(path: str, patience: float) -> Iterator[WebSocket]:
    """``patience`` is the longest silence, in seconds."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(patience)
        connection.connect(path)
        websocket = WebSocket(connection)
        yield websocket
        with suppress(OSError):
            websocket.close()
