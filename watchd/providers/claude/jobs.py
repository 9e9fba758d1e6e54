"""Which commands, subagents and workflows outlive the Claude Code call that started them."""

from watchd.model import Job, JobKind
from watchd.providers.claude.records import NOTIFICATION, Record, ToolOutcome, tagged
from watchd.providers.decoding import dig
from watchd.providers.turns import Turns

MARKERS = (b"backgroundTaskId", b"async_launched", b"<task-id>", b'"task_id"', b'"shell_id"',
           b'"cost-state"')  # fmt: skip

_REPORTS_ENDS = (2, 1)  # Before this version a job would seem to run for ever.
_UNNAMED = "unnamed"


def track_result(turns: Turns, record: Record, at: float | None) -> None:
    outcome = record.tool_use_result
    if not isinstance(outcome, ToolOutcome) or record.release < _REPORTS_ENDS:
        return
    launched = outcome.status == "async_launched" and (outcome.agentId or outcome.taskId)
    if job := outcome.backgroundTaskId or launched:
        kind = JobKind.COMMAND if outcome.backgroundTaskId else JobKind.SUBAGENT
        turns.begin_job(str(job), Job(kind, at))
    elif job := outcome.task_id or outcome.shell_id:
        turns.jobs.pop(str(job), None)
    elif dig(outcome.task, "status") in ("completed", "failed", "killed"):
        turns.jobs.pop(str(dig(outcome.task, "task_id")), None)


def track_notifications(turns: Turns, text: str) -> None:
    for notice in text.split(NOTIFICATION)[1:]:
        if tagged(notice, "status"):  # A monitor's events have none.
            turns.end_job(tagged(notice, "task-id"))


def track_turn_end(turns: Turns, record: Record, at: float | None) -> None:
    """The end record counts some kinds of work, whether or not their start was seen."""
    turns.jobs.pop(_UNNAMED, None)
    if (record.pending_background_agent_count or record.pending_workflow_count) and not turns.jobs:
        turns.begin_job(_UNNAMED, Job(JobKind.SUBAGENT, at))
