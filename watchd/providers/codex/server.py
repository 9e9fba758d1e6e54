"""Asking Codex's background server whether a thread waits for a person."""

import json
import os
import threading
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from watchd import __version__
from watchd.providers.decoding import dig

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_PATIENCE_SECONDS = 1.0
_REASONS = {"waitingOnApproval": "permission", "waitingOnUserInput": "question"}


class Unreachable(Exception):
    """The server is not there, or does not have the thread."""


class AppServer:
    def __init__(self, root: str) -> None:
        self.socket = os.path.join(root, "app-server-control", "app-server-control.sock")
        self._guard = threading.Lock()
        self._ids = count(1)

    def waits_for(self, thread_id: str) -> str | None:
        """``permission``, ``question`` or None. Asking loads nothing and answers no prompt."""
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
                thread = self._ask(server, "thread/read", {"threadId": thread_id})
            status = dig(thread, "thread", "status")
            if dig(status, "type") not in (None, "notLoaded"):
                flags = dig(status, "activeFlags") or ()
                return next((reason for flag, reason in _REASONS.items() if flag in flags), None)
        raise Unreachable

    def _ask(self, server: "ClientConnection", method: str, params: dict[str, Any]) -> Any:
        request_id = next(self._ids)
        server.send(json.dumps({"id": request_id, "method": method, "params": params}))
        while True:
            reply = json.loads(server.recv(_PATIENCE_SECONDS))
            if dig(reply, "id") == request_id and not dig(reply, "method"):
                return dig(reply, "result")
