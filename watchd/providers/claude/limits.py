"""The limits at which a headless Claude Code gives up with no word in its transcript."""

from watchd.model import Failure, FailureKind
from watchd.providers.claude.records import Record


class Limits:
    def __init__(self) -> None:
        #: The dollars that this process may spend.
        self._budget: float | None = None
        #: What earlier processes spent on the session, which the total includes.
        self._spent_before = 0.0
        #: Why the latest call was refused, if it was an answer that did not fit the schema.
        self.misfit: str | None = None

    def note_budget(self, total: object) -> None:
        self._budget = total if isinstance(total, int | float) else None

    def reached(self, cost_state: Record, *, counts_money: bool) -> Failure | None:
        """``cost_state`` is written as the process leaves, and its limits go with it."""
        budget, misfit, before = self._budget, self.misfit, self._spent_before
        self._budget, self.misfit = None, None
        if isinstance(cost_state.total_cost, int | float) and cost_state.total_cost < 1e12:
            self._spent_before = max(cost_state.total_cost, 0)
        if counts_money and budget and self._spent_before - before >= budget:
            return Failure(FailureKind.LIMIT, f"Reached maximum budget (${budget:g})")
        return Failure(FailureKind.OTHER, misfit) if misfit else None


def turn_limit(turns: object) -> Failure:
    return Failure(FailureKind.LIMIT, f"Reached maximum number of turns ({turns})")
