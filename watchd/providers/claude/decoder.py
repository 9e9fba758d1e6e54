"""Claude Code's records to entries. specs/claude-code.md gives the format."""

from typing import Any

from watchd.model import (
    Compaction,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
    Unknown,
    Usage,
    parse_time,
)
from watchd.providers.claude import records
from watchd.providers.claude.records import Record, ToolOutcome, UserKind, kind_of, tagged
from watchd.providers.decoding import Decoder, count_of, dig, text_of
from watchd.providers.failures import failure_from
from watchd.providers.turns import Evidence, Turn

# The first versions known to do each thing.
_REPORTS_JOBS = (2, 1)
_MARKS_SUCCESS = (2, 1, 126)
_REGISTERS = (2, 1, 224)

_NOTIFICATION = "<task-notification>"
_NOT_THE_USER = (_NOTIFICATION, "<teammate-message", "<bash-stdout>")
_STOPPING_REASONS = ("end_turn", "stop_sequence", None)
_UNNAMED_AGENTS = "subagents"
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class ClaudeDecoder(Decoder[Record]):
    job_markers = (
        b"backgroundTaskId",
        b"async_launched",
        b"<task-id>",
        b'"task_id"',
        b'"shell_id"',
        b'"cost-state"',
    )

    def __init__(self) -> None:
        super().__init__()
        self._subagent = False
        #: When the file was begun, if it says. A fork's copies are older.
        self._begun_at = 0.0
        #: A fork lists its prompts first, and only the last of them is its own.
        self._listed_prompts: list[object] = []
        #: What becomes the turn's prompt if the model answers it.
        self._held_back: Prompt | None = None
        self._unanswered_notice: Turn | None = None

    @staticmethod
    def parse(data: bytes) -> Record:
        return records.parse(data)

    @staticmethod
    def time_of(record: Record) -> float | None:
        return parse_time(record.timestamp)

    @staticmethod
    def identity(record: Record) -> str | None:
        return record.uuid if record.type in records.CONVERSATION else None

    def starts_turn(self, record: Record) -> bool:
        return record.type == "user" and self._is_own(record) and kind_of(record) is UserKind.PROMPT

    def _is_own(self, record: Record) -> bool:
        return not record.forked_from and (self._subagent or not record.is_sidechain)

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        if self.in_head:
            self._decode_head(record, at)
        if not self._is_own(record):
            return
        if record.type in records.CONVERSATION:
            self._learn(branch=record.git_branch, version=record.version)
            self.turns.announced = record.release >= _REGISTERS
        record_id = record.uuid or f"@{offset}"
        match record.type:
            case "user":
                self._user(record, record_id, at)
            case "assistant":
                self._assistant(record, record_id, at)
            case "system":
                self._system(record, at)
            case "attachment":
                self._attachment(record, record_id, at)
            case "queue-operation":
                self._count_queue(record.operation)
            case "cost-state":
                self._leave()
            case "ai-title":
                self._learn(title=record.ai_title)
            case "custom-title":
                self._learn(name=record.custom_title)
            case other if other not in records.BOOKKEEPING:
                self.turns.note(Unknown(other))

    def _decode_head(self, record: Record, at: float | None) -> None:
        if record.type in records.CONVERSATION:
            self.in_head = False
            self._subagent = bool(record.is_sidechain)
            self._learn(cwd=record.cwd, parent_id=self._subagent and record.session_id)
        elif record.operation == "dequeue":
            self._begun_at = at or 0.0
        elif record.snapshot:
            self._listed_prompts.append(dig(record.snapshot, "messageId"))

    def _user(self, record: Record, record_id: str, at: float | None) -> None:
        for block in record.blocks_of("tool_result"):
            text = text_of(block.get("content"))
            self.turns.result(ToolResult(str(block.get("tool_use_id")), at, text))
        match kind_of(record):
            case UserKind.PROMPT:
                self._prompt(record, record_id, at)
            case UserKind.RESULTS:
                self._track_job(record, at)
            case UserKind.INTERRUPT:
                self.turns.end(Outcome.INTERRUPTED, at)
            case UserKind.SUMMARY:
                self.turns.note(Compaction(record_id, at, "\n".join(record.texts)))
            case UserKind.ECHO:
                self._end_if_stopped()
                if record.texts[0].lstrip().startswith(("<command-name>", "<bash-input>")):
                    self._held_back = Prompt(record_id, at, records.typed_text(record))
            case UserKind.NOTE:
                self._harness_note("\n".join(record.texts))

    def _prompt(self, record: Record, record_id: str, at: float | None) -> None:
        text = records.typed_text(record)
        notice = text.startswith(_NOTIFICATION)
        if notice and (turn := self._unanswered_notice) and not turn.worked:
            turn.tentative = True  # Two notifications in a row share one turn.
        if text.startswith("<bash-stdout>") and self._held_back:
            text = self._held_back.text
        turn = self._start(record, record_id, record_id, at)
        turn.muted = self._subagent and text == "Warmup"
        turn.tentative = (
            record_id in self._listed_prompts[:-1] or 0 < (at or 0) < self._begun_at - 1
        )
        self._unanswered_notice = turn if notice else None
        by_user = record.turn_origin in (None, "human", "sdk") and not text.startswith(
            _NOT_THE_USER
        )
        if turn.tentative:
            self._held_back = Prompt(record_id, at, text, by_user)
        else:
            self.turns.prompt(Prompt(record_id, at, text, by_user))
        self._end_jobs_in(text)

    def _start(self, record: Record, turn_id: str | None, anchor: str, at: float | None) -> Turn:
        self._held_back = None
        marked = record.entrypoint == "cli" and record.release >= _MARKS_SUCCESS
        return self.turns.start(turn_id, anchor, at, marked=marked and not self._subagent)

    def _harness_note(self, text: str) -> None:
        if turn := self.turns.current:
            if text.startswith("[Your previous response had no visible output"):
                turn.final = True  # The harness asks once, and accepts a second empty reply.
            elif not text.startswith(("<", "Caveat:")):
                turn.final = False  # A hook or a retry sends the model back to work.

    def _assistant(self, record: Record, record_id: str, at: float | None) -> None:
        body = record.message or records.Body()
        if record.request_session_id not in (None, record.session_id):
            (self.turns.current or self._start(record, None, record_id, at)).muted = True
        elif record.is_api_error_message:
            self._fail(record, body, at)
        elif body.model != "<synthetic>" and not record.is_aborted_mid_stream:
            self._reply(record, body, record_id, at)

    def _reply(self, record: Record, body: records.Body, record_id: str, at: float | None) -> None:
        turn = self._answered_turn(record, record_id, at)
        self._learn(model=body.model)
        if isinstance(body.usage, dict):
            spent = count_of(body.usage, *_INPUT_TOKENS), count_of(body.usage, "output_tokens")
            self.turns.note(Usage(str(body.id or record_id), *spent))
        if (text := "\n".join(record.texts)).strip():
            message = Message(record_id, at, text, turn.id)
            self.turns.say(message, final=body.stop_reason in _STOPPING_REASONS)
        elif body.stop_reason == "end_turn":
            turn.final = True
        elif record.blocks_of("thinking"):
            turn.final = False
        for block in record.blocks_of("tool_use"):
            self.turns.call(_call_in(block, at))

    def _answered_turn(self, record: Record, record_id: str, at: float | None) -> Turn:
        prompt, turn = self._held_back, self.turns.current
        if turn and not turn.tentative:
            prompt = None
        turn = turn or self._start(record, prompt.id if prompt else None, record_id, at)
        turn.tentative, turn.worked, self._held_back = False, True, None
        if prompt:
            self.turns.prompt(prompt)
        return turn

    def _fail(self, record: Record, body: records.Body, at: float | None) -> None:
        if body.stop_reason == "refusal":
            self.turns.end(Outcome.REFUSED, at)
            return
        resets_at = dig(record.quota_limits, "resetsAt") or dig(
            record.api_error_params, "rate_limit_info", "resetsAt"
        )
        text = "\n".join(record.texts)
        failure = failure_from(text, record.error, record.api_error_status, at, resets_at)
        self.turns.end(Outcome.FAILED, at, failure)

    def _system(self, record: Record, at: float | None) -> None:
        if record.subtype == "turn_duration":
            self.turns.jobs.pop(_UNNAMED_AGENTS, None)
            if record.pending_background_agent_count and not self.turns.jobs:
                self.turns.begin_job(_UNNAMED_AGENTS, at)
            self.turns.end(Outcome.COMPLETED, at)
        elif record.subtype == "stop_hook_summary" and not record.hook_errors:
            self._end_if_stopped()

    def _attachment(self, record: Record, record_id: str, at: float | None) -> None:
        attachment = record.attachment
        if attachment and attachment.type == "queued_command":
            text = text_of(attachment.prompt)
            if attachment.command_mode in ("prompt", None) and not text.startswith(_NOTIFICATION):
                by_user = dig(attachment.origin, "kind") in (None, "human")
                self.turns.prompt(Prompt(record_id, at, text, by_user))
            self._end_jobs_in(text)

    def _end_if_stopped(self) -> None:
        turn = self.turns.current
        if turn and turn.stopped and not turn.marks_success:
            self.turns.conclude(Evidence.AGENT_IDLE)

    def _leave(self) -> None:
        """An unfinished turn stays open: on SIGINT its interrupt marker is still to come."""
        self.turns.jobs.clear()
        self._end_if_stopped()
        self.turns.queued, self.turns.left = 0, True

    def _count_queue(self, operation: object) -> None:
        if operation == "enqueue":
            self.turns.queued += 1
        elif operation in ("dequeue", "remove"):
            self.turns.queued = max(0, self.turns.queued - 1)
        else:
            self.turns.queued = 0

    def _track_job(self, record: Record, at: float | None) -> None:
        outcome = record.tool_use_result
        if not isinstance(outcome, ToolOutcome) or record.release < _REPORTS_JOBS:
            return
        launched = outcome.status == "async_launched" and outcome.agentId
        if job := outcome.backgroundTaskId or launched:
            self.turns.begin_job(str(job), at)
        elif job := outcome.task_id or outcome.shell_id:
            self.turns.jobs.pop(str(job), None)
        elif dig(outcome.task, "status") in ("completed", "failed", "killed"):
            self.turns.jobs.pop(str(dig(outcome.task, "task_id")), None)

    def _end_jobs_in(self, text: str) -> None:
        for notice in text.split(_NOTIFICATION)[1:]:
            if tagged(notice, "status"):  # A monitor's events have none.
                self.turns.end_job(tagged(notice, "task-id"))


def _call_in(block: dict[str, Any], at: float | None) -> ToolCall:
    name, given = str(block.get("name")), block.get("input")
    questions = dig(given, "questions")
    if isinstance(questions, list):
        summary = "\n".join(text_of(dig(question, "question")) for question in questions)
    else:
        summary = text_of(dig(given, "command") or dig(given, "plan"))
        subject = text_of(dig(given, "file_path") or dig(given, "url"))
        summary = summary or f"{name} {subject}".strip()
    return ToolCall(str(block.get("id")), at, name, given, summary, name == "AskUserQuestion")
