"""The fields of a Claude Code record that matter here, and what a ``user`` record is."""

import re
from enum import Enum, auto
from typing import Any

from msgspec import Raw, Struct, field

from watchd.model import Prompt, Usage
from watchd.providers.kit.decoding import count_of, dig, parse_version, record_parser, text_of

CONVERSATION = frozenset({"user", "assistant", "system", "attachment"})
BOOKKEEPING = frozenset(
    "agent-name api-request api-request-blob api-request-route api-request-shape atis-latch "
    "agent-color agent-setting attribution-snapshot bridge-session call-started "
    "content-replacement declined-call file-history-delta file-history-snapshot frame-link "
    "last-prompt mode permission-mode pr-link progress relocated summary tag tools-used "
    "worktree-state".split()
)
NOTIFICATION = "<task-notification>"
TEAMMATE_MESSAGE = "<teammate-message"
NUDGE = "[Your previous response had no visible output"
_ECHOES = ("<command-name>", "<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>")
_OUTPUT = re.compile(r"<local-command-(stdout|stderr)>(.*)</local-command-\1>", re.DOTALL)
_CONTEXT = re.compile(r"(?:\s*<(ide_\w+|system-reminder)>.*?(?:</\1>\s*|\Z))+", re.DOTALL)
_PASTE = re.compile(r'<pasted_content id="[^"\n]*">\n?|\n?</pasted_content(?: id="[^"\n]*")?>')
_NOT_THE_USER = (NOTIFICATION, "<bash-stdout>", "<cross-session-message", "[Workflow harness")
#: Claude Code wants a UUID for a message. Its last group is the digits of ccwatch's id.
_MESSAGE_UUID = "cc3a7c40-0000-4000-8000-"
_UNCOUNTED_PASSES = ("advisor_message", "compaction")
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Body(Struct):
    """A record's ``message``, as the API gave or took it."""

    id: Any = None
    model: Any = None
    content: Any = None
    stop_reason: Any = None
    usage: Any = None


class Attachment(Struct, rename="camel"):
    """What the harness adds to the conversation. Its ``type`` says which fields it has."""

    type: Any = None
    prompt: Any = None
    command_mode: Any = None
    origin: Any = None
    #: Of ``structured_output``.
    data: Any = None
    #: Of ``max_turns_reached`` and ``budget_usd``.
    max_turns: Any = None
    total: Any = None
    used: Any = None
    #: Of ``goal_status``.
    met: Any = None
    #: Of ``session_cron_carry``: the timers that are still set.
    tasks: Any = None
    wakeup: Any = None
    # Of hooks.
    hook_event: Any = None
    blocking_error: Any = None
    message: Any = None
    stderr: Any = None
    # Of hooks, and of files and the like that the model is shown.
    content: Any = None
    filename: Any = None
    path: Any = None
    snippet: Any = None
    files: Any = None
    memories: Any = None
    plan_content: Any = None
    response: Any = None
    text: Any = None

    @property
    def shown(self) -> list[Any]:
        files = [self.filename, self.path, self.files, self.memories]
        return [*files, self.content, self.snippet, self.plan_content, self.response, self.text]


class ToolOutcome(Struct):
    """A record's ``toolUseResult``. Each tool fills in other fields."""

    backgroundTaskId: Any = None
    agentId: Any = None
    taskId: Any = None
    status: Any = None
    #: The job that a call stopped, under its new name and its old one.
    task_id: Any = None
    shell_id: Any = None
    task: Any = None
    task_type: Any = None
    command: Any = None
    description: Any = None
    summary: Any = None
    workflowName: Any = None
    runId: Any = None
    background: Any = None
    backgroundEndsWithFinalResponse: Any = None
    resumedAgentId: Any = None
    timeoutMs: Any = None
    # Of timers.
    id: Any = None
    humanSchedule: Any = None
    recurring: Any = None
    scheduledFor: Any = None
    # Of teammates.
    name: Any = None
    teammate_id: Any = None
    is_splitpane: Any = None
    success: Any = None
    routing: Any = None
    recipients: Any = None
    request_id: Any = None
    target: Any = None
    # Of questions.
    questions: Any = None
    answers: Any = None
    annotations: Any = None


