"""What may have changed since the index was last brought up to date."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from watchd.providers.base import Provider


@dataclass(slots=True)
class Hints:
    """What the watchers have reported since the last round."""

    everything: bool = False
    #: `sync` asks, so nothing may be put off.
    is_forced: bool = False
    #: None means that any of that provider's sessions may have changed.
    sessions: dict[Provider, set[str] | None] = field(default_factory=dict)
    #: The agents among whose files one came or went.
    moved: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return self.everything or bool(self.sessions)

    def add(self, provider: Provider, ids: set[str] | None) -> None:
        known = self.sessions.get(provider, set())
        self.sessions[provider] = None if ids is None or known is None else known | ids

    def needs_rescan(self, provider: Provider) -> bool:
        return self.everything or self.sessions.get(provider, set()) is None

    def by_agent(
        self, providers: Sequence[Provider], tokens: dict[Provider, object]
    ) -> Iterator[tuple[str, list[Provider], set[str] | None]]:
        """Each agent's name, providers and changed sessions. A session may be in several roots."""
        groups = defaultdict(list)
        for provider in providers:
            groups[provider.name].append(provider)
        for name, own in groups.items():
            found = [self._changed(each, tokens) for each in own]
            if self.everything or None in found:
                yield name, own, None
            elif not self.sessions.keys().isdisjoint(own):
                yield name, own, {each for some in found for each in some or ()}

    def _changed(self, provider: Provider, tokens: dict[Provider, object]) -> set[str] | None:
        if not self.needs_rescan(provider):
            return self.sessions.get(provider, set())
        tokens[provider], changed = provider.changes_since(tokens.get(provider))
        return None if changed is None else set(changed)
