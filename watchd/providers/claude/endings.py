"""Whether a Claude Code turn has stopped, how it ends, and with what answer."""

from watchd.model import Outcome
from watchd.providers.claude import records
from watchd.providers.claude.jobs import ClaudeJobs
from watchd.providers.claude.limits import Limits
from watchd.providers.claude.records import Body, Record
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.turns import Evidence, Turn, Turns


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
        if not (self._gives_result(record) and self._last_block and before):
            return text
        if before[0] != body.id:
            return text
        return turn.answer + ("" if index == before[1] + 1 else "\n\n") + text

    def drop_answer(self, turn: Turn, record: Record) -> None:
        """A run's result is its last reply, even an empty one."""
        if self._gives_result(record):
            turn.answer = ""

    def harness_note(self, record: Record) -> None:
        text = "\n".join(record.texts)
        if turn := self._turns.current:
            if text.startswith(records.NUDGE):
                turn.final = True  # The harness asks once, and accepts a second empty reply.
                self.drop_answer(turn, record)
            elif not text.startswith(("<", "Caveat:")):
                self._send_back(turn)

    def goal_status(self, *, is_met: bool) -> None:
        self._has_goal = not is_met
        self._jobs.end_goal()

    def after_stop_hooks(self, turn: Turn, summary: Record) -> None:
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

    def turn_duration(self, record: Record, at: float | None) -> None:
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
        resets_at = dig(record.quota_limits, "resetsAt") or dig(
            record.api_error_params, "rate_limit_info", "resetsAt"
        )
        text = "\n".join(record.texts)
        failure = failure_from(text, record.error, record.api_error_status, at, resets_at)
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
            turns.queued = 0 if notification_waits else turns.queued
        turns.leave()
        if failure:
            turns.end(Outcome.FAILED, None, failure)
        self.end_if_stopped()

    def _gives_result(self, record: Record) -> bool:
        return self._turns.headless and not record.is_sidechain

    def _send_back(self, turn: Turn) -> None:
        """A hook or a retry has the model work on."""
        turn.final, self._sent_back, self.is_halted = False, True, False
