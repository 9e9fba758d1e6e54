"""Asking Codex's background server whether a thread waits for a person."""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from watchd import __version__
from watchd.providers.decoding import dig

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_PATIENCE_SECONDS = 1.0
_REASONS = {"waitingOnApproval": "permission", "waitingOnUserInput": "question"}


class Unreachable(Exception):
    """The server is not there, or does not have the thread."""


class Waiting(NamedTuple):
    thread_id: str
    #: ``permission`` or ``question``.
    reason: str


class AppServer:
    def __init__(self, root: str) -> None:
        self.socket = os.path.join(root, "app-server-control", "app-server-control.sock")
        self._guard = threading.Lock()
        self._ids = count(1)

    def first_waiting(self, thread_ids: Sequence[str]) -> Waiting | None:
        """Of a thread and its subagents. Asking loads nothing and answers no prompt."""
        statuses = self._statuses(thread_ids)
        if dig(statuses[0], "type") in (None, "notLoaded"):
            raise Unreachable
        for thread_id, status in zip(thread_ids, statuses, strict=True):
            for flag, reason in _REASONS.items():
                if flag in (dig(status, "activeFlags") or ()):
                    return Waiting(thread_id, reason)
        return None

    def _statuses(self, thread_ids: Sequence[str]) -> list[Any]:
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import unix_connect

        with self._guard, suppress(OSError, ValueError, WebSocketException):
            path = os.path.realpath(self.socket)
            with unix_connect(
                path,
                open_timeout=_PATIENCE_SECONDS,
                close_timeout=0,
                compression=None,
                ping_interval=None,
                max_size=None,
            ) as server:
                client = {"name": "ccwatch", "version": __version__}
                self._ask(server, "initialize", {"clientInfo": client})
                server.send(json.dumps({"method": "initialized"}))
                threads = [self._ask(server, "thread/read", {"threadId": x}) for x in thread_ids]
            return [dig(thread, "thread", "status") for thread in threads]
        raise Unreachable

    def _ask(self, server: "ClientConnection", method: str, params: dict[str, Any]) -> Any:
        request_id = next(self._ids)
        server.send(json.dumps({"id": request_id, "method": method, "params": params}))
        while True:
            reply = json.loads(server.recv(_PATIENCE_SECONDS))
            if dig(reply, "id") == request_id and not dig(reply, "method"):
                return dig(reply, "result")
