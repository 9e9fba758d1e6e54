"""The rules for turns that hold for every agent. A decoder reports what it sees; this decides.

A turn ends once. Its end is named after its last prompt, message or call, so the end record,
the next prompt and a dead process all give the same id, and further work gives a new one.
Nothing here changes because of outside evidence: ``inferred_end`` only says what would follow.
"""

from collections import deque
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from watchd.model import (
    Details,
    Entry,
    Failure,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
    TurnEnd,
)


class Evidence(StrEnum):
    """Why a turn with no end record is over."""

    NEXT_PROMPT = "next_prompt"
    AGENT_IDLE = "agent_idle"
    AGENT_GONE = "agent_gone"
    SILENCE = "silence"
    #: A record looked like the end, and nothing has taken that back.
    NOTHING_FOLLOWED = "nothing_followed"


class Proposal(NamedTuple):
    """How a turn ends, unless more of it is written within ``hold`` seconds."""

    outcome: Outcome
    hold: float
    failure: Failure | None = None
    #: No record says that it is the end.
    inferred: bool = False


@dataclass(slots=True)
class Turn:
    id: str | None
    started_at: float | None
    #: Whether the agent writes a record when this turn succeeds.
    marks_success: bool
    anchor: str
    anchor_at: float | None
    #: History copied from another session, or the harness's own business: it yields nothing.
    muted: bool = False
    #: It may yet prove to be no turn, so it has no end until the decoder clears this.
    tentative: bool = False
    worked: bool = False
    answer: str = ""
    #: The model's last reply was one on which a turn can stop.
    final: bool = False
    pending: dict[str, ToolCall] = field(default_factory=dict)
    #: Any further prompt, message, call or result withdraws it.
    proposal: Proposal | None = None

    @property
    def counts(self) -> bool:
        return not (self.muted or self.tentative)

    @property
    def stopped(self) -> bool:
        return self.final and not self.pending


class Turns:
    def __init__(self) -> None:
        self.current: Turn | None = None
        self.last: TurnEnd | None = None
        #: The latest message, whatever became of its turn.
        self.said: Message | None = None
        #: Background work, with the time at which each began.
        self.jobs: dict[str, float | None] = {}
        self.queued = 0
        #: Those of them that the agent has taken, but not yet written as a prompt.
        self.taken = 0
        #: What the transcript says is waiting for a person's permission, by request.
        self.approvals: dict[str, ToolCall] = {}
        #: The agent that wrote the latest records is one that announces its process.
        self.announced = False
        #: The transcript says that the process has left, and none has written since.
        self.left = False
        self.latest_at: float | None = None
        self._found: list[Entry] = []
        self._early_ends: deque[str] = deque(maxlen=64)

    @property
    def running(self) -> Turn | None:
        return self.current if self.current and self.current.counts else None

    @property
    def pending(self) -> list[ToolCall]:
        return list(self.running.pending.values()) if self.running else []

    def take(self) -> list[Entry]:
        """The entries since the last call."""
        found, self._found = self._found, []
        return found

    def note(self, entry: Entry) -> None:
        if isinstance(entry, Details) or not (self.current and self.current.muted):
            self._found.append(entry)

    def start(self, turn_id: str | None, anchor: str, at: float | None, *, marked: bool) -> Turn:
        self.conclude(Evidence.NEXT_PROMPT)
        self.left = False
        self.current = Turn(turn_id, at, marked, anchor, at)
        return self.current

    def prompt(self, prompt: Prompt) -> None:
        """A prompt that opens or joins the current turn."""
        self._advance(prompt)

    def say(self, message: Message, *, final: bool) -> None:
        if turn := self._advance(message):
            turn.answer, turn.final, turn.worked = message.text, final, True
            self.said = self.said if turn.muted else message

    def call(self, call: ToolCall) -> None:
        if turn := self._advance(call):
            turn.pending[call.id], turn.worked = call, True

    def result(self, result: ToolResult) -> None:
        self.note(result)
        if self.current:
            self.current.pending.pop(result.id, None)
            self.current.final, self.current.proposal = False, None

    def begin_job(self, job: str, at: float | None) -> None:
        if job in self._early_ends:  # A quick job's end can be written before its start.
            self._early_ends.remove(job)
        elif not (self.current and self.current.muted):
            self.jobs.setdefault(job, at)

    def end_job(self, job: str) -> None:
        if job not in self.jobs:
            self._early_ends.append(job)
        self.jobs.pop(job, None)

    def end(
        self,
        outcome: Outcome,
        at: float | None,
        failure: Failure | None = None,
        reason: str | None = None,
    ) -> None:
        """An end record. With no turn running it is a second mark, and means nothing."""
        if self.current:
            self._close(self._end_of(self.current, outcome, at, failure, reason))

    def conclude(self, evidence: Evidence) -> None:
        """The transcript itself shows that the current turn is over, with no end record."""
        self._close(self.inferred_end(evidence))

    def inferred_end(self, evidence: Evidence) -> TurnEnd | None:
        if (turn := self.running) is None:
            return None
        if proposal := turn.proposal:
            reason = Evidence.NOTHING_FOLLOWED if proposal.inferred else None
            return self._end_of(turn, proposal.outcome, None, proposal.failure, reason)
        if evidence is Evidence.SILENCE:
            return self._end_of(turn, Outcome.COMPLETED, reason=evidence) if turn.stopped else None
        if turn.stopped and not turn.marks_success:
            return self._end_of(turn, Outcome.COMPLETED)
        return self._end_of(turn, Outcome.INTERRUPTED, reason=evidence)

    def forget(self) -> None:
        """Drop what scattered records suggested about turns, and keep the jobs."""
        self.current, self.last, self.queued, self.left, self._found = None, None, 0, False, []
        self.taken = 0

    def _advance(self, entry: Prompt | Message | ToolCall) -> Turn | None:
        self.note(entry)
        self.left = False
        if turn := self.current:
            turn.anchor, turn.anchor_at, turn.final = entry.id, entry.at, False
            turn.proposal = None
        return turn

    def _close(self, end: TurnEnd | None) -> None:
        if end and self.running:
            self.last = end
            self._found.append(end)
        self.current = None

    def _end_of(
        self,
        turn: Turn,
        outcome: Outcome,
        at: float | None = None,
        failure: Failure | None = None,
        reason: str | None = None,
    ) -> TurnEnd:
        text = turn.answer if outcome is Outcome.COMPLETED else ""
        at = at or turn.anchor_at
        return TurnEnd(turn.anchor, at, turn.id, outcome, text, failure, reason, bool(self.jobs))
