"""The optional part of a provider that says what can be waited for."""

from collections.abc import Collection, Iterable, Mapping

from watchd.model import Condition
from watchd.providers.parts.base import ProviderPart, ProviderT_co

_NO_PROCESS = (
    "nothing of {title}'s says whether a process has a session. Use `turn_end`, or `--stalled`"
)
_NO_PROMPTS = "{title} does not record when it waits for a person. Use `--stalled`"


class Waiting(ProviderPart[ProviderT_co]):
    """The limits of a wait on the agent, and the signs that a session's subagents are at work."""

    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        """When any of its subagents last wrote; 0 if none did."""
        return 0.0

    def subagent_ids(self, session_id: str, name: str, as_of: float) -> Iterable[str]:
        """The sessions that one of a turn's ``subagents`` stands for, where it is no id."""
        return [name]

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        """The conditions that could never fire, each with why and what to use instead."""
        reasons = {}
        if because := self.provider.liveness.unseen_because(session_id):
            reasons[Condition.BLOCKED] = f"{because}. Use `--stalled`"
            reasons[Condition.EXIT] = f"{because}. Use `turn_end`, or `--stalled`"
        if not self.provider.liveness.sees_prompts:
            reasons[Condition.BLOCKED] = _NO_PROMPTS.format(title=self.provider.title)
        if not self.provider.liveness.sees_exits:
            reasons[Condition.EXIT] = _NO_PROCESS.format(title=self.provider.title)
        return reasons

    def caveats(self, session_id: str, conditions: Collection[Condition]) -> Iterable[str]:
        """Warnings for whoever waits for those conditions."""
        return ()
