"""Every agent that ccwatch knows, and the folders in which each has been seen."""

import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.claude.provider import Claude
from watchd.providers.codex.provider import Codex

KINDS: dict[str, type[Provider]] = {kind.name: kind for kind in (Claude, Codex)}


class Root(NamedTuple):
    provider: str
    path: str


class Session(NamedTuple):
    provider: Provider
    id: str


def default_roots(caller: Caller) -> list[Root]:
    return [Root(name, os.path.join(caller.home, k.default_root)) for name, k in KINDS.items()]


def shown_roots(caller: Caller) -> list[Root]:
    """The folders that the caller's environment names."""
    return [
        Root(name, caller.absolute(path))
        for name, kind in KINDS.items()
        if (path := caller.env.get(kind.root_variable))
    ]


class Roster:
    """One provider for each folder, however it is spelt, so that all callers share its caches."""

    def __init__(self) -> None:
        self._providers: dict[Root, Provider] = {}
        self._guard = threading.Lock()

    def at(self, roots: Iterable[Root]) -> list[Provider]:
        real = dict.fromkeys(Root(name, os.path.realpath(path)) for name, path in roots)
        with self._guard:
            for root in real.keys() - self._providers.keys():
                if root.provider in KINDS:
                    self._providers[root] = KINDS[root.provider](root.path)
            return [self._providers[root] for root in real if root in self._providers]

    def owner_of(self, path: str) -> Session | None:
        """The session of a file that lies where its agent would have put it."""
        for name, kind in KINDS.items():
            if owner := kind.owner_of(path):
                return Session(self.at([Root(name, owner[0])])[0], owner[1])
        return None

    def session_in(self, path: str) -> Session | None:
        """The session of a transcript, wherever it lies. Raises OSError if it is unreadable."""
        if session := self.owner_of(path):
            return session
        for name, kind in reversed(KINDS.items()):
            if stray := kind.of_stray_file(path):
                return Session(self.placed(name, stray[0].place, stray[1]), stray[1])
        return None

    def placed(self, name: str, place: str, session_id: str) -> Provider:
        """The provider whose ``place`` that is."""
        if not place.startswith("file:"):
            return self.at([Root(name, place)])[0]
        root = Root(name, place.removeprefix("file:"))
        with self._guard:
            return self._providers.setdefault(root, KINDS[name](root.path, session_id))
