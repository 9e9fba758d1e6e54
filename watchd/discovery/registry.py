"""Every agent that ccwatch knows, and the folders in which each has been seen."""

import os
import threading
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple

from watchd.agents import AGENTS, USUAL
from watchd.errors import InvalidArgument, WatchError, quoted
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.kit.portable import TRANSCRIBED, PortableTranscript
from watchd.settings.config import Settings
from watchd.settings.custom_agents import CustomAgent
from watchd.settings.paths import Home
from watchd.store.workers import WorkerStore
from watchd.system import kernel

_STANDALONE = "file:"


class Root(NamedTuple):
    """One folder of one agent. A custom agent has globs, and so an empty path."""

    provider: str
    path: str

    @property
    def is_present(self) -> bool:
        """Every request asks of every agent, and ``access`` is quick for an absent one."""
        is_assumed = self.provider in USUAL or not self.path
        return is_assumed or os.access(self.path, os.F_OK, follow_symlinks=False)


class SessionRef(NamedTuple):
    """A session's id, with the provider that can read it."""

    provider: Provider
    id: str


def kind_of(name: str) -> type[Provider]:
    """The provider class of a built-in agent."""
    module, _, member = AGENTS[name].provider.partition(":")
    kind: type[Provider] = getattr(import_module(f"watchd.providers.{module}"), member)
    return kind


def sandbox_settings(folder: object, own: SessionRef | None = None) -> str:
    """How a user lets a sandboxed shell write there."""
    kinds = [type(own.provider)] if own and own.provider.sandbox_setting else map(kind_of, USUAL)
    return ", or ".join(kind.sandbox_setting.format(folder=folder) for kind in kinds)


def shown_roots(caller: Caller) -> list[Root]:
    """The folders that the caller's environment names."""
    return [
        Root(name, path)
        for name, agent in AGENTS.items()
        if not caller.env.keys().isdisjoint(agent.variables)
        for path in kind_of(name).roots_in_env(caller, agent)
    ]


class ProviderRegistry:
    """One provider for each folder, however it is spelt, so that all callers share its caches."""

    def __init__(self, home: Home | None = None) -> None:
        #: What is wrong with the settings. The agents last read from them still hold.
        self.config_error: WatchError | None = None
        self._home = home
        self.workers = WorkerStore(str(home.workers) if home else None)
        self._fetched = [
            Root(name, os.path.join(home.folder, each.own_root))
            for name, each in AGENTS.items()
            if home and each.own_root
        ]
        self._custom: dict[str, CustomAgent] = {}
        self._providers: dict[Root, Provider] = {}
        #: By session too, since another transcript can come to lie at the same path.
        self._standalones: dict[tuple[Root, str], Provider] = {}
        self._guard = threading.Lock()
        self.reload()

    @property
    def names(self) -> list[str]:
        return [*AGENTS, *self._custom]

    def reload(self) -> None:
        try:
            custom = dict(Settings.load(self._home).agents) if self._home else {}
        except WatchError as error:
            self.config_error = error
            return
        with self._guard:
            for name in self._custom:
                if custom.get(name) != self._custom[name] and Root(name, "") in self._providers:
                    self._providers.pop(Root(name, "")).is_retired = True
            self._custom, self.config_error = custom, None

    def validate_name(self, name: str | None) -> str | None:
        if name is not None and name not in self.names:
            raise self.config_error or InvalidArgument(
                f"There is no provider {quoted(name)}. Use one of: {', '.join(self.names)}."
            )
        return name

    def default_roots(self, caller: Caller) -> list[Root]:
        """Where sessions lie when the caller's environment names no other place."""
        custom = (Root(name, "") for name in self._custom)
        return [*_roots_in(caller.home), *self._fetched, *custom]

    def at(self, roots: Iterable[Root]) -> list[Provider]:
        real = dict.fromkeys(map(_real, roots))
        with self._guard:
            for root in real.keys() - self._providers.keys():
                if root.provider in AGENTS:
                    self._providers[root] = kind_of(root.provider)(root.path)
                    self._providers[root].is_fetched = root in map(_real, self._fetched)
                elif root.provider in self._custom and not root.path:
                    self._providers[root] = _provider_of(root.provider, self._custom[root.provider])
            return [self._providers[root] for root in real if root in self._providers]

    def owner_of(self, path: str) -> SessionRef | None:
        """The session of a file that lies where its agent would have put it."""
        for provider in self.at(Root(name, "") for name in self._custom):
            if session_id := provider.session_at(path):
                return SessionRef(provider, session_id)
        for name in AGENTS:
            if owner := kind_of(name).owner_of(path):
                return SessionRef(self.at([Root(name, owner[0])])[0], owner[1])
        return None

    def session_in(self, path: str) -> SessionRef | None:
        """The session of a transcript, wherever it lies. Raises OSError if it is unreadable."""
        if session := self.owner_of(path):
            return session
        # The first agent accepts the most shapes of file, so it is asked last.
        for name in reversed(AGENTS):
            if (session_id := kind_of(name).standalone_id_of(path)) is not None:
                return SessionRef(self.at_place(name, _STANDALONE + path, session_id), session_id)
        return None

    def at_place(self, name: str, place: str, session_id: str) -> Provider:
        """The provider whose ``place`` that is."""
        if place.startswith(TRANSCRIBED):
            return PortableTranscript(place.removeprefix(TRANSCRIBED), session_id, name)
        if not place.startswith(_STANDALONE):
            return self.at([Root(name, place)])[0]
        root = Root(name, place.removeprefix(_STANDALONE))
        provider = kind_of(name)(root.path, session_id)
        with self._guard:
            return self._standalones.setdefault((root, session_id), provider)


@lru_cache(maxsize=4)
def _roots_in(home: str) -> tuple[Root, ...]:
    return tuple(
        Root(name, f"{home}/{root}")
        for name, agent in AGENTS.items()
        for root in filter(None, (agent.default_root, agent.sandbox_root))
    )


def _real(root: Root) -> Root:
    return Root(root.provider, root.path and kernel.real_path(root.path))


def _provider_of(name: str, agent: CustomAgent) -> Provider:
    # Most users have no custom agent, so this is imported late.
    from watchd.providers.custom import generic, provider

    kind = kind_of(agent.format) if agent.format in AGENTS else generic.kind_for(agent)
    return provider.CustomProvider(name, agent, kind)
