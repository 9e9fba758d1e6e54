"""One short JSON-RPC conversation, over a WebSocket on a Unix socket. It blocks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, unix_connect

from watchd.providers.kit.decoding import dig

_PATIENCE_SECONDS = 1.0
_GOODBYE_SECONDS = 0.05  # The answers are in by then, so a slow goodbye is not waited for.


class RpcClient:
    """Sends requests and matches their results. What else the server sends is ignored."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._ids = count(1)

    def tell(self, method: str, **fields: object) -> None:
        self._connection.send(json.dumps({"method": method, **fields}))

    def ask(self, method: str, each: Sequence[object]) -> list[Any]:
        """The result for each set of parameters."""
        requests = {next(self._ids): params for params in each}
        for request_id, params in requests.items():
            self.tell(method, id=request_id, params=params)
        results: dict[int, Any] = {}
        while len(results) < len(requests):
            reply = json.loads(self._connection.recv(_PATIENCE_SECONDS))
            answered = None if dig(reply, "method") else dig(reply, "id")
            if isinstance(answered, int) and answered in requests:
                results[answered] = dig(reply, "result")
        return [results[request_id] for request_id in requests]


@contextmanager
def conversation(path: str) -> Iterator[RpcClient]:
    """Raises OSError or ValueError if the server does not play its part."""
    try:
        with unix_connect(
            path,
            compression=None,
            ping_interval=None,
            max_size=None,
            open_timeout=_PATIENCE_SECONDS,
            close_timeout=_GOODBYE_SECONDS,
        ) as connection:
            yield RpcClient(connection)
    except WebSocketException as error:
        raise ConnectionError(error) from error
