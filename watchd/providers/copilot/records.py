"""Which of Copilot's events are known, and whose an event is."""

from watchd.providers.decoding import dig
from watchd.providers.objects import Json, string_at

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
    {
        "assistant.reasoning",
        "session.auto_mode_resolved",
        "session.autopilot_objective_changed",
        "session.binary_asset",
        "session.compaction_start",
        "session.completion_receipt",
        "session.context_cleared",
        "session.handoff",
        "session.info",
        "session.mode_notice_delivered",
        "session.model_deselected",
        "session.permission_recovery",
        "session.permissions_changed",
        "session.plan_changed",
        "session.remote_steerable_changed",
        "session.session_limits_changed",
        "session.truncation",
        "session.usage_checkpoint",
        "session.warning",
        "session.workspace_file_changed",
        "system.message",
        "tool.execution_start",
        "tool.user_requested",
        "tool_search.activated",
    }
)


def is_bookkeeping(kind: str) -> bool:
    return kind in _BOOKKEEPING or kind.startswith(_BOOKKEEPING_FAMILIES)


def is_subagents(event: Json) -> bool:
    return bool(event.get("agentId") or dig(event, "data", "parentToolCallId"))


def is_typed(prompt: Json) -> bool:
    return string_at(prompt, "source") in ("", "user") and not prompt.get("isAutopilotContinuation")
