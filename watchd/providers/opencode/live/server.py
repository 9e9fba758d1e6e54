"""Finding OpenCode 2's servers, and a client for the shared one.

The server's password stays in this module. It goes only to a loopback address that a live server
of this user's has written down, since another user could listen where a dead one did.
"""

import base64
import glob
import json
import os
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import json_in
from watchd.providers.kit.programs import CommandTable
from watchd.system import processes

_PATIENCE_SECONDS = 2.0
_INTERRUPT_SECONDS = 20.0
_MOST_BYTES = 1 << 23
#: For each address that a server may listen on, the one at which this machine reaches it.
_LOOPBACK = {
    "127.0.0.1": "127.0.0.1",
    "localhost": "127.0.0.1",
    "0.0.0.0": "127.0.0.1",
    "::1": "::1",
    "::": "::1",
}
_TABLE = CommandTable()


class Unreachable(Exception):
    """The server gave no answer. The message never quotes what was sent or received."""


@dataclass(frozen=True)
class SharedServer:
    """`opencode serve --service`, which runs the sessions of every terminal and headless run."""

    pid: int
    started_at: float
    host: str
    port: int
    password: str = field(repr=False)

    @property
    def is_alive(self) -> bool:
        return processes.is_alive(self.pid, self.started_at + 1)

    def get(self, route: str) -> Any:
        """The `data` of its answer. This and the next two raise ``Unreachable``."""
        return dig(self._request("GET", route), "data")

    def get_list(self, route: str) -> list[Any]:
        found = self.get(route)
        return found if isinstance(found, list) else []

    def interrupt(self, session_id: str) -> bool:
        """Whether it was running a turn of that session."""
        route = f"session/{quote(session_id, safe='')}/interrupt"
        return dig(self._request("POST", route, _INTERRUPT_SECONDS), "interrupted") is True

    def _request(self, method: str, route: str, patience: float = _PATIENCE_SECONDS) -> object:
        from http.client import HTTPConnection, HTTPException  # Slow, and follows no proxy.

        if not self.is_alive:
            raise Unreachable("OpenCode's server has ended")
        secret = base64.b64encode(f"opencode:{self.password}".encode()).decode()
        try:
            with closing(HTTPConnection(self.host, self.port, timeout=patience)) as server:
                server.request(
                    method, f"/api/{route}", headers={"Authorization": f"Basic {secret}"}
                )
                answer = server.getresponse()
                if answer.status != 200:
                    raise Unreachable(f"OpenCode's server answers with status {answer.status}")
                return json.loads(answer.read(_MOST_BYTES))
        except (OSError, ValueError, RecursionError, HTTPException):
            raise Unreachable("OpenCode's server does not answer") from None


class Programs(NamedTuple):
    """The processes of OpenCode 2 that work with one database."""

    shared: SharedServer | None
    #: Servers that `--standalone` or the user has started. Their passwords are not ours to take.
    private: list[int]
    #: A client is open, or a server is starting. A client starts a shared server if there is none.
    has_clients: bool


def programs_of(database: str, as_of: float) -> Programs:
    """It reads every process's command line."""
    shared, private, has_clients = None, [], False
    logs = os.path.join(os.path.dirname(database), "log", "")
    for pid, command in _TABLE.commands(as_of).items():
        files = processes.open_files(pid) if command.program == "opencode" else []
        if database not in files:
            has_clients |= any(path.startswith(logs) for path in files)
        elif command.is_server and (announced := _announced(pid)):
            shared = announced
        elif command.is_server:
            private.append(pid)
    return Programs(shared, private, has_clients)


def _announced(pid: int) -> SharedServer | None:
    """By the file that the process has written to its own state folder."""
    state = processes.variable_of(pid, "XDG_STATE_HOME")
    state = state or os.path.join(processes.variable_of(pid, "HOME") or "/", ".local", "state")
    for path in glob.glob(os.path.join(glob.escape(state), "opencode", "service*.json")):
        said, process = json_in(path), processes.glimpse(pid)
        if process and dig(said, "pid") == pid and isinstance(dig(said, "password"), str):
            with suppress(ValueError):
                url = urlsplit(str(dig(said, "url")))
                if (host := _LOOPBACK.get(url.hostname or "")) and url.port:
                    password = dig(said, "password")
                    return SharedServer(pid, process.started_at, host, url.port, password)
    return None
