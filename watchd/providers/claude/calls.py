"""Claude Code's tool calls, and what their results say that a turn did."""

import os
import re
from typing import Any

from watchd.model import Denial, ToolCall, ToolResult
from watchd.providers.claude.records import Record
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turn

#: A parent is not told the id of a subagent that fails, or that a skill forks. Nor is a workflow's,
#: whose agents go by its run's id, which starts so.
ANY_SUBAGENT, WORKFLOW_RUN = "any", "wf_"
_DELEGATING_TOOLS = ("Agent", "Task", "Skill")
_EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
#: For versions that record no decision.
_DENIED = re.compile(r"Claude requested permissions to |Permission to use .* has been denied")


def call_in(block: dict[str, Any], at: float | None) -> ToolCall:
    name, given = str(block.get("name")), block.get("input")
    questions = dig(given, "questions")
    if name.startswith("mcp__"):  # Its arguments may be called as those of a built-in tool are.
        summary = name
    elif isinstance(questions, list):
        summary = "\n".join(text_of(dig(question, "question")) for question in questions)
    else:
        summary = text_of(dig(given, "command") or dig(given, "plan"))
        subject = text_of(dig(given, "file_path") or dig(given, "url"))
        summary = summary or f"{name} {subject}".strip()
    return ToolCall(str(block.get("id")), at, name, given, summary, name == "AskUserQuestion")


def result_in(block: dict[str, Any], at: float | None) -> ToolResult:
    call_id, text = str(block.get("tool_use_id")), text_of(block.get("content"))
    return ToolResult(call_id, at, text, bool(block.get("is_error")))


def subagent_in(record: Record) -> str | None:
    """The session of the subagent that a result's call gave work to."""
    outcome = record.outcome
    agent_id = outcome.status != "teammate_spawned" and (outcome.agentId or outcome.resumedAgentId)
    return f"agent-{agent_id}" if agent_id else None


def note_call(turn: Turn, call: ToolCall, record: Record) -> None:
    path = text_of(dig(call.input, "file_path") or dig(call.input, "notebook_path"))
    if path and call.name in _EDITING_TOOLS:
        path = os.path.normpath(os.path.join(text_of(record.cwd), path))
        turn.unconfirmed_edits[call.id] = [path], call.at
    if call.name in _DELEGATING_TOOLS and ANY_SUBAGENT not in turn.subagents:
        turn.subagents.append(ANY_SUBAGENT)


def note_effects(turn: Turn, call: ToolCall, record: Record, block: dict[str, Any]) -> None:
    """``block`` is the call's result, within ``record``."""
    outcome = record.outcome
    if block.get("is_error"):
        was_stopped = text_of(block.get("content")).startswith("The user doesn't want")
        if not was_stopped:
            turn.unconfirmed_edits.pop(call.id, None)
        if _was_denied(record, text_of(block.get("content"))):
            turn.denied.append(Denial(call.name, call.summary))
    elif edit := turn.unconfirmed_edits.pop(call.id, None):
        turn.edited += edit[0]
    elif str(outcome.runId).startswith(WORKFLOW_RUN):
        turn.subagents.append(str(outcome.runId))
    elif subagent := subagent_in(record):
        turn.subagents.append(subagent)


def _was_denied(record: Record, text: str) -> bool:
    if decision := dig(record.permission_decision, "decision"):
        return bool(decision == "reject")
    # A call that Esc stops is worded as a rejection, although it was allowed and has run.
    if record.tool_denial_kind and not record.tool_call_ended:
        return bool(record.tool_denial_kind not in ("interrupted", "cancelled"))
    return _DENIED.match(text) is not None
