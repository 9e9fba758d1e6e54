"""What processes say of their sessions, where no write to a transcript would tell."""

from collections.abc import Iterable
from functools import partial

from watchd.discovery.registry import SessionRef
from watchd.providers.base import Provider
from watchd.providers.presence import Activity
from watchd.watch.scope import ProviderScope


class HeldSessions:
    """The sessions that are blocked, and those that may be at work, as of the last look."""

    def __init__(self, working: Iterable[str], now: float, linger: float) -> None:
        """A session counts as at work for ``linger`` more seconds, in which its end is told."""
        self.blocked: list[SessionRef] = []
        self._working_at, self._linger = dict.fromkeys(working, now), linger

    @property
    def working(self) -> list[str]:
        return sorted(self._working_at)

    def look(self, scope: ProviderScope, as_of: float) -> None:
        """It blocks."""
        found = scope.ask(partial(_activities, as_of))
        self.blocked = [SessionRef(x, name) for x, (name, now) in found if now is Activity.BLOCKED]
        recent = {name: at for name, at in self._working_at.items() if as_of - at < self._linger}
        working = (name for _, (name, now) in found if now is not Activity.IDLE)
        self._working_at = recent | dict.fromkeys(working, as_of)


def _activities(as_of: float, provider: Provider) -> list[tuple[str, Activity]]:
    liveness = provider.liveness
    seen = ((each, liveness.presence(each, as_of)) for each in liveness.live_session_ids(as_of))
    return [(name, presence.activity) for name, presence in seen if presence.is_live]
