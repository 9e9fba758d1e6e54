"""Codex's background server: a thread's prompts and settings, messages, and interruptions.

Each connection has to begin with ``initialize``, which puts the client's name into the User-Agent
of the server's later model requests, until another client connects.
"""

import json
import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from watchd.providers.codex.records import MESSAGE_TOOL
from watchd.providers.kit.decoding import dig
from watchd.system import kernel
from watchd.version import __version__

if TYPE_CHECKING:
    from watchd.providers.codex.live.websocket import WebSocket

INTEREST_SECONDS = 90.0
_PATIENCE_SECONDS = 1.0
_SENDING_SECONDS = 10.0
_MANY_THREADS = 10  # Each costs a request, so more than this are asked about half as often.
_REASONS = {"waitingOnApproval": "permission", "waitingOnUserInput": "question"}


class Unreachable(Exception):
    """The server is not there, or does not have the thread."""


class AppServer:
    """A client of the server. It connects for each question, and only ever reads."""

    def __init__(self, root: str) -> None:
        self.socket = socket_in(root)
        self._guard = threading.Lock()
        #: When each thread was last asked about, and what was last heard of it.
        self._asked_at: dict[str, float] = {}
        self._heard: dict[str, object] = {}
        self._changes = self._sweeps = 0

    def sweep(self) -> int:
        """A probe of the threads that were lately asked about, all over one connection.

        A lasting connection would be told of changes, but Codex may subscribe it to new threads,
        which keeps them loaded.
        """
        with self._guard:
            since = time.monotonic() - INTEREST_SECONDS
            self._asked_at = {key: at for key, at in self._asked_at.items() if at > since}
            self._heard = {key: self._heard.get(key) for key in self._asked_at}
            every = list(self._asked_at)
            # A prompt's coming is more urgent than its answer.
            working = [key for key in every if not _reason_in(self._heard[key])]
            self._sweeps += 1
        if every and (len(every) <= _MANY_THREADS or self._sweeps % 2):
            self._statuses(every)
        elif 0 < len(working) <= _MANY_THREADS:
            self._statuses(working)
        return self._changes

    def is_following(self, thread_id: str) -> bool:
        return thread_id in self._asked_at

    def forget(self, thread_ids: Collection[str]) -> None:
        """Leave them out of later sweeps."""
        if any(map(self.is_following, thread_ids)):
            with self._guard:
                self._asked_at = {k: at for k, at in self._asked_at.items() if k not in thread_ids}

    def first_waiting(self, thread_ids: Sequence[str]) -> tuple[str, str] | None:
        """A thread that waits for a person, and why. Asking loads nothing and answers nothing."""
        with self._guard:
            self._asked_at |= dict.fromkeys(thread_ids, time.monotonic())
        statuses = self._statuses(thread_ids)
        if all(dig(status, "type") in (None, "notLoaded") for status in statuses):
            raise Unreachable
        for thread_id, status in zip(thread_ids, statuses, strict=True):
            if reason := _reason_in(status):
                return thread_id, reason
        return None

    def _statuses(self, thread_ids: Sequence[str]) -> list[Any]:
        """None for each if the server does not answer."""
        with self._guard:
            threads = self._read(thread_ids) or [None] * len(thread_ids)
            statuses = [dig(thread, "thread", "status") for thread in threads]
            for thread_id, status in zip(thread_ids, statuses, strict=True):
                if self._heard.get(thread_id, status) != status:
                    self._changes += 1
                self._heard[thread_id] = status
        return statuses

    def _read(self, thread_ids: Sequence[str]) -> list[Any] | None:
        """None if the server fails."""
        with suppress(Unreachable), _conversation(self.socket) as server:
            requests = {key: {"threadId": each} for key, each in enumerate(thread_ids, 2)}
            return [dig(reply, "result") for reply in _ask(server, "thread/read", requests)]
        return None


def _reason_in(status: object) -> str | None:
    """Why a thread with that status waits for a person, if it does."""
    flags = dig(status, "activeFlags")
    known = (why for flag, why in _REASONS.items() if isinstance(flags, list) and flag in flags)
    return next(known, None)


def socket_in(root: str) -> str:
    return os.path.join(root, "app-server-control", "app-server-control.sock")


def start_turn(root: str, thread_id: str, text: str) -> None:
    """Gives a thread a text as a tool's output, with none of its settings overridden.

    Raises ``Unreachable`` only if the server surely has not taken it.
    """
    namespace, name = MESSAGE_TOOL
    output = {"namespace": namespace, "name": name, "output": text}
    params = {"threadId": thread_id, "input": [], "turnTrigger": "ccwatch", "toolOutput": output}
    may_have_gone = False
    try:
        with _conversation(socket_in(root), _SENDING_SECONDS) as server:
            may_have_gone = True
            [reply] = _ask(server, "turn/start", {2: params})
    except Unreachable:
        if may_have_gone:
            return  # The transcript will tell.
        raise
    if dig(reply, "error"):
        raise Unreachable


def settings_of(root: str, thread_id: str, *, is_written: bool) -> Mapping[str, Any] | None:
    """What the next turn of an idle thread would run with. None if the server does not say.

    Only a resume gives that. With no overrides it changes nothing in a thread that is loaded, but
    it needs a rollout, which a read of the turns has the server begin.
    """
    thread = {"threadId": thread_id}
    with suppress(Unreachable), _conversation(socket_in(root), _SENDING_SECONDS) as server:
        read = thread | {"includeTurns": not is_written}
        [reply] = _ask(server, "thread/read", {2: read})
        if dig(reply, "result", "thread", "status", "type") == "idle":
            resume = thread | {"excludeTurns": True}
            [reply] = _ask(server, "thread/resume", {3: resume})
            return settings if isinstance(settings := dig(reply, "result"), dict) else None
    return None


def interrupt_turn(root: str, thread_id: str, turn_id: str) -> bool:
    """Whether the server has done so. It answers once the turn has been aborted."""
    params = {"threadId": thread_id, "turnId": turn_id}
    with suppress(Unreachable), _conversation(socket_in(root), _SENDING_SECONDS) as server:
        [reply] = _ask(server, "turn/interrupt", {2: params})
        return not dig(reply, "error")
    return False


@contextmanager
def _conversation(socket: str, patience: float = _PATIENCE_SECONDS) -> Iterator["WebSocket"]:
    """JSON-RPC over a WebSocket. Raises ``Unreachable`` if the server fails in it."""
    from websockets.exceptions import WebSocketException  # The library is slow to import.

    from watchd.providers.codex.live.websocket import connect

    try:
        with connect(kernel.real_path(socket), patience) as server:
            client = {"clientInfo": {"name": "ccwatch", "version": __version__}}
            _ask(server, "initialize", {1: client})
            server.send(b'{"method": "initialized"}')
            yield server
    except (OSError, ValueError, RecursionError, WebSocketException) as error:
        raise Unreachable from error


def _ask(server: "WebSocket", method: str, requests: Mapping[int, object]) -> list[Any]:
    """The reply to each id's parameters. What else the server sends is ignored."""
    calls = ({"method": method, "id": key, "params": each} for key, each in requests.items())
    server.send(*(json.dumps(call).encode() for call in calls))
    results: dict[int, Any] = {}
    while len(results) < len(requests):
        reply = json.loads(server.receive())
        answered = None if dig(reply, "method") else dig(reply, "id")
        if isinstance(answered, int) and answered in requests:
            results[answered] = reply
    return [results[request_id] for request_id in requests]
