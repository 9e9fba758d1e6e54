"""Posting a wake to a Claude Code inbox, at best from the session's own MCP server.

A session that bypasses permissions holds a message for its user, unless one of its own child
processes posts it. So each MCP server takes wakes on a socket in the state folder. It is given a
cursor and never a text, so nothing but a wake can go this way. Standard library only.
"""

import json
import os
import re
import socket
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from watchd.providers.wake_prompt import WakePrompt
from watchd.settings.paths import Home

INBOX_VARIABLE, TOKEN_VARIABLE = "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"

_PATIENCE_SECONDS = 5.0
_REBIND_SECONDS = 5.0
_REQUEST_BYTES = 2 << 20
_CURSOR = re.compile(r"cw1_[A-Za-z0-9_-]+")


def post(inbox: str, token: str | None, session_id: str, prompt: WakePrompt) -> None:
    """Raises OSError. Claude Code drops the message if it has left that session meanwhile."""
    lines: list[object] = [{"type": "auth", "token": token}] if token else []
    message = {"role": "user", "content": prompt.text}
    lines.append({"type": "user", "session_id": session_id, "message": message})
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_PATIENCE_SECONDS)
        connection.connect(inbox)
        connection.sendall("".join(f"{json.dumps(line)}\n" for line in lines).encode())


def has_child(home: Home, inbox: str) -> bool:
    with _child(home, inbox) as child:
        return child is not None


def post_through_child(home: Home, inbox: str, session_id: str, prompt: WakePrompt) -> bool:
    """False if the session has no such child. Raises OSError."""
    with _child(home, inbox) as child:
        if child is None:
            return False
        child.sendall(json.dumps([session_id, *prompt]).encode() + b"\n")
        # A child that is suspended with its terminal posts when it goes on.
        with suppress(TimeoutError):
            if problem := child.recv(1024):
                raise OSError(problem.decode(errors="replace"))
        return True


@contextmanager
def _child(home: Home, inbox: str) -> Iterator[socket.socket | None]:
    for path in home.path.glob(_socket_name(inbox, "*")):
        with socket.socket(socket.AF_UNIX) as child:
            child.settimeout(_PATIENCE_SECONDS)
            if _connects(child, home, path):
                yield child
                return
    yield None


def _connects(child: socket.socket, home: Home, path: Path) -> bool:
    try:
        with home.socket_address(path.name) as address:
            child.connect(address)
    except (ConnectionRefusedError, FileNotFoundError):
        return False
    return True


def _socket_name(inbox: str, pid: object) -> str:
    return f"wake-{zlib.crc32(os.fsencode(inbox)):08x}-{pid}.sock"


def sweep(home: Home) -> None:
    """Removes the sockets of servers that were killed. A live one binds its own again."""
    for path in home.path.glob("wake-*.sock"):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as child:
            child.setblocking(False)
            if not _connects(child, home, path):
                path.unlink()


@contextmanager
def posting_wakes(home: Home, env: Mapping[str, str]) -> Iterator[None]:
    """For an MCP server to run in. It does nothing unless Claude Code has started the server."""
    if not (inbox := env.get(INBOX_VARIABLE)):
        yield
        return
    poster = _Poster(home, inbox, env.get(TOKEN_VARIABLE))
    poster.bind()
    threading.Thread(target=poster.serve, daemon=True).start()
    try:
        yield
    finally:
        with suppress(OSError):
            poster.path.unlink()


class _Poster:
    def __init__(self, home: Home, inbox: str, token: str | None) -> None:
        self.path = home.path / _socket_name(inbox, os.getpid())
        self._home, self._inbox, self._token = home, inbox, token
        self._listener = socket.socket(socket.AF_UNIX)

    def bind(self) -> None:
        self._listener.close()
        with suppress(OSError):
            self._home.create()
            sweep(self._home)
            self._listener = socket.socket(socket.AF_UNIX)
            self._listener.settimeout(_REBIND_SECONDS)
            with self._home.socket_address(self.path.name) as address:
                self._listener.bind(address)
            self._listener.listen()

    def serve(self) -> None:
        while True:
            try:
                daemon = self._listener.accept()[0]
            except OSError as error:
                if not isinstance(error, TimeoutError):
                    time.sleep(_REBIND_SECONDS)
                # The state folder may have been removed, and made anew.
                if os.path.isdir(self._home.path) and not os.path.exists(self.path):
                    self.bind()
            else:
                with daemon, suppress(OSError):
                    daemon.settimeout(_PATIENCE_SECONDS)
                    with daemon.makefile("rb") as lines:
                        daemon.sendall(self._post(lines.readline(_REQUEST_BYTES)).encode())

    def _post(self, request: bytes) -> str:
        """What went wrong, if anything."""
        with suppress(ValueError, RecursionError):
            match json.loads(request):
                case [str(session_id), str(cursor), int(earlier)] if _CURSOR.fullmatch(cursor):
                    try:
                        post(self._inbox, self._token, session_id, WakePrompt(cursor, earlier))
                    except OSError as error:
                        return error.strerror or repr(error)
                    return ""
        return "this is no wake"
