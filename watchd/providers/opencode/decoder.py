"""Turns from OpenCode's records. 2.x says when it is idle; in 1.x the last reply tells."""

from watchd.model import Aside, Compaction, Failure, Message, Outcome, Prompt, ToolCall, Unknown
from watchd.providers.kit.decoding import Decoder, dig
from watchd.providers.kit.edits import expect_edit, settle_edit
from watchd.providers.kit.turn_failure import failure_from
from watchd.providers.opencode import records
from watchd.providers.opencode.records import Close, Compacting, Idle, Record, Start
from watchd.providers.peer_message import message_id_in
from watchd.providers.turns import Evidence, Proposal, Turn
from watchd.providers.wake_prompt import WAKE_PROMPT

# Where OpenCode goes on after all, its next reply's row follows within a fraction of this.
_NEXT_REPLY_SECONDS = 2.0
_IDLE_ROW_SECONDS = 60.0
_EDITING_TOOLS = ("write", "edit", "multiedit", "patch", "apply_patch")
_ABORTS = ("MessageAbortedError", "aborted")
_OUTCOMES = {
    "succeeded": Outcome.COMPLETED,
    "failed": Outcome.FAILED,
    "interrupted": Outcome.INTERRUPTED,
}


class OpenCodeDecoder(Decoder[Record]):
    """Decodes the records that ``records.py`` makes of either version's rows."""

    def __init__(self) -> None:
        super().__init__()
        #: The agent is between two replies, where a prompt steers the turn that is running.
        self._goes_on = False
        self._finish: object = None
        self._aborted_at: float | None = None

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        turns = self.turns
        match record:
            case Prompt():
                self._decode_prompt(record)
            case Start():
                turn = turns.current or turns.start(record.id, record.id, at, marked=False)
                turn.final, turn.proposal, self._finish = False, None, None
            case Message() if turns.current:
                turns.current.tentative = False
                turns.say(Message(record.id, at, record.text, turns.current.id), final=False)
            case ToolCall():
                turns.call(record)
                if record.name in _EDITING_TOOLS:
                    expect_edit(turns.current, record)
            case Close() if turns.current:
                self._close(record, turns.current)
            case Idle():
                self._decode_idle(record)
            case Compacting() if turns.current and self._finish == "overflow":
                turns.current.proposal, self._goes_on = None, True
            case Compaction() | Unknown() | Aside():
                turns.note(record)

    def _decode_prompt(self, prompt: Prompt) -> None:
        turns, turn = self.turns, self.turns.current
        notice = prompt if isinstance(prompt, records.Notice) else None
        joins = self._goes_on or (notice is not None and notice.resumes)
        if not (turn and joins) or (turn.tentative and prompt.by_user):
            turn = self._start(prompt)
            turn.trigger = turns.jobs.get(notice.job_id) if notice else None
        if notice is None:
            turns.headless = isinstance(prompt, records.HeadlessPrompt)
        elif notice.job_id:
            turns.drop_job(notice.job_id)
        self._goes_on, self._finish, self._aborted_at = True, None, None
        turns.prompt(Prompt(prompt.id, prompt.at, prompt.text, prompt.by_user))
        if isinstance(prompt, records.PromptWithFiles):
            self._note_context(prompt.id, prompt.attached)

    def _start(self, prompt: Prompt) -> Turn:
        turns = self.turns
        # 2.x takes a queued prompt with no `idle` row before it. 1.x dates one when it is typed.
        follows_at_once = turns.running is not None and turns.running.stopped
        turns.conclude(Evidence.NEXT_PROMPT)
        ended_at = turns.last.at if turns.last else None
        if follows_at_once or (prompt.at and ended_at and prompt.at < ended_at):
            turns.expect_prompt()
        turn = turns.start(prompt.id, prompt.id, prompt.at, marked=False)
        turns.queued = 0
        # The harness also writes notes that no model answers, such as a shell command's.
        is_ours = message_id_in(prompt.text) or prompt.text.startswith(WAKE_PROMPT)
        turn.tentative = not (prompt.by_user or is_ours)
        return turn

    def _close(self, close: Close, turn: Turn) -> None:
        for entry in close.results:
            self.turns.result(entry)
        for delegation in close.delegations:
            self.turns.note(delegation)
        for call_id, succeeded in close.finished_calls:
            settle_edit(turn, call_id, succeeded=succeeded)
        for job_id, job in close.jobs.items() if not self.turns.headless else ():
            self.turns.begin_job(job_id, job)
        if close.usage:
            self.turns.note(close.usage)
        self._goes_on, self._finish, self._aborted_at = False, close.finish, None
        if close.abandoned:
            return
        turn.tentative &= not (close.finish or close.error)
        name = dig(close.error, "name") or dig(close.error, "type")
        if name in _ABORTS and (close.is_old or close.declined):
            self.turns.end(Outcome.INTERRUPTED, close.at)
        elif name in _ABORTS:  # After a shutdown no `idle` row follows, and the turn goes on.
            self._aborted_at = close.at
        elif close.is_old:
            self._close_old(close, turn, name)
        elif close.error:
            failure = _failure(close.error, close.at)
            turn.proposal = Proposal(Outcome.FAILED, _IDLE_ROW_SECONDS, failure)
        else:
            turn.final = close.finish == "stop" and not close.has_calls
            self._goes_on = not turn.final

    def _close_old(self, close: Close, turn: Turn, error_name: object) -> None:
        if close.finish == "content-filter":
            self.turns.end(Outcome.REFUSED, close.at)
        elif error_name == "ContextOverflowError":  # A compaction may save the turn.
            failure, self._finish = _failure(close.error, close.at), "overflow"
            turn.proposal = Proposal(Outcome.FAILED, _NEXT_REPLY_SECONDS, failure)
        elif close.error or close.finish == "error":
            self.turns.end(Outcome.FAILED, close.at, _failure(close.error, close.at))
        elif close.declined:  # A setting lets it go on.
            turn.proposal = Proposal(Outcome.INTERRUPTED, _NEXT_REPLY_SECONDS)
        elif close.finish in ("tool-calls", None):
            self._goes_on = True
        elif close.finish in ("stop", "length") and not close.has_calls:
            self.turns.end(Outcome.COMPLETED, close.at)
        else:
            turn.proposal = Proposal(Outcome.COMPLETED, _NEXT_REPLY_SECONDS)

    def _decode_idle(self, idle: Idle) -> None:
        outcome = _OUTCOMES.get(str(idle.outcome))
        if outcome is None:
            self._note_unknown(f"idle/{idle.outcome}")
            outcome = Outcome.FAILED if idle.error else Outcome.INTERRUPTED
        if self._finish == "content-filter":
            outcome = Outcome.REFUSED
        failure = _failure(idle.error, idle.at) if outcome is Outcome.FAILED else None
        self.turns.end(outcome, self._aborted_at or idle.at, failure)


def _failure(error: object, at: float | None) -> Failure:
    name = str(dig(error, "name") or dig(error, "type") or "")
    status = dig(error, "data", "statusCode") or dig(error, "status")
    code = "authentication" if "auth" in name.lower() else name.replace("-", "_")
    return failure_from(records.message_of(error) or name or "The reply failed.", code, status, at)
