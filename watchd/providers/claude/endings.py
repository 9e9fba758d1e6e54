"""Whether a Claude Code turn has stopped, how it ends, and with what answer."""

from watchd.model import Failure, FailureKind, Outcome
from watchd.providers.claude import records
from watchd.providers.claude.jobs import ClaudeJobs
from watchd.providers.claude.records import Attachment, Body, Record
from watchd.providers.kit.decoding import count_of, dig
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Evidence, Turn, Turns

#: What each kind of token costs beside one of input, under its names in a reply and in the total.
_WEIGHTS = {
    ("input_tokens", "inputTokens"): 1.0,
    ("output_tokens", "outputTokens"): 5.0,
    ("cache_read_input_tokens", "cacheReadInputTokens"): 0.1,
    ("cache_creation_input_tokens", "cacheCreationInputTokens"): 1.25,
}


class Limits:
    """Follows spending and refused answers. A headless run stops for these, and does not say so."""

    def __init__(self) -> None:
        #: The dollars that this process may spend, and what it had spent before its latest reply.
        self._budget = self._used = 0.0
        self.last_usage: object = None
        #: What earlier processes spent, which the total includes. A fork's file does not say.
        self.spent_before: float | None = 0.0
        #: Why the latest call was refused, if it was an answer that did not fit the schema.
        self.misfit: str | None = None

    def note_budget(self, attachment: Attachment) -> None:
        self._budget, self._used = _dollars(attachment.total), _dollars(attachment.used)
        self.last_usage = None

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
        own = sum(count_of(self.last_usage, name) * x for (name, _), x in _WEIGHTS.items())
        whole = sum(
            count_of(model, name) * weight
            for (_, name), weight in _WEIGHTS.items()
            for model in models.values()
        )
        return self._used + (total * own / whole if whole else 0.0)


def _dollars(value: object) -> float:
    return float(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0.0


class Endings:
    """Is told of hooks, errors and end records, and ends the turn when they say so."""

    def __init__(self, turns: Turns, jobs: ClaudeJobs) -> None:
        self._turns, self._jobs = turns, jobs
        self.limits = Limits()
        #: The turn stops once its calls have their results, with no further reply.
        self.is_halted = False
        self._sent_back = False
        self._has_goal = self._has_stop_hooks = False
        #: There was a goal at the latest reply.
        self._checks_goal = False
        #: The reply, and the block in it, that the answer so far ends with.
        self._last_block: tuple[object, int] | None = None

    def go_on(self, turn: Turn) -> None:
        """The turn has begun, or the model has replied in it."""
        self._sent_back, self.is_halted, self.limits.misfit = False, False, None
        self._checks_goal = self._has_goal
        turn.awaits_check = self._has_goal or self._has_stop_hooks

    def halt(self) -> None:
        if turn := self._turns.current:
            turn.final, self.is_halted = True, True

    def answer_with(self, text: str, turn: Turn, record: Record, body: Body) -> str:
        """A run's result joins the texts of one reply, with a gap where another block was."""
        before, index = self._last_block, record.api_block_index
        self._last_block = (body.id, index) if isinstance(index, int) else None
        if not (self._gives_result(record) and self._last_block and before) or before[0] != body.id:
            return text
        return turn.answer + ("" if index == before[1] + 1 else "\n\n") + text

    def drop_answer(self, turn: Turn, record: Record) -> None:
        """A run's result is its last reply, even an empty one."""
        if self._gives_result(record):
            turn.answer = ""

    def note_harness_text(self, record: Record) -> None:
        text = "\n".join(record.texts)
        if turn := self._turns.current:
            if text.startswith(records.NUDGE):
                turn.final = True  # The harness asks once, and accepts a second empty reply.
                self.drop_answer(turn, record)
            elif not text.startswith(("<", "Caveat:")):
                # A hook or a retry has the model work on.
                turn.final, self._sent_back, self.is_halted = False, True, False

    def note_goal(self, *, is_met: bool) -> None:
        self._has_goal = not is_met
        self._jobs.end_goal()

    def note_stop_hooks(self, turn: Turn, summary: Record) -> None:
        # A goal is checked by a hook of its own, which goes when the goal is met.
        self._has_stop_hooks = summary.hook_count != 1 or not self._checks_goal
        turn.awaits_check = False
        # Each round of hooks stands alone, since an empty reply between two leaves no record.
        was_sent_back, self._sent_back = self._sent_back, False
        if summary.hook_additional_context:
            turn.final, self.is_halted = False, False
        elif not was_sent_back:
            turn.final = True  # They run only when the model has stopped, even without a word.
            if not summary.hook_errors:
                self.end_if_stopped()

    def note_end_record(self, record: Record, at: float | None) -> None:
        """A lead writes the one that it owes when its last teammate goes, even in mid-turn."""
        turn, team = self._turns.current, self._jobs.teammates
        may_be_owed, team.may_exist = team.may_exist, False
        if turn and not turn.stopped and (may_be_owed or turn.pending):
            lasted = (at or 0) - (turn.started_at or 0)
            if isinstance(record.duration_ms, int) and record.duration_ms > 1000 * (lasted + 0.5):
                turn.marks_success = True
                return
        self._jobs.note_turn_end(record, at)
        self._turns.end(Outcome.COMPLETED, at)

    def fail(self, record: Record, body: Body, at: float | None) -> None:
        if body.stop_reason == "refusal":
            self._turns.end(Outcome.REFUSED, at)
            return
        resets_at = dig(record.quota_limits, "resetsAt")
        resets_at = resets_at or dig(record.api_error_params, "rate_limit_info", "resetsAt")
        text = "\n".join(record.texts)
        failure = failure_from(text, record.error, record.api_error_status, at, resets_at)
        self._turns.end(Outcome.FAILED, at, failure)

    def reach_turn_limit(self, most: object, at: float | None) -> None:
        failure = Failure(FailureKind.LIMIT, f"Reached maximum number of turns ({most})")
        self._turns.end(Outcome.FAILED, at, failure)

    def end_if_stopped(self) -> None:
        turn = self._turns.current
        if turn and turn.stopped and not turn.marks_success:
            self._turns.conclude(Evidence.AGENT_IDLE)

    def leave(self, cost_state: Record, *, notification_waits: bool) -> None:
        """An unfinished turn stays open: on SIGINT its interrupt marker is still to come."""
        turns, turn = self._turns, self._turns.current
        has_answered = turn is None or turn.stopped
        # What subagents spend after the answer stops them, and leaves the run a success.
        others_spend = not all(job.may_never_end for job in turns.jobs.values())
        failure = self.limits.reached(cost_state, counts_money=not (has_answered and others_spend))
        if turns.headless and (has_answered or failure):
            # The run's result is its last turn's, whatever it has to kill as it exits.
            turns.jobs.clear()
            if notification_waits:
                turns.drop_queue()
        turns.leave()
        if failure:
            turns.end(Outcome.FAILED, None, failure)
        self.end_if_stopped()

    def _gives_result(self, record: Record) -> bool:
        return self._turns.headless and not record.is_sidechain
