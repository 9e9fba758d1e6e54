"""Which of Copilot's events are known, and whose an event is."""

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import string_at
from watchd.util.times import parse_time
from watchd.util.wire import Json

#: The ``source`` of what our extension sends.
OWN_SOURCE = "agent-ccwatch"
SUBAGENT_ENDS = ("subagent.completed", "subagent.failed")
#: The main agent's events that bear on a subagent at work.
CONCERN_SUBAGENTS = ("abort", "permission.completed", "session.resume", "session.shutdown")
#: Those that bear on background work, or on a request for permission.
CONCERN_JOBS = (
    "subagent.started subagent.completed subagent.failed system.notification "
    "permission.requested permission.completed session.resume session.shutdown".split()
)

_BOOKKEEPING_FAMILIES = (
    "external_tool.",
    "hook.",
    "model.",  # Compaction repeats the conversation under these.
    "permission.",
    "session.canvas.",
    "session.schedule_",
    "skill.",
    "subagent.",
)
_BOOKKEEPING = frozenset(
    "assistant.reasoning session.auto_mode_resolved session.autopilot_objective_changed "
    "session.binary_asset session.compaction_start session.completion_receipt "
    "session.context_cleared session.handoff session.info session.mode_notice_delivered "
    "session.model_deselected session.permission_recovery session.permissions_changed "
    "session.plan_changed session.remote_steerable_changed session.session_limits_changed "
    "session.truncation session.usage_checkpoint session.warning session.workspace_file_changed "
    "system.message tool.execution_start tool.user_requested tool_search.activated".split()
)


def is_bookkeeping(kind: str) -> bool:
    return kind in _BOOKKEEPING or kind.startswith(_BOOKKEEPING_FAMILIES)


def subagent_in(event: Json) -> str:
    """What tells the subagent whose event it is; empty for one of the main agent."""
    is_about_one = string_at(event, "type").startswith("subagent.")
    call = string_at(event, "data", "toolCallId" if is_about_one else "parentToolCallId")
    return string_at(event, "agentId") or call


class CopiedEvents:
    """A fork's ``session.start`` has the time of the fork. What it copied keeps its old times."""

    def __init__(self) -> None:
        #: Only the start has been seen.
        self.is_undecided = False
        self._started_at = 0.0

    def include(self, event: Json, at: float | None) -> bool:
        if event.get("type") == "session.start":
            self._started_at = parse_time(dig(event, "data", "startTime")) or at or 0.0
            self.is_undecided = True
            return False
        is_older = at is not None and at < self._started_at
        if self.is_undecided and not is_older:  # It is no fork, even if the clock is set back.
            self._started_at = 0.0
        self.is_undecided = False
        return is_older


def is_typed(prompt: Json) -> bool:
    return string_at(prompt, "source") in ("", "user") and not prompt.get("isAutopilotContinuation")
