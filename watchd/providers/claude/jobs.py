"""What outlives the Claude Code call that started it: commands, subagents, workflows, timers."""

import re
from collections import deque

from msgspec.structs import replace

from watchd.model import Job, JobKind, ToolCall
from watchd.providers.claude.records import NOTIFICATION, Record, is_teammates, tag_text
from watchd.providers.claude.teammates import Teammates
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turns
from watchd.tail.records import embedded_json
from watchd.util.times import parse_milliseconds

#: The lines that begin or end a job, and the calls that say what the job is. Some markers are
#: parts of several words.
MARKERS = (
    b"<task-id>", b'"task_id"', b'"shell_id"', b'"cost-state"', b"background", b"Monitor",
    b"async_launched", b"resumedAgentId", b'"Cron', b"Cancelled job", b"_cron_carry", b"chedule",
    b"teammate_", b'"routing"', b'"request_id"',
)  # fmt: skip

_REPORTS_ENDS = (2, 1)  # Before this version a job would seem to run for ever.
_UNNAMED = "unnamed"
#: A session has at most one of each.
_WAKEUP, _GOAL_CHECK = "wakeup", "goal-check"
_OVERDUE_SECONDS = 600.0
_MOVED_CALL = re.compile(r'MCP tool "(.*?)" is still running.*? background as task (\w+)')
_SUBAGENTS_COMMAND = re.compile(r"Command running in background with ID: (\w+)")
_MONITOR_ENDS = ("[Monitor expired", "[Monitor timed out", "[Monitor stopped")
_INTERIM = "stopped with background work of its own still running"


