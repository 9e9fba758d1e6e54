"""What a Claude Code record holds to be found, apart from a turn's prompts, replies and calls.

A tool's text is fetched again from its record alone, so none of it may depend on other records.
"""

import re
from collections.abc import Iterator
from typing import Any

from watchd.model import Message, Prompt, ToolCall, ToolResult
from watchd.providers.claude import calls, records
from watchd.providers.claude.records import NOTIFICATION, Record, UserKind
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import AsideEntry

Found = Iterator[AsideEntry]

#: Attachments that are the harness's own wording or state, or that repeat another record.
_BUILT_IN_ATTACHMENTS = frozenset(
    "agent_listing_delta auto_mode auto_mode_exit budget_usd command_permissions companion_intro "
    "date date_change deferred_tools_delta environment goal_status hook_cancelled invoked_skills "
    "max_turns_reached mcp_instructions_delta model output_style plan_mode plan_mode_exit "
    "plan_mode_reentry prompt_snapshot remote_session_change session_context session_cron_carry "
    "skill_listing structured_output task_reminder todo_reminder token_usage "
    "total_tokens_reminder".split()
)
_BUILT_IN_NOTES = (
    "<local-command-caveat>",
    "Caveat: The messages below",
    "Continue from where you left off.",
    "Output token limit hit.",
    "Your response above was stopped",
    records.NUDGE,
)
_SKILL = "Base directory for this skill:"
#: What such a hook says is written again as a note.
_STOP_EVENTS = ("Stop", "SubagentStop")
_REJECTION = re.compile(r"(?s)The user doesn't want to proceed .{,300}? the user said:\n(.+)")
_OUTPUT_TAGS = re.compile(r"</?(?:bash|local-command)-std(?:out|err)>")
_FAILED_COMMAND = "<local-command-stderr>"
_NO_REPLY = ("No response requested.", "(no content)")
_LATE_SECONDS = 60.0  # How long after its time an attachment may be written.
_DEEPEST = 8


