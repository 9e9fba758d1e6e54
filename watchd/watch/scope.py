"""The folders in which one request looks for sessions."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import NamedTuple, TypeVar

from watchd.discovery.provider_errors import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, Root, SessionRef
from watchd.errors import CursorInvalid, quoted
from watchd.providers.base import Provider
from watchd.store.workers import WorkerStore
from watchd.watch.cursor import SessionTarget, pack_id, token

T = TypeVar("T")


class ProviderScope(NamedTuple):
    """The providers that one request can see. Its methods list folders, so they block."""

    registry: ProviderRegistry
    #: The caller's own come first.
    providers: list[Provider]
    #: Those that any later request will look in too.
    remembered: list[Provider]
    errors: ProviderErrors
    #: The folders of agents that have yet to run.
    absent: tuple[Root, ...] = ()

    @property
    def workers(self) -> WorkerStore:
        return self.registry.workers

    def with_absent(self) -> "ProviderScope":
        """This scope and the agents that have yet to run, for sessions still to come."""
        more = [each for each in self.registry.at(self.absent) if each not in self.providers]
        providers, remembered = self.providers + more, self.remembered + more
        return ProviderScope(self.registry, providers, remembered, self.errors)

    def ask(self, question: Callable[[Provider], Iterable[T | None]]) -> list[tuple[Provider, T]]:
        """Every answer of each provider that does not fail."""
        answers: list[tuple[Provider, T]] = []
        for provider in self.providers:
            with self.errors.of(provider):
                answers += [(provider, each) for each in question(provider) if each is not None]
        return answers

    def holders(self, as_of: float) -> list[tuple[int, SessionRef]]:
        """Each process that a registry or a lock shows to hold a session, with that session."""
        answers = self.ask(lambda provider: provider.liveness.holders(as_of))
        return [(pid, SessionRef(provider, session_id)) for provider, (pid, session_id) in answers]

    def find(
        self, session_id: str, as_of: float, provider_name: str | None = None
    ) -> SessionRef | None:
        for provider in self.providers:
            if provider_name in (None, provider.name):
                # A session that is known to be this agent's must not seem deleted.
                with nullcontext() if provider_name else self.errors.of(provider):
                    provider.refresh(as_of, session_id)
                    if session_id in provider.files:
                        return SessionRef(provider, session_id)
        return None

    def session_of(self, target: SessionTarget, as_of: float) -> SessionRef:
        """A target's session. One with no transcript is put in the likeliest folder."""
        if target.provider not in self.registry.names:
            raise self.registry.config_error or CursorInvalid(
                f"This cursor names the agent {quoted(target.provider)}, which is neither in "
                "config.toml nor known to this ccwatch. Put it back, or upgrade."
            )
        if target.place:
            place = os.fsdecode(target.place)
            provider = self.registry.at_place(target.provider, place, target.name)
            return SessionRef(provider, target.name)
        if session := self.find(target.name, as_of, target.provider):
            return session
        providers = self.with_absent().providers
        return SessionRef(next(p for p in providers if p.name == target.provider), target.name)

    def target_of(
        self, session: SessionRef, position: bytes, ended: str | None = None
    ) -> SessionTarget:
        """A target at that position. ``ended`` is the id of a turn end not to report."""
        provider = session.provider
        # Without a hint, the cursor would find whichever folder is first to hold that id.
        rivals = [p for p in self.providers if p is not provider and session.id in p.files]
        findable = provider in self.remembered and not rivals
        return SessionTarget(
            provider.name,
            pack_id(session.id),
            position,
            ended=token(ended) if ended else b"",
            place=b"" if findable else os.fsencode(provider.place),
        )
