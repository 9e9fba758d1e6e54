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
from watchd.providers.claude import jobs, records
from watchd.providers.claude.records import NOTIFICATION, Record, UserKind, kind_of
from watchd.providers.decoding import Decoder, count_of, dig, text_of
from watchd.providers.failures import failure_from
from watchd.providers.turns import Evidence, Turn

# The first versions known to do each thing.
_RECORDS_QUEUE = (2, 1)
_MARKS_SUCCESS = (2, 1, 126)
_REGISTERS = (2, 1, 224)

_NOT_THE_USER = (NOTIFICATION, "<teammate-message", "<bash-stdout>")
_USER_ORIGINS = (None, "human", "sdk")
_STOPPING_REASONS = ("end_turn", "stop_sequence", None)
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class ClaudeDecoder(Decoder[Record]):
    job_markers = jobs.MARKERS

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
        self._copied: Turn | None = None
        self._sent_back = False

    @staticmethod
    def parse(data: bytes) -> Record:
        return records.parse(data)

    @staticmethod
    def time_of(record: Record) -> float | None:
        return parse_time(record.timestamp)

    @staticmethod
    def identity(record: Record) -> str | None:
        # Other attachments yield nothing, and their times often lie before their prompt's.
        speaks = record.attachment and record.attachment.type == "queued_command"
        return record.uuid if speaks or record.type in ("user", "assistant", "system") else None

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
            directory = self.details.cwd or record.cwd  # Later ones follow the shell about.
            self._learn(cwd=directory, branch=record.git_branch, version=record.version)
            self.turns.announced = record.release >= _REGISTERS
        if self.turns.taken:
            self._note_uptake(record)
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
            self._learn(parent_id=self._subagent and record.session_id)
        elif record.type == "queue-operation":
            self._begun_at = self._begun_at or at or 0.0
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
                jobs.track_result(self.turns, record, at)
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
        notice = text.startswith(NOTIFICATION)
        if notice and (turn := self._unanswered_notice) and not turn.worked:
            turn.tentative = True  # Two notifications in a row share one turn.
        if text.startswith("<bash-stdout>") and self._held_back:
            text = self._held_back.text
        turn = self._start(record, record_id, record_id, at)
        turn.muted = self._subagent and text == "Warmup"
        turn.tentative = self._seems_copied(record_id, at)
        self._unanswered_notice = turn if notice else None
        by_user = record.turn_origin in _USER_ORIGINS and not text.startswith(_NOT_THE_USER)
        if turn.tentative:
            self._held_back = Prompt(record_id, at, text, by_user)
        else:
            self.turns.prompt(Prompt(record_id, at, text, by_user))
        jobs.track_notifications(self.turns, text)

    def _seems_copied(self, prompt_id: str, at: float | None) -> bool:
        """Only the reply to a fork's copied prompt is marked, and it may have none."""
        listed = self._listed_prompts
        return (prompt_id in listed and prompt_id != listed[-1]) or 0 < (at or 0) < self._begun_at

    def _start(self, record: Record, turn_id: str | None, anchor: str, at: float | None) -> Turn:
        self._held_back, self._sent_back = None, False
        marked = record.entrypoint == "cli" and record.release >= _MARKS_SUCCESS
        turn = self.turns.start(turn_id, anchor, at, marked=marked and not self._subagent)
        self.turns.headless = record.entrypoint == "sdk-cli"
        self.turns.records_queue = record.release >= _RECORDS_QUEUE
        return turn

    def _harness_note(self, text: str) -> None:
        if turn := self.turns.current:
            if text.startswith(records.NUDGE):
                turn.final = True  # The harness asks once, and accepts a second empty reply.
            elif not text.startswith(("<", "Caveat:")):
                self._send_back(turn)

    def _send_back(self, turn: Turn) -> None:
        """A hook or a retry has the model work on."""
        turn.final, self._sent_back = False, True

    def _assistant(self, record: Record, record_id: str, at: float | None) -> None:
        body = record.message or records.Body()
        if record.request_session_id not in (None, record.session_id):
            self._copied = self.turns.current or self._start(record, None, record_id, at)
            self._copied.muted, self._held_back = True, None
        elif record.is_api_error_message:
            if self._held_back:
                self._answered_turn(record, record_id, at)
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
        if turn is self._copied:  # The copies stopped in mid-turn, and this reply is no copy.
            turn = None
        elif turn and not turn.tentative:
            prompt = None
        turn = turn or self._start(record, prompt.id if prompt else None, record_id, at)
        turn.tentative, turn.worked = False, True
        self._held_back, self._sent_back = None, False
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
        match record.subtype:
            case "turn_duration":
                jobs.track_turn_end(self.turns, record, at)
                self.turns.end(Outcome.COMPLETED, at)
            case "stop_hook_summary" if turn := self.turns.current:
                self._after_stop_hooks(turn, record)
            case "away_summary":
                self._end_if_stopped()

    def _after_stop_hooks(self, turn: Turn, summary: Record) -> None:
        if summary.hook_additional_context:
            self._send_back(turn)
        elif not self._sent_back:
            turn.final = True  # They run only when the model has stopped, even without a word.
            if not summary.hook_errors:
                self._end_if_stopped()

    def _attachment(self, record: Record, record_id: str, at: float | None) -> None:
        attachment = record.attachment
        if attachment and attachment.type == "queued_command":
            text = text_of(attachment.prompt)
            if attachment.command_mode in ("prompt", None) and not text.startswith(NOTIFICATION):
                by_user = dig(attachment.origin, "kind") in (None, "human")
                self.turns.prompt(Prompt(record_id, at, text, by_user))
            jobs.track_notifications(self.turns, text)

    def _end_if_stopped(self) -> None:
        turn = self.turns.current
        if turn and turn.stopped and not turn.marks_success:
            self.turns.conclude(Evidence.AGENT_IDLE)

    def _leave(self) -> None:
        """An unfinished turn stays open: on SIGINT its interrupt marker is still to come."""
        self.turns.leave()
        self._end_if_stopped()

    def _count_queue(self, operation: object) -> None:
        turns = self.turns
        if operation == "enqueue":
            turns.queued += 1
        elif operation == "dequeue":  # It is written even before the last turn's end.
            turns.taken += 1
            turns.queued = max(turns.queued, turns.taken)
        elif operation == "remove":
            turns.queued = max(turns.taken, turns.queued - 1)
        else:
            turns.queued = turns.taken

    def _note_uptake(self, record: Record) -> None:
        """What has left the queue is still to be done until its own record is there."""
        is_input = record.type == "user" and not any(record.blocks_of("tool_result"))
        has_joined = record.attachment and record.attachment.type == "queued_command"
        if is_input or has_joined or record.subtype == "local_command":
            self.turns.queued, self.turns.taken = self.turns.queued - self.turns.taken, 0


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
