"""The fields of a Claude Code record that matter here, and what a ``user`` record is."""

import re
from enum import Enum, auto
from typing import Any

from msgspec import Raw, Struct

from watchd.providers.decoding import record_parser, text_of, version_of

CONVERSATION = frozenset({"user", "assistant", "system", "attachment"})
BOOKKEEPING = frozenset(
    "agent-name api-request api-request-blob api-request-route api-request-shape atis-latch "
    "call-started declined-call file-history-snapshot last-prompt mode permission-mode progress "
    "summary tools-used".split()
)
NOTIFICATION = "<task-notification>"
NUDGE = "[Your previous response had no visible output"
_ECHOES = ("<command-name>", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>")
_EDITOR_BLOCKS = ("<ide_opened_file>", "<ide_selection>", "<system-reminder>")


class Body(Struct):
    id: Any = None
    model: Any = None
    content: Any = None
    stop_reason: Any = None
    usage: Any = None


class Attachment(Struct, rename="camel"):
    type: Any = None
    prompt: Any = None
    command_mode: Any = None
    origin: Any = None


class ToolOutcome(Struct):
    backgroundTaskId: Any = None
    agentId: Any = None
    taskId: Any = None
    status: Any = None
    #: The job that a call stopped, under its new name and its old one.
    task_id: Any = None
    shell_id: Any = None
    task: Any = None


class Record(Struct, rename="camel"):
    type: str = ""
    subtype: Any = None
    uuid: str | None = None
    timestamp: Any = None
    session_id: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    cwd: Any = None
    git_branch: Any = None
    version: Any = None
    entrypoint: Any = None
    is_sidechain: Any = False
    is_meta: Any = False
    is_compact_summary: Any = False
    turn_origin: Any = None
    message: Body | None = None
    attachment: Attachment | None = None
    tool_use_result: ToolOutcome | list[Raw] | str | float | bool | None = None
    is_api_error_message: Any = False
    is_aborted_mid_stream: Any = False
    error: Any = None
    api_error_status: Any = None
    api_error_params: Any = None
    quota_limits: Any = None
    hook_errors: Any = None
    hook_additional_context: Any = None
    pending_background_agent_count: Any = None
    pending_workflow_count: Any = None
    operation: Any = None
    snapshot: Any = None
    ai_title: Any = None
    custom_title: Any = None

    @property
    def release(self) -> tuple[int, ...]:
        return version_of(str(self.version))

    @property
    def blocks(self) -> list[Any]:
        content = self.message and self.message.content
        return content if isinstance(content, list) else [{"type": "text", "text": content}]

    def blocks_of(self, kind: str) -> list[dict[str, Any]]:
        return [
            block for block in self.blocks if isinstance(block, dict) and block.get("type") == kind
        ]

    @property
    def texts(self) -> list[str]:
        return [text_of(block) for block in self.blocks_of("text")]


parse = record_parser(Record, essential={"user": "message", "assistant": "message"})


class UserKind(Enum):
    PROMPT = auto()
    RESULTS = auto()
    INTERRUPT = auto()
    SUMMARY = auto()
    #: The echo of a command that ran locally. The model answers a few of them.
    ECHO = auto()
    NOTE = auto()


def kind_of(record: Record) -> UserKind:
    if record.is_compact_summary:
        return UserKind.SUMMARY
    if record.turn_origin:
        return UserKind.PROMPT
    texts = record.texts
    if any(text.startswith("[Request interrupted by user") for text in texts):
        return UserKind.INTERRUPT
    if record.blocks_of("tool_result"):
        return UserKind.RESULTS
    lead = texts[0].lstrip() if texts else ""
    if record.is_meta or lead.startswith((NUDGE, "Stop hook feedback:")):
        return UserKind.NOTE
    return UserKind.ECHO if lead.startswith(_ECHOES) else UserKind.PROMPT


def typed_text(record: Record) -> str:
    """A prompt without what the editor and the harness put around it."""
    text = "\n".join(text for text in record.texts if not text.startswith(_EDITOR_BLOCKS))
    if text.startswith(("<command-message>", "<command-name>")):
        return " ".join(filter(None, (tagged(text, "command-name"), tagged(text, "command-args"))))
    if text.startswith("<bash-input>"):
        return f"!{tagged(text, 'bash-input')}"
    return text


def tagged(text: str, tag: str) -> str:
    found = re.search(f"<{tag}>(.*?)</{tag}>", text, re.DOTALL)
    return found[1].strip() if found else ""
