"""The limits at which a headless Claude Code gives up with no word in its transcript."""

from watchd.model import Failure, FailureKind
from watchd.providers.claude.records import Attachment, Record
from watchd.providers.kit.decoding import count_of

#: What each kind of token costs beside one of input, under its names in a reply and in the total.
_WEIGHTS = {
    ("input_tokens", "inputTokens"): 1.0,
    ("output_tokens", "outputTokens"): 5.0,
    ("cache_read_input_tokens", "cacheReadInputTokens"): 0.1,
    ("cache_creation_input_tokens", "cacheCreationInputTokens"): 1.25,
}


class Limits:
    """Follows a run's spending and refused answers, to tell why it left."""

    def __init__(self) -> None:
        #: The dollars that this process may spend, and what it had spent before its latest reply.
        self._budget = self._used = 0.0
        self._last_usage: object = None
        #: What earlier processes spent, which the total includes. A fork's file does not say.
        self.spent_before: float | None = 0.0
        #: Why the latest call was refused, if it was an answer that did not fit the schema.
        self.misfit: str | None = None

    def note_budget(self, attachment: Attachment) -> None:
        self._budget, self._used = _dollars(attachment.total), _dollars(attachment.used)
        self._last_usage = None

    def note_usage(self, usage: object) -> None:
        self._last_usage = usage

    def reached(self, cost_state: Record, *, counts_money: bool) -> Failure | None:
        """``cost_state`` is written as the process leaves, and its limits go with it."""
        budget, misfit = self._budget, self.misfit
        is_spent = counts_money and budget and self._spent(cost_state) >= budget
        self._budget, self.misfit, self.spent_before = 0.0, None, _dollars(cost_state.total_cost)
        if is_spent:
            return Failure(FailureKind.LIMIT, f"Reached maximum budget (${budget:g})")
        return Failure(FailureKind.OTHER, misfit) if misfit else None

    def _spent(self, cost_state: Record) -> float:
        total = _dollars(cost_state.total_cost)
        if self.spent_before is not None:
            return total - self.spent_before
        # The latest reply is taken to have cost its share of the tokens.
        models = cost_state.model_usage if isinstance(cost_state.model_usage, dict) else {}
        own = sum(count_of(self._last_usage, name) * x for (name, _), x in _WEIGHTS.items())
        whole = sum(
            count_of(model, name) * weight
            for (_, name), weight in _WEIGHTS.items()
            for model in models.values()
        )
        return self._used + (total * own / whole if whole else 0.0)


def _dollars(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0.0


def turn_limit(turns: object) -> Failure:
    return Failure(FailureKind.LIMIT, f"Reached maximum number of turns ({turns})")