class Record(Struct, rename="camel"):
    """One line of a transcript. Fields are untyped, since any version may change them."""

    type: str = ""
    subtype: Any = None
    uuid: str | None = None
    parent_uuid: Any = None
    turn_position: Any = None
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
    origin: Any = None
    prompt_source: Any = None
    queue_transcript_only: Any = False
    scheduled_task_id: Any = None
    wakeup_source: Any = None
    session_kind: Any = None
    team_name: Any = None
    agent_name: Any = None
    content: Any = None
    message: Body | None = None
    attachment: Attachment | None = None
    tool_use_result: ToolOutcome | list[Raw] | str | float | bool | None = None
    source_tool_use_id: Any = field(default=None, name="sourceToolUseID")
    user_feedback: Any = None
    tool_ends_turn: Any = False
    tool_denial_kind: Any = None
    tool_call_ended: Any = None
    permission_decision: Any = None
    api_block_index: Any = None
    is_api_error_message: Any = False
    is_aborted_mid_stream: Any = False
    error: Any = None
    api_error_status: Any = None
    api_error_params: Any = None
    quota_limits: Any = None
    hook_count: Any = None
    hook_errors: Any = None
    hook_additional_context: Any = None
    pending_background_agent_count: Any = None
    pending_workflow_count: Any = None
    duration_ms: Any = None
    prompt_submit_ending: Any = None
    total_cost: Any = field(default=None, name="totalCostUSD")
    model_usage: Any = None
    continued_in_session_id: Any = None
    operation: Any = None
    tools: Any = None
    stopped_task_id: Any = None
    snapshot: Any = None
    ai_title: Any = None
    custom_title: Any = None

    @property
    def release(self) -> tuple[int, ...]:
        return parse_version(str(self.version))

    @property
    def outcome(self) -> ToolOutcome:
        given = self.tool_use_result
        return given if isinstance(given, ToolOutcome) else ToolOutcome()

    @property
    def has_moved(self) -> bool:
        """It is in a background session, which takes over a terminal's turn and its jobs."""
        return bool(self.session_kind == "bg")

    def blocks_of(self, kind: str) -> list[dict[str, Any]]:
        content = self.message and self.message.content
        if not isinstance(content, list):
            return [{"type": "text", "text": content}] if kind == "text" else []
        return [x for x in content if isinstance(x, dict) and x.get("type") == kind]

    @property
    def texts(self) -> list[str]:
        return list(map(text_of, self.blocks_of("text")))


parse = record_parser(Record, essential={"user": "message", "assistant": "message"})


class UserKind(Enum):
    """What a ``user`` record is. Only a few of them are prompts."""

    PROMPT = auto()
    RESULTS = auto()
    INTERRUPT = auto()
    SUMMARY = auto()
    #: The echo of a command that ran locally. The model answers a few of them.
    ECHO = auto()
    NOTE = auto()
    #: A notification that is only recorded: a resume's word on the jobs of the process before.
    UNANSWERED_NOTICE = auto()


def kind_of(record: Record) -> UserKind:
    if record.is_compact_summary:
        return UserKind.SUMMARY
    if record.queue_transcript_only and any(NOTIFICATION in text for text in record.texts):
        return UserKind.UNANSWERED_NOTICE
    if record.turn_origin or (record.is_sidechain and record.is_meta and record.origin):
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
    text = "\n".join(filter(None, (split_context(text)[1] for text in record.texts)))
    if text.startswith(("<command-message>", "<command-name>")):
        words = tag_text(text, "command-name"), tag_text(text, "command-args")
        return " ".join(filter(None, words))
    if text.startswith("<bash-input>"):
        return f"!{tag_text(text, 'bash-input')}"
    return text


def split_context(text: str) -> tuple[str, str]:
    """What the editor or the harness put before the user's words, and those."""
    found = _CONTEXT.match(text)
    return (found[0], text[found.end() :]) if found else ("", text)


def without_paste_marks(text: str) -> str:
    return _PASTE.sub("", text).strip() if "<pasted_content" in text else text


def is_users(text: str, origin: object) -> bool:
    """Whether a person wrote a prompt. Older versions give no ``origin``."""
    is_relayed = text.startswith(_NOT_THE_USER) or is_teammates(text)
    return origin in (None, "human", "sdk") and not is_relayed


def uuid_of_message(message_id: str) -> str:
    return _MESSAGE_UUID + message_id.removeprefix("msg_")


def as_peers(prompt: Prompt, origin: object) -> Prompt:
    """The prompt, with its id and without Claude Code's framing if it is a message of ccwatch's."""
    if not (uuid := text_of(dig(origin, "msg_id"))).startswith(_MESSAGE_UUID):
        return prompt
    text, message_id = text_of(dig(origin, "body")), f"msg_{uuid.removeprefix(_MESSAGE_UUID)}"
    return Prompt(prompt.id, prompt.at, text or prompt.text, by_user=False, message_id=message_id)


def usage_of(reply: Body, record_id: str) -> Usage:
    """The total leaves out the passes that others made, such as an advisor."""
    passes = dig(reply.usage, "iterations")
    read, written = count_of(reply.usage, *_INPUT_TOKENS), count_of(reply.usage, "output_tokens")
    for each in passes if isinstance(passes, list) else ():
        if dig(each, "type") in _UNCOUNTED_PASSES:
            read += count_of(each, *_INPUT_TOKENS)
            written += count_of(each, "output_tokens")
    return Usage(str(reply.id or record_id), read, written)


def is_teammates(text: str) -> bool:
    """Whether a prompt is a teammate's message, bare or under the harness's one line."""
    first, _, rest = text.partition("\n")
    is_framed = first.startswith("Another Claude session") and rest.startswith(TEAMMATE_MESSAGE)
    return is_framed or first.startswith(TEAMMATE_MESSAGE)


def output_in(text: str) -> str | None:
    """What a local command printed; None if the text is something else."""
    found = _OUTPUT.match(text)
    return found[2] if found else None


def tag_text(text: str, tag: str) -> str:
    inside, end, _ = text.partition(f"<{tag}>")[2].partition(f"</{tag}>")
    return inside.strip() if end else ""
