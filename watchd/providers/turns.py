"""The rules for turns that hold for every agent. A decoder reports what it sees; this decides.

A turn ends once. Its end is named after its last prompt, message or call, so the end record,
the next prompt and a dead process all give the same id, and further work gives a new one.
Nothing here changes because of outside evidence: ``inferred_end`` only says what would follow.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import (
    NEXT_TURN_SECONDS,
    Aside,
    Denial,
    Details,
    Effects,
    Entry,
    Failure,
    Job,
    JobKind,
    Message,
    Outcome,
    Pause,
    Prompt,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnStart,
    Usage,
)
from watchd.providers.peer_message import message_id_in
from watchd.providers.wake_prompt import WAKE_PROMPT

_RECENT_TURNS = 32
_SCATTERED_CALLS = 64

AsideEntry = Prompt | Message | ToolCall | ToolResult | Usage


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
    """The turn that is running, as far as it has been read."""

    id: str | None
    started_at: float | None
    #: Whether the agent writes a record when this turn succeeds.
    marks_success: bool
    last_entry_id: str
    last_entry_at: float | None
    before: Pause
    #: The job that set it off. A decoder says so as it starts the turn.
    trigger: Job | None = None
    #: History copied from another session, or the harness's own business: it yields nothing.
    muted: bool = False
    #: It may yet prove to be no turn, so it has no end until the decoder clears this.
    tentative: bool = False
    worked: bool = False
    answer: str = ""
    #: The model's last reply was one on which a turn can stop.
    final: bool = False
    #: A hook is known to judge such a reply, and the transcript will have its verdict.
    awaits_check: bool = False
    pending: dict[str, ToolCall] = field(default_factory=dict)
    #: Any further prompt, message, call or result withdraws it.
    proposal: Proposal | None = None
    #: A withdrawn proposal that holds after all if the agent stops with no other reply.
    fallback: Proposal | None = None
    edited: list[str] = field(default_factory=list)
    #: By call, the paths that it was to change and its time, until a result says whether it did.
    #: A call that is aborted or never answered may have made its edit all the same.
    unconfirmed_edits: dict[str, tuple[Sequence[str], float | None]] = field(default_factory=dict)
    denied: list[Denial] = field(default_factory=list)
    subagents: list[str] = field(default_factory=list)

    @property
    def counts(self) -> bool:
        return not (self.muted or self.tentative)

    @property
    def stopped(self) -> bool:
        return self.final and not self.pending

    @property
    def effects(self) -> Effects:
        edits = self.unconfirmed_edits.values()
        unconfirmed = tuple((path, at) for paths, at in edits if at for path in paths)
        return Effects(tuple(self.edited), tuple(self.denied), tuple(self.subagents), unconfirmed)


class Turns:
    """One session's state: its current turn, the latest ends, its jobs and its queue."""

    def __init__(self) -> None:
        self.current: Turn | None = None
        self.last: TurnEnd | None = None
        #: The latest message, whatever became of its turn.
        self.said: Message | None = None
        #: The latest start of a turn that counts.
        self.started: TurnStart | None = None
        self.recent: deque[TurnEnd] = deque(maxlen=_RECENT_TURNS)
        self.jobs: dict[str, Job] = {}
        #: False if older jobs may be missing, since the search for them did not reach the start.
        self.has_all_jobs = True
        #: A command that may be running. It counts only while the agent says that one is.
        self.possible_job: Job | None = None
        self._queued = 0
        #: Since when the queue has held something. It stays for the record that empties it.
        self._queued_since: float | None = None
        #: Those of them that the agent has taken, but not yet written as a prompt.
        self.taken = 0
        #: What the transcript says is waiting for a person's permission, by request.
        self.approvals: dict[str, ToolCall] = {}
        #: The agent that wrote the latest records is one that announces its process.
        self.announced = False
        #: The transcript says that the process has left, and none has written since.
        self.left = False
        self.records_queue = False
        self.next_turn_seconds = NEXT_TURN_SECONDS
        #: The latest turn ran with no terminal.
        self.headless = False
        #: The session in which the conversation goes on, with any turn that was running.
        self.moved_to: str | None = None
        self.latest_at: float | None = None
        self._paused_at: float | None = None
        self._left_behind = Pause()
        self._reported: Turn | None = None
        self._found: list[Entry] = []
        self._early_ends: deque[str] = deque(maxlen=64)

    @property
    def running(self) -> Turn | None:
        return self.current if self.current and self.current.counts else None

    @property
    def pending(self) -> list[ToolCall]:
        return list(self.running.pending.values()) if self.running else []

    @property
    def queued(self) -> int:
        return self._queued

    @queued.setter
    def queued(self, count: int) -> None:
        if count and not self._queued:
            self._queued_since = self.latest_at or 0.0
        self._queued = count

    def drop_queue(self) -> None:
        """What is in the queue starts no turn, and is no work left undone."""
        self._queued, self._queued_since = 0, None

    def expect_prompt(self) -> None:
        """A prompt follows the last turn by itself. The decoder empties the queue as it comes."""
        self._queued, self._queued_since = 1, 0.0

    def pause(self, inferred_end: TurnEnd | None = None) -> Pause:
        """How things stand once no turn is running."""
        behind = self._left_behind if self.left else Pause()
        since = inferred_end.at if inferred_end else self._paused_at
        # Some agents pass every prompt through the queue, also one that comes long after.
        queued = self._queued_since is not None and self._queued_since <= (since or 0.0)
        return Pause(
            inferred_end or self.last,
            since,
            (*self.jobs.values(), *behind.jobs),
            queued or behind.queued,
            self.records_queue,
            self.headless,
            self.left,
            next_turn_seconds=self.next_turn_seconds,
        )

    def take(self) -> list[Entry]:
        """The entries since the last call."""
        if turn := self.current:
            if turn is not self._reported:
                self._report_start()
            if self.jobs and (self.latest_at or 0) < (turn.started_at or 0):
                self._date_jobs_within(turn)
        if not self._queued:
            self._queued_since = None
        found, self._found = self._found, []
        return found

    def note(self, entry: Entry) -> None:
        if not (self.current and self.current.muted) or isinstance(entry, Details):
            self._found.append(entry)

    def note_asides(self, found: Iterable[AsideEntry]) -> None:
        for entry in found:
            self.note(Aside(entry))

    def start(
        self, turn_id: str | None, last_entry_id: str, at: float | None, *, marked: bool
    ) -> Turn:
        self.conclude(Evidence.NEXT_PROMPT)
        self.current = Turn(turn_id, at, marked, last_entry_id, at, self.pause())
        self.left, self.moved_to, self._left_behind = False, None, Pause()
        return self.current

    def prompt(self, prompt: Prompt) -> None:
        """A prompt that opens or joins the current turn."""
        if message_id := prompt.message_id or message_id_in(prompt.text):
            prompt = replace(prompt, by_user=False, message_id=message_id)
        elif prompt.text.startswith(WAKE_PROMPT):
            prompt = replace(prompt, by_user=False)
        if self.current and not (self.current.worked or message_id) and WAKE_PROMPT in prompt.text:
            self.current.trigger = Job(JobKind.WAKE, None)
        self._advance(prompt)

    def say(self, message: Message, *, final: bool) -> None:
        if turn := self._advance(message):
            turn.answer, turn.final = message.text, final
            self.said = self.said if turn.muted else message

    def call(self, call: ToolCall) -> None:
        if turn := self._advance(call):
            turn.pending[call.id] = call

    def result(self, result: ToolResult) -> None:
        self.note(result)
        if self.current:
            self.current.pending.pop(result.id, None)
            self.current.final, self.current.proposal = False, None

    def begin_job(self, job_id: str, job: Job) -> None:
        if job_id in self._early_ends:  # A quick job's end can be written before its start.
            self._early_ends.remove(job_id)
        elif not (self.current and self.current.muted):
            self.jobs.setdefault(job_id, job)

    def end_job(self, job_id: str) -> None:
        if job_id not in self.jobs:
            self._early_ends.append(job_id)
        self.drop_job(job_id)

    def drop_job(self, job_id: str) -> None:
        """For a sign that a job is over which may come more than once."""
        job = self.jobs.pop(job_id, None)
        if job and not job.may_never_end and self.last and not self.current:
            self._paused_at = self.latest_at

    def leave(self) -> None:
        """The process has left, and its jobs and its queue with it."""
        self._left_behind = self.pause()
        self.jobs.clear()
        self.has_all_jobs = True
        self.queued, self.taken, self.left, self.possible_job = 0, 0, True, None

    def end(
        self,
        outcome: Outcome,
        at: float | None,
        failure: Failure | None = None,
        reason: str | None = None,
    ) -> None:
        """An end record. With no turn running it is a second mark, and means nothing."""
        if self.current:
            if self._queued:  # The order of the records shows it, whatever their times say.
                self._queued_since = 0.0
            end = self._end_of(self.current, outcome, reason)
            self._close(replace(end, at=at or end.at, failure=failure))

    def conclude(self, evidence: Evidence) -> None:
        """The transcript itself shows that the current turn is over, with no end record."""
        self._close(self.inferred_end(evidence))

    def inferred_end(self, evidence: Evidence) -> TurnEnd | None:
        if (turn := self.running) is None:
            return None
        if proposal := turn.proposal or (evidence is not Evidence.SILENCE and turn.fallback):
            reason = Evidence.NOTHING_FOLLOWED if proposal.inferred else None
            return replace(self._end_of(turn, proposal.outcome, reason), failure=proposal.failure)
        if evidence is Evidence.SILENCE:
            return self._end_of(turn, Outcome.COMPLETED, reason=evidence) if turn.stopped else None
        if turn.stopped and not turn.marks_success:
            return self._end_of(turn, Outcome.COMPLETED)
        return self._end_of(turn, Outcome.INTERRUPTED, reason=evidence)

    def forget(self) -> None:
        """Drop what scattered records suggested about turns, and keep the jobs."""
        self.current, self.last, self.queued, self.left, self._found = None, None, 0, False, []
        self.taken, self.started, self.moved_to, self._paused_at = 0, None, None, None
        self.recent.clear()
        self._queued_since = None

    def trim(self) -> None:
        """Scattered records can make one turn of a whole session, whose calls have no results."""
        self.recent.clear()
        if turn := self.current:
            turn.pending = dict(list(turn.pending.items())[-_SCATTERED_CALLS:])
            turn.edited, turn.unconfirmed_edits, turn.denied, turn.subagents = [], {}, [], []

    def _date_jobs_within(self, turn: Turn) -> None:
        """A job's time says which work it belongs to, also if the clock has been put back."""
        earlier = {job.at for job in turn.before.jobs}
        for job_id, job in self.jobs.items():
            if job.at and job.at not in earlier and job.at < (turn.started_at or 0):
                self.jobs[job_id] = replace(job, at=turn.started_at)

    def _report_start(self) -> None:
        """Only once the turn is known to count, and before anything that it says."""
        if (turn := self.running) and turn is not self._reported:
            self._reported = turn
            self.started = TurnStart(turn.started_at, turn.before, turn.trigger, turn.worked)
            self._found.append(self.started)

    def _advance(self, entry: Prompt | Message | ToolCall) -> Turn | None:
        if self.current and not isinstance(entry, Prompt):
            self.current.worked = True
        if isinstance(entry, Message):
            self._report_start()
        self.note(entry)
        self.left = False
        if turn := self.current:
            turn.last_entry_id, turn.last_entry_at, turn.final = entry.id, entry.at, False
            turn.proposal = turn.fallback = None
        return turn

    def _close(self, end: TurnEnd | None) -> None:
        if end and self.running:
            self._report_start()
            self.last, self._paused_at = end, end.at
            self.recent.append(end)
            self._found.append(end)
        self.current = None

    def _end_of(self, turn: Turn, outcome: Outcome, reason: str | None = None) -> TurnEnd:
        text = turn.answer if outcome is Outcome.COMPLETED else ""
        return TurnEnd(
            turn.last_entry_id,
            turn.last_entry_at,
            turn.id,
            outcome,
            text,
            reason=reason,
            background_work=bool(self.jobs) if self.jobs or self.has_all_jobs else None,
            started_at=turn.started_at,
            effects=turn.effects,
        )
