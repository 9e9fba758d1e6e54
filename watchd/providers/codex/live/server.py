"""Asking Codex's background server whether a thread waits for a person.

Each connection has to begin with ``initialize``, which puts the client's name into the User-Agent
of the server's later model requests, until another client connects.
"""

import os
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from watchd.providers.kit.decoding import dig
from watchd.version import __version__

INTEREST_SECONDS = 90.0
_MANY_THREADS = 10  # Each costs a request, so more than this are asked about half as often.
_REASONS = {"waitingOnApproval": "permission", "waitingOnUserInput": "question"}


class Unreachable(Exception):
    """The server is not there, or does not have the thread."""


class Waiting(NamedTuple):
    """A thread that the server says waits for a person."""

    thread_id: str
    #: ``permission`` or ``question``.
    reason: str


class AppServer:
    """A client of the server. It connects for each question, and only ever reads."""

    def __init__(self, root: str) -> None:
        self.socket = os.path.join(root, "app-server-control", "app-server-control.sock")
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
            thread_ids = list(self._asked_at)
            self._sweeps += 1
        if thread_ids and (len(thread_ids) <= _MANY_THREADS or self._sweeps % 2):
            self._statuses(thread_ids)
        return self._changes

    def is_following(self, thread_id: str) -> bool:
        return thread_id in self._asked_at

    def forget(self, thread_ids: Collection[str]) -> None:
        """Leave them out of later sweeps."""
        if any(map(self.is_following, thread_ids)):
            with self._guard:
                self._asked_at = {k: at for k, at in self._asked_at.items() if k not in thread_ids}

    def first_waiting(self, thread_ids: Sequence[str]) -> Waiting | None:
        """Asking loads nothing and answers no prompt."""
        with self._guard:
            self._asked_at |= dict.fromkeys(thread_ids, time.monotonic())
        statuses = self._statuses(thread_ids)
        if all(dig(status, "type") in (None, "notLoaded") for status in statuses):
            raise Unreachable
        for thread_id, status in zip(thread_ids, statuses, strict=True):
            flags = dig(status, "activeFlags")
            for flag, reason in _REASONS.items():
                if isinstance(flags, list) and flag in flags:
                    return Waiting(thread_id, reason)
        return None

    def _statuses(self, thread_ids: Sequence[str]) -> list[Any]:
        """None for each if the server does not answer."""
        with self._guard:
            threads = self._read(thread_ids) or [None] * len(thread_ids)
            statuses = [dig(thread, "thread", "status") for thread in threads]
            for thread_id, status in zip(thread_ids, statuses, strict=True):
                self._changes += self._heard.get(thread_id, status) != status
                self._heard[thread_id] = status
        return statuses

    def _read(self, thread_ids: Sequence[str]) -> list[Any] | None:
        from watchd.providers.codex.live.rpc import conversation  # Its library is slow to import.

        with suppress(OSError, ValueError), conversation(os.path.realpath(self.socket)) as server:
            server.ask("initialize", [{"clientInfo": {"name": "ccwatch", "version": __version__}}])
            server.tell("initialized")
            return server.ask("thread/read", [{"threadId": each} for each in thread_ids])
        return None