class ClaudeJobs:
    """Keeps ``turns.jobs`` up to date from tool results and notifications."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self.teammates = Teammates(turns)
        #: Calls or jobs whose end came first, as that of a quick job can.
        self._ended: deque[str] = deque(maxlen=64)
        self._fire_once: set[str] = set()
        self._wakeup_due = 0.0

    def note_result(
        self, record: Record, call_id: str, call: ToolCall | None, text: str, at: float | None
    ) -> None:
        if record.release < _REPORTS_ENDS:
            return
        outcome, given = record.outcome, call and call.input
        if found := _begun_by(record, given, text, at):
            # A subagent that is resumed keeps its id, so only the call tells its ends apart.
            has_ended = found[0] in self._ended and not outcome.resumedAgentId
            if not (has_ended or call_id in self._ended):
                self._begin(*found, has_moved=record.has_moved)
        elif outcome.scheduledFor is not None:
            self._wakeup_due = parse_milliseconds(outcome.scheduledFor) or 0.0
            self._turns.drop_job(_WAKEUP)
            if self._wakeup_due:
                self._begin(_WAKEUP, _timer(given, at), has_moved=record.has_moved)
        elif outcome.id and outcome.humanSchedule:
            self._begin(str(outcome.id), _timer(given, at), has_moved=record.has_moved)
            if outcome.recurring is False:
                self._fire_once.add(str(outcome.id))
        elif outcome.id and call and call.name == "CronDelete":
            self._turns.drop_job(str(outcome.id))
        elif job_id := outcome.task_id or outcome.shell_id:
            self._turns.drop_job(str(job_id))
        elif dig(outcome.task, "status") in ("completed", "failed", "killed"):
            self._turns.drop_job(str(dig(outcome.task, "task_id")))
        self.teammates.note_result(record, given, at)

    def note_command(self, record: Record, at: float | None) -> None:
        """In a terminal, a skill that forks runs as a subagent in the background."""
        launch = embedded_json(tag_text(text_of(record.content), "forked-skill-launch"))
        if agent_id := dig(launch, "agentId"):
            job = Job(JobKind.SUBAGENT, at, text_of(dig(launch, "description")))
            self._begin(str(agent_id), job, has_moved=record.has_moved)
            if turn := self._turns.current:
                turn.subagents.append(f"agent-{agent_id}")

    def note_information(self, text: str, at: float | None) -> None:
        if text.startswith("Goal still active") and "retrying in" in text:
            job = Job(JobKind.TIMER, at, "Check the goal again", runs_while_idle=True)
            self._turns.begin_job(_GOAL_CHECK, job)

    def end_goal(self) -> None:
        self._turns.drop_job(_GOAL_CHECK)

    def keep_timers(self, tasks: object, wakeup: object) -> None:
        """Esc cancels a wake-up, and only this list of what is left says so."""
        kept = {str(dig(task, "id")) for task in tasks} if isinstance(tasks, list) else set()
        kept |= {_GOAL_CHECK, _WAKEUP} if wakeup else {_GOAL_CHECK}
        for job_id, job in list(self._turns.jobs.items()):
            if job.kind is JobKind.TIMER and job_id not in kept:
                self._turns.drop_job(job_id)

    def note_turn_end(self, record: Record, at: float | None) -> None:
        """The end record counts some kinds of work, whether or not their start was seen."""
        self._turns.jobs.pop(_UNNAMED, None)
        is_known = not all(job.may_never_end for job in self._turns.jobs.values())
        if not is_known and record.pending_background_agent_count:
            self._turns.begin_job(_UNNAMED, Job(JobKind.SUBAGENT, at))
        elif not is_known and record.pending_workflow_count:
            self._turns.begin_job(_UNNAMED, Job(JobKind.WORKFLOW, at))

    def cause_of(self, record: Record, text: str) -> Job | None:
        """The job that a prompt comes from. Ask before ``note_prompt`` ends it."""
        jobs = self._turns.jobs
        if record.scheduled_task_id or record.turn_origin == "scheduled":
            return jobs.get(_timer_of(record), Job(JobKind.TIMER, None))
        if is_teammates(text):
            is_from_lead = record.is_sidechain or record.agent_name
            return None if is_from_lead else self.teammates.cause_of(text)
        if not is_notification(record, text):
            return None
        job_id = tag_text(text, "task-id")
        if not job_id:
            return jobs.get(_GOAL_CHECK, Job(JobKind.TIMER, None))
        kind = JobKind.SUBAGENT if job_id.startswith("a") else JobKind.COMMAND
        return jobs.get(job_id) or jobs.get(_UNNAMED) or Job(kind, None)

    def note_prompt(self, record: Record, text: str, at: float | None) -> None:
        """End what a prompt reports to be over, whether it starts a turn or joins one."""
        self.end_goal()
        if record.scheduled_task_id:
            if (timer := _timer_of(record)) == _WAKEUP or timer in self._fire_once:
                self._turns.drop_job(timer)
        elif record.prompt_source == "typed" and (at or 0) > self._wakeup_due + _OVERDUE_SECONDS:
            self._turns.drop_job(_WAKEUP)  # It never came, so its process was killed.
        if is_teammates(text):
            self.teammates.note_messages(text)
        else:
            self.note_notifications(text)

    def note_notifications(self, text: str) -> None:
        for notice in text.split(NOTIFICATION)[1:]:
            job_id = tag_text(notice, "task-id")
            if _INTERIM in tag_text(notice, "note"):
                self._leave_running(job_id)
            elif tag_text(notice, "status") or tag_text(notice, "event").startswith(_MONITOR_ENDS):
                if job_id not in self._turns.jobs:
                    self._ended.append(tag_text(notice, "tool-use-id") or job_id)
                elif tag_text(notice, "status") == "failed":
                    self._note_failure(self._turns.jobs[job_id])
                self._turns.drop_job(job_id)

    def _note_failure(self, job: Job) -> None:
        """A subagent that fails leaves its commands running, and its notice does not say so."""
        if job.kind is JobKind.SUBAGENT:
            self._turns.possible_job = _left_by(job)

    def _leave_running(self, agent_id: str) -> None:
        """The subagent has answered. What it left may be a server, and reports under its id."""
        job = self._turns.jobs.get(agent_id) or Job(JobKind.SUBAGENT, self._turns.latest_at)
        if job.kind is JobKind.SUBAGENT:
            self._turns.jobs[agent_id] = _left_by(job)

    def _begin(self, job_id: str, job: Job, *, has_moved: bool) -> None:
        turn = self._turns.current
        if has_moved or not (turn and turn.muted):
            self._turns.jobs[job_id] = job


def is_notification(record: Record, text: str) -> bool:
    return text.startswith(NOTIFICATION) or dig(record.origin, "kind") == "task-notification"


def _begun_by(record: Record, given: object, text: str, at: float | None) -> tuple[str, Job] | None:
    outcome = record.outcome
    label = text_of(outcome.description or dig(given, "description") or dig(given, "summary"))
    if command_id := _command_begun_by(record, text):
        # Only a terminal has a status for being idle with a command running.
        unseen = record.entrypoint != "cli"
        return command_id, Job(JobKind.COMMAND, at, label, text_of(dig(given, "command")), unseen)
    if moved := _MOVED_CALL.match(text):
        return moved[2], Job(JobKind.COMMAND, at, f"MCP call {moved[1]}", runs_while_idle=True)
    if outcome.status == "async_launched" and outcome.taskId and not outcome.agentId:
        label = text_of(outcome.summary or outcome.workflowName)
        return str(outcome.taskId), Job(JobKind.WORKFLOW, at, label)
    is_launched = outcome.status == "async_launched" or outcome.background is True
    if agent_id := (is_launched and outcome.agentId) or outcome.resumedAgentId:
        return str(agent_id), Job(JobKind.SUBAGENT, at, label)
    return None


def _command_begun_by(record: Record, text: str) -> str | None:
    outcome = record.outcome
    if outcome.backgroundEndsWithFinalResponse:
        return None
    if job_id := outcome.backgroundTaskId or (outcome.timeoutMs is not None and outcome.taskId):
        return str(job_id)
    # A subagent's results may have only their text.
    said = record.is_sidechain and not record.tool_use_result and _SUBAGENTS_COMMAND.match(text)
    return said[1] if said and "terminated when you give your final" not in text else None


def _left_by(subagent: Job) -> Job:
    description = f"Left running by a subagent: {subagent.description}".removesuffix(": ")
    return replace(subagent, kind=JobKind.COMMAND, description=description)


def _timer(given: object, at: float | None) -> Job:
    description = text_of(dig(given, "reason") or dig(given, "prompt"))
    return Job(JobKind.TIMER, at, description, runs_while_idle=True)


def _timer_of(prompt: Record) -> str:
    return _WAKEUP if prompt.wakeup_source == "loop_wakeup" else str(prompt.scheduled_task_id)