class Attachments:
    """A resume may append records again, and the reader drops only those that belong to turns."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._first_reply_at = 0.0

    def note_reply(self, at: float | None) -> None:
        self._first_reply_at = self._first_reply_at or at or 0.0

    def found_in(self, record: Record, record_id: str, at: float | None) -> Found:
        attachment = record.attachment or records.Attachment()
        if str(attachment.type) in _BUILT_IN_ATTACHMENTS:
            return
        # What lies before the place where reading began is known only by its age.
        if record_id in self._seen or 0 < (at or 0) < self._first_reply_at - _LATE_SECONDS:
            return
        for entry in _in_attachment(attachment, record_id, at):
            self._seen.add(record_id)
            yield entry


def _in_attachment(attachment: records.Attachment, record_id: str, at: float | None) -> Found:
    if attachment.type == "queued_command":
        text = text_of(attachment.prompt)
        if attachment.command_mode not in ("prompt", None) or text.startswith(NOTIFICATION):
            yield Prompt(record_id, at, text, by_user=False)
    elif not str(attachment.type).startswith("hook_"):
        text = "\n".join(dict.fromkeys(_strings(attachment.shown)))
        yield ToolResult(f"{record_id}/attachment", at, text)
    elif text := _said_by_hook(attachment):
        if "Tool" in str(attachment.hook_event):  # These come with every call.
            yield ToolResult(f"{record_id}/attachment", at, text)
        else:
            yield Prompt(record_id, at, text, by_user=False)


def _said_by_hook(hook: records.Attachment) -> str:
    if hook.type == "hook_blocking_error":
        said = dig(hook.blocking_error, "blockingError") or hook.blocking_error
        return "" if hook.hook_event in _STOP_EVENTS else text_of(said)
    failure = hook.stderr if hook.type == "hook_non_blocking_error" else None
    return text_of(hook.content or hook.message or failure)


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list) and depth < _DEEPEST:
        for item in value:
            yield from _strings(item, depth + 1)
    elif isinstance(value, dict):
        items = [item for key, item in value.items() if key not in ("type", "base64", "blob")]
        yield from _strings(items, depth)


def in_user(record: Record, kind: UserKind, record_id: str, at: float | None) -> Found:
    texts = record.texts
    if kind is UserKind.RESULTS:
        if typed := _typed_into_dialog(record):
            yield Prompt(record_id, at, typed, is_typed=True)
        if rest := [text for text in texts if text != typed]:
            yield ToolResult(f"{record_id}/note", at, "\n".join(rest))
    elif kind is UserKind.NOTE:
        text = "\n".join(texts)
        if text.startswith((_SKILL, "<system-reminder>")) or record.source_tool_use_id:
            yield ToolResult(f"{record_id}/note", at, text)
        elif not text.lstrip().startswith(_BUILT_IN_NOTES):
            yield Prompt(record_id, at, text, by_user=False)
    elif kind in (UserKind.PROMPT, UserKind.ECHO) and texts:
        if context := "\n".join(filter(None, (records.split_context(x)[0] for x in texts))):
            yield ToolResult(f"{record_id}/context", at, context)
        if kind is UserKind.ECHO or _OUTPUT_TAGS.match(texts[0]):
            yield from in_echo(record, texts[0].lstrip(), record_id, at)


def in_echo(record: Record, text: str, record_id: str, at: float | None) -> Found:
    """A command that the user ran is shown as a call and its result."""
    call_id = f"{record_id}/command"
    if _OUTPUT_TAGS.match(text):
        output, failed = _OUTPUT_TAGS.sub("\n", text).strip(), text.startswith(_FAILED_COMMAND)
        yield ToolResult(call_id, at, output, failed, answers=f"{record.parent_uuid}/command")
    elif text.startswith("<bash-input>"):
        yield ToolCall(call_id, at, "Bash", {"command": records.tag_text(text, "bash-input")})
    elif arguments := records.tag_text(text, "command-args"):
        yield ToolCall(call_id, at, records.tag_text(text, "command-name"), arguments)


def _typed_into_dialog(record: Record) -> str:
    """The reason for a rejection, or an answer that was none of the choices."""
    if feedback := text_of(record.user_feedback):
        return feedback
    if isinstance(answers := record.outcome.answers, dict):
        offered = set(_strings(record.outcome.questions))
        given = map(text_of, answers.values())
        typed = [x for x in given if x not in offered and not offered.issuperset(x.split(", "))]
        notes = [text_of(dig(record.outcome.annotations, asked, "notes")) for asked in answers]
        return "\n".join(filter(None, typed + notes))
    for block in record.blocks_of("tool_result"):
        if block.get("is_error") and (found := _REJECTION.match(text_of(block.get("content")))):
            return found[1]
    return ""


def in_hook_report(record: Record, record_id: str, at: float | None) -> Found:
    """Version 1.0 writes what a hook printed as a ``system`` record with no subtype."""
    if not (text := text_of(record.content)).startswith("Running "):
        yield ToolResult(f"{record_id}/hook", at, text)


def in_broken_reply(record: Record, record_id: str, at: float | None) -> Found:
    """The model's words up to an interruption."""
    if (text := "\n".join(record.texts)) not in _NO_REPLY:
        yield Message(record_id, at, text)


def in_sidechain(record: Record, record_id: str, at: float | None) -> Found:
    """Version 1.0 writes a subagent's records into its parent's file."""
    if record.type == "user":
        for block in record.blocks_of("tool_result"):
            yield calls.result_in(block, at)
        if records.kind_of(record) is UserKind.PROMPT:
            yield Prompt(record_id, at, records.typed_text(record), by_user=False)
    elif record.type == "assistant" and record.message and not record.is_api_error_message:
        yield from in_broken_reply(record, record_id, at)
        yield from (calls.call_in(block, at) for block in record.blocks_of("tool_use"))
        yield records.usage_of(record.message, record_id)
