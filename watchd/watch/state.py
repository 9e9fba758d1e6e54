"""What a transcript and the evidence from outside it say together. No I/O, and no clock.

A turn with no end record is ended by the first row that fits (`SessionState.inferred_end`). The
evidence counts once it has held for the time given, since it can be ahead of the transcript.

| Evidence                                          | Reason           | Holds for        |
|---------------------------------------------------|------------------|------------------|
| The last record looks like an end                 | nothing_followed | its own hold     |
| A report elsewhere says that the turn has failed  | nothing_followed | HOLD_SECONDS     |
| The process has gone, or a later one holds it     | agent_gone       | HOLD_SECONDS     |
| The agent says that it is between turns           | agent_idle       | HOLD_SECONDS     |
| A final reply, and nothing else can show an end   | silence          | SILENCE_SECONDS  |

The state that results show is again the first row that fits (`SessionState.summary`).

| When                                                          | State   |
|---------------------------------------------------------------|---------|
| Its process has gone                                          | exited  |
| It asks a person, or its own waits hold it up                 | blocked |
| No turn runs, and it has finished or says that it is idle     | idle    |
| Nothing shows whether a process has it                        | unknown |
| A turn, a job or a queued prompt is left, or it says so       | running |
| Otherwise                                                     | idle    |
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import Job, JobKind, Outcome, Pause, State, ToolCall, TurnEnd
from watchd.providers.presence import Activity, JobEnd, Presence
from watchd.providers.turns import Evidence, Turns
from watchd.util.call_text import call_text

HOLD_SECONDS = 0.5  # Outside evidence can be this far ahead of the transcript.
SILENCE_SECONDS = 60.0
QUIET_SECONDS = 90.0  # Longer than the silence that can end a turn.
_QUEUE_SECONDS = 0.25  # A queued turn leaves no sign until it starts, just after the last one.
# An agent is idle for a moment between a job's end and the turn that this sets off.
_OVERRULE_SECONDS = 3.0
_TAKEOVER_SECONDS = 5.0  # A process's start is known only roughly.
CLOCK_SKEW_SECONDS = 60.0  # A file's time may come from another machine's clock.
FILE_TIME_LAG_SECONDS = 0.02  # The kernel dates files by a clock that is up to this far behind.


class InferredEnd(NamedTuple):
    """The end of a turn that has no end record."""

    end: TurnEnd
    #: Seconds until the evidence counts, if nothing changes. So is every ``due_in``.
    due_in: float
    evidence: Evidence


class PendingPrompt(NamedTuple):
    """Why a session is blocked: a question to a person, or one of its own waits."""

    reason: str
    call: ToolCall | None
    cause: object
    due_in: float
    #: What to show in place of the call.
    about: str | None = None

    @property
    def excerpt(self) -> str | None:
        if self.about or not (call := self.call):
            return self.about
        is_bare = call.summary in ("", call.name)
        return call_text(call.name, call.input) if is_bare else call.summary


class PresentPause(NamedTuple):
    """The pause at the end of the transcript, and the seconds until its evidence counts."""

    pause: Pause
    due_in: float


@dataclass(frozen=True)
class SessionState:
    """One look at a session. It reads ``turns`` lazily, so it is good until the reader moves on."""

    turns: Turns
    presence: Presence
    now: float
    written_at: float
    #: For how long neither the transcript nor the presence has changed.
    steady_for: float
    #: The process was dead before the transcript was read, so nothing is still to be written.
    is_final: bool = False
    #: For how long a headless process that has given up the session may still take to end.
    leaving_for: float = 0.0
    #: What the session has asked ccwatch to prompt it for.
    wakes: tuple[Job, ...] = ()
    #: Why the session's own waits hold it up: a deadlock, or a signal that has yet to come.
    own_wait: PendingPrompt | None = None
    #: The pause in which the conversation moved here, for as long as no turn has followed it.
    inherited: Pause | None = None

    @property
    def hold(self) -> float:
        """Seconds until evidence from outside the transcript counts."""
        return 0.0 if self.is_final else HOLD_SECONDS - self.steady_for

    @cached_property
    def activity(self) -> Activity:
        seen, turns = self.presence.activity, self.turns
        if seen is Activity.UNLISTED:
            return Activity.GONE if turns.announced or turns.left else Activity.UNKNOWN
        if seen is Activity.UNKNOWN and turns.left and not self.presence.hidden_because:
            return Activity.GONE
        return seen

    @cached_property
    def inferred_end(self) -> InferredEnd | None:
        """The end of a turn that has no end record, if there is or will be evidence of one."""
        if (turn := self.turns.running) is None or self.turns.moved_to:
            return None
        due_in = self.hold
        if turn.proposal:
            evidence, due_in = Evidence.NOTHING_FOLLOWED, self._settled_in(turn.proposal.hold)
        elif self.presence.failure:
            evidence = Evidence.NOTHING_FOLLOWED
        elif self.activity is Activity.GONE or self._predates_holder(turn.last_entry_at):
            evidence = Evidence.AGENT_GONE
        elif self.activity in (Activity.IDLE, Activity.BACKGROUND):
            evidence = Evidence.AGENT_IDLE
        elif self._only_silence_tells(marks_success=turn.marks_success):
            evidence = Evidence.SILENCE
            said_at = min(turn.last_entry_at or self.written_at, self.written_at)
            due_in = max(said_at + SILENCE_SECONDS - self.now, self._settled_in(HOLD_SECONDS))
        else:
            return None
        end = self.turns.inferred_end(evidence)
        if end and self.presence.failure:
            end = replace(end, outcome=Outcome.FAILED, failure=self.presence.failure)
        return InferredEnd(end, due_in, evidence) if end else None

    @property
    def last_end(self) -> TurnEnd | None:
        return self.inferred_end.end if self.inferred_end else self.turns.last

    @cached_property
    def idle_in(self) -> float | None:
        """Seconds until the session counts as finished, if nothing changes; None for never."""
        if self.turns.running and self.turns.moved_to:
            return None
        if self.activity is Activity.GONE:
            return self.hold if self.inferred_end or self._work_left else 0.0
        if (self.turns.running and not self.inferred_end) or not self.last_end:
            return None
        due_in = self.inferred_end.due_in if self.inferred_end else 0.0
        if self.activity is Activity.IDLE:
            if any(job.runs_while_idle for job in self.jobs):
                return None
            if self.inferred_end or self._work_left:
                return self.hold
            # Idle long after the last record may be from a quick turn that is yet to be written.
            idle_since = self.presence.since or 0.0
            return self._announced_hold if idle_since - self.written_at > HOLD_SECONDS else 0.0
        in_dialog = self.presence.reason == "dialog"
        if self._work_left or (self._says_working and not in_dialog) or self.presence.claims_work:
            return None
        if self.activity is Activity.HELD or self.presence.hidden_because:
            return max(due_in, self._settled_in(_QUEUE_SECONDS))
        return due_in

    @cached_property
    def jobs(self) -> tuple[Job, ...]:
        """The jobs that are left: the transcript's that no evidence has ended, and the wakes."""
        written = (job for key, job in self.turns.jobs.items() if not self._end_of(key, job))
        inherited = self.inherited.jobs if self.inherited and not self.turns.jobs else ()
        # The new process is idle while it starts, which does not show that they are over.
        taken_over = (replace(job, runs_while_idle=True) for job in inherited)
        return *written, *taken_over, *self.presence.other_jobs, *self.wakes

    @cached_property
    def job_ends(self) -> dict[Job, JobEnd]:
        """The ends of jobs that only evidence from outside the transcript shows."""
        ends = ((job, self._end_of(key, job)) for key, job in self.turns.jobs.items())
        return {job: end for job, end in ends if end}

    @cached_property
    def present_pause(self) -> PresentPause | None:
        """The present pause, as the transcript and the agent's own word show it together."""
        if self.turns.running and not self.inferred_end:
            return None
        pause = self.turns.pause(self.inferred_end.end if self.inferred_end else None)
        if self.inherited:
            pause = replace(pause, end=self.inherited.end, since=self.inherited.since)
        pause = replace(pause, lost=tuple(x for x, end in self.job_ends.items() if end.is_lost))
        if self.presence.is_live:  # An editor has no terminal either, and stays like one.
            pause = replace(pause, headless=self.presence.one_shot)
        elif self.presence.was_one_shot:
            pause = replace(pause, headless=True)
        due_in = self.inferred_end.due_in if self.inferred_end else 0.0
        if self.turns.left and not self.presence.is_live:
            jobs = self.jobs if self.inherited else (*pause.jobs, *self.wakes)
            return PresentPause(replace(pause, jobs=jobs), due_in)
        if self.activity is Activity.GONE:
            return PresentPause(replace(pause, jobs=self.jobs, left=True), max(due_in, self.hold))
        if pause.left:  # Another process has opened the session since, and has written nothing.
            return PresentPause(pause, due_in)
        jobs = tuple(filter(self._may_be_running, self.jobs))
        queued = pause.queued and self.activity not in (Activity.IDLE, Activity.BACKGROUND)
        if (jobs, queued) != (self.jobs, pause.queued):
            due_in = max(due_in, _OVERRULE_SECONDS - self.steady_for)
            # A job that the idle process never had did not finish. It died with an earlier one.
            known_from = self.presence.knows_jobs_from
            lost = (job for job in self.jobs if job not in jobs and job.at and job.at < known_from)
            pause = replace(pause, lost=(*pause.lost, *lost))
        if not pause.records_queue:
            seconds = max(pause.next_turn_seconds, self.presence.next_turn_seconds)
            due_in = max(due_in, self._settled_in(seconds))
        return PresentPause(replace(pause, jobs=jobs, queued=queued), due_in)

    @property
    def says_busy(self) -> bool:
        """Whether the agent says that it works. A dialog opened between turns is no work."""
        is_asking = self.activity is Activity.BLOCKED and self.presence.reason != "dialog"
        return self.activity is Activity.BUSY or is_asking

    @property
    def pending_prompt(self) -> PendingPrompt | None:
        return self._question or self.own_wait

    @cached_property
    def _question(self) -> PendingPrompt | None:
        """What the session is asking a person."""
        presence, pending = self.presence, [] if self.inferred_end else self.turns.pending
        question = next((call for call in pending if call.asks), None)
        if question and self.activity is Activity.HELD:
            return PendingPrompt("question", question, question.id, self.hold)
        if self.activity is not Activity.BLOCKED:
            return None
        reason = presence.reason or "dialog"
        own_call = {"question": question, "permission": next(iter(pending), None)}.get(reason)
        call = presence.subagent_call or own_call
        # With several calls or subagents at work, only the time tells one prompt from the next.
        certain = pending == [call] and not self.turns.jobs
        occasion = presence.occasion or (None if certain else presence.since)
        if presence.asks:  # It is known what is asked, and the first pending call may be another.
            asked = _with_arguments(presence.asks, pending)
            hold = self._announced_hold if presence.since else self.hold
            return PendingPrompt(reason, call, (reason, occasion), hold, asked)
        return PendingPrompt(reason, call, (call and call.id, reason, occasion), self.hold)

    def quiet_since(self, subagents_wrote_at: float) -> float:
        """When the present work last showed life. The idle time before it does not count."""
        on_disk = self.turns.running or self.turns.jobs
        began_at = 0.0 if on_disk else self.presence.since or 0.0
        return max(self.written_at, subagents_wrote_at, began_at)

    def stalled_in(self, silence: float, subagents_wrote_at: float) -> float:
        return max(self.quiet_since(subagents_wrote_at) + silence - self.now, self._announced_hold)

    @property
    def is_working(self) -> bool:
        """Whether a turn or background work is running, as far as anything says."""
        if self.activity in (Activity.GONE, Activity.IDLE):
            return False
        over = self.inferred_end is not None and self.inferred_end.due_in <= HOLD_SECONDS
        busy = self.activity in (Activity.BUSY, Activity.BACKGROUND)
        # A session that sleeps until a timer or a wake is meant to be silent.
        at_work = any(job.kind not in (JobKind.TIMER, JobKind.WAKE) for job in self.jobs)
        return bool(self.turns.running and not over) or at_work or busy

    @property
    def summary(self) -> State:
        if self.activity is Activity.GONE:
            return State.EXITED
        if self.pending_prompt:
            return State.BLOCKED
        mid_turn = self.turns.running and not (self.inferred_end and self.inferred_end.due_in <= 0)
        says_idle = self.activity is Activity.IDLE and not self.jobs
        if not mid_turn and (self.idle_in is not None or says_idle):
            return State.IDLE
        if self.activity is Activity.UNKNOWN:
            return State.UNKNOWN
        return State.RUNNING if mid_turn or self._work_left or self._says_working else State.IDLE

    @property
    def _announced_hold(self) -> float:
        """As ``hold``, but from when the agent says that its activity began."""
        return min((self.presence.since or 0.0) + HOLD_SECONDS - self.now, self.hold)

    @property
    def _says_working(self) -> bool:
        return self.activity in (Activity.BUSY, Activity.BACKGROUND, Activity.BLOCKED)

    @property
    def _work_left(self) -> bool:
        return bool(self.jobs) or self.turns.queued > 0

    def _end_of(self, job_id: str, job: Job) -> JobEnd | None:
        if end := self.presence.ended_jobs.get(job_id):
            return end
        is_lost = self._predates_holder(job.at)
        return JobEnd(self.presence.held_since or 0.0, is_lost=True) if is_lost else None

    def _may_be_running(self, job: Job) -> bool:
        """Whether the agent's own status leaves room for that job."""
        if self.activity is Activity.BACKGROUND:
            return job.runs_while_idle or job.may_never_end
        return job.runs_while_idle or self.activity is not Activity.IDLE

    def _settled_in(self, seconds: float) -> float:
        if self.is_final:
            return 0.0
        return seconds - max(self.steady_for, self.now - self.written_at)

    def _only_silence_tells(self, *, marks_success: bool) -> bool:
        if self.activity is Activity.UNKNOWN:
            return True
        # Busy says nothing of the turn while background work would explain it too.
        is_explained = self.activity is Activity.BUSY and bool(self.turns.jobs)
        return (self.activity is Activity.HELD or is_explained) and not marks_success

    def _predates_holder(self, at: float | None) -> bool:
        """Whether that was an earlier process's work. A copied file's times prove nothing."""
        held_since, latest_at = self.presence.held_since, self.turns.latest_at
        if not (at and held_since and latest_at):
            return False
        same_clock = abs(self.written_at - latest_at) < CLOCK_SKEW_SECONDS
        return same_clock and at < held_since - _TAKEOVER_SECONDS


def _with_arguments(asked: str, pending: list[ToolCall]) -> str:
    """Of an MCP call, a process tells only the tool, as `server/tool` or after its question."""
    last_word = asked.rpartition(" ")[2]
    # A command may end in a word that is also a tool's name.
    if any(x.summary.endswith(last_word) and x.summary in asked for x in pending):
        return asked
    ending = re.sub(r"\W", "_", last_word)
    named = (x for x in pending if ending and re.sub(r"\W", "_", x.name).endswith(ending))
    texts = {call_text(x.name, x.input) for x in named}
    return texts.pop() if len(texts) == 1 and "_" in ending else asked
