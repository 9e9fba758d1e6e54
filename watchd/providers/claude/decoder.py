"""Claude Code's records to entries. specs/claude-code.md gives the format."""

from typing import Any

import msgspec

from watchd.model import (
    Compaction,
    Message,
    Outcome,
    Prompt,
    Unknown,
    clip,
    parse_time,
)
from watchd.providers.claude import asides, calls, jobs, records
from watchd.providers.claude.endings import Endings
from watchd.providers.claude.limits import turn_limit
from watchd.providers.claude.prompt_queue import PromptQueue
from watchd.providers.claude.records import NOTIFICATION, Record, UserKind, kind_of
from watchd.providers.kit.decoding import Decoder, dig, text_of
from watchd.providers.turns import Evidence, Turn

# The first versions known to do each thing.
_RECORDS_QUEUE = (2, 1)
_MARKS_SUCCESS = (2, 1, 126)
_REGISTERS = (2, 1, 224)

#: Prompts that go on from the record before them, so that decoding cannot begin there.
_SEQUELS = ("<local-command-stdout>", "[Workflow harness — computed task]")
_TOGETHER_SECONDS = 1.0
_STOPPING_REASONS = ("end_turn", "stop_sequence", None)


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
        self._copied: Turn | None = None
        #: The turn's prompt is a command that the harness carries out by itself.
        self._is_command = False
        #: A turn of that kind whose prompt is still to be written.
        self._unprompted: Turn | None = None
        self._headless: bool | None = None
        self._jobs, self._queue = jobs.ClaudeJobs(self.turns), PromptQueue(self.turns)
        self._endings = Endings(self.turns, self._jobs)
        self._attachments = asides.Attachments()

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
        if not (record.type == "user" and self._is_own(record)):
            return False
        may_join = self._subagent and record.is_meta
        is_sequel = records.typed_text(record).startswith(_SEQUELS)
        return kind_of(record) is UserKind.PROMPT and not (may_join or is_sequel)

    def _is_own(self, record: Record) -> bool:
        return not record.forked_from and (self._subagent or not record.is_sidechain)

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        if self.in_head:
            self._decode_head(record, at)
        if not self._is_own(record):
            if not record.forked_from:
                self.record_id = record.uuid or f"@{offset}"
                self._note_asides(asides.in_sidechain(record, self.record_id, at), at)
            return
        if record.type in records.CONVERSATION:
            directory = self.details.cwd or record.cwd  # Later ones follow the shell about.
            self._learn(cwd=directory, branch=record.git_branch, version=record.version)
            self.turns.announced = record.release >= _REGISTERS and not record.agent_name
        if self.turns.taken:
            self._queue.note_uptake(record)
        record_id = self.record_id = record.uuid or f"@{offset}"
        match record.type:
            case "user":
                self._user(record, record_id, at)
            case "assistant":
                self._assistant(record, record_id, at)
            case "system":
                self._system(record, record_id, at)
            case "attachment":
                self._attachment(record, record_id, at)
            case "queue-operation":
                self._queue_operation(record)
            case "cost-state":
                self._endings.leave(record, notification_waits=self._queue.ends_with_notification)
            case "tools-used":
                self._tools_used(record, record_id)
            case "continued-in":
                self.turns.moved_to = text_of(record.continued_in_session_id) or None
            case "ai-title":
                self._learn(title=record.ai_title)
            case "custom-title":
                self._learn(name=record.custom_title)
            case other if other not in records.BOOKKEEPING:
                self.turns.note(Unknown(other))

    def _tools_used(self, record: Record, record_id: str) -> None:
        is_at_work = self._queue.shows_command_at_work(record, is_first=self.in_head)
        if is_at_work and not self.turns.current:
            turn = self._unprompted = self._start(record, None, record_id, self.turns.latest_at)
            turn.subagents.append(calls.ANY_SUBAGENT)
            self._is_command = self.turns.headless = self.turns.records_queue = True

    def _note_asides(self, found: asides.Found, at: float | None) -> None:
        """A tentative turn seems copied. A record that is fetched alone has no time, and is not."""
        if not (at and self.turns.current and self.turns.current.tentative):
            self.turns.note_asides(found)

    def _decode_head(self, record: Record, at: float | None) -> None:
        if record.type in records.CONVERSATION:
            self.in_head = False
            self._subagent = bool(record.is_sidechain)
            self._learn(parent_id=self._subagent and record.session_id)
            # A session that begins with the echo of /clear may have the team of the one before.
            self._jobs.teammates.may_exist = bool(record.is_meta and not record.turn_origin)
            if record.has_moved:
                self._listed_prompts.append(record.uuid)
        elif record.type == "queue-operation":
            self._begun_at = self._begun_at or at or 0.0
        elif record.snapshot:
            self._listed_prompts.append(dig(record.snapshot, "messageId"))

    def _user(self, record: Record, record_id: str, at: float | None) -> None:
        for block in record.blocks_of("tool_result"):
            self._result(record, block, at)
        match kind := kind_of(record):
            case UserKind.PROMPT:
                self._prompt(record, record_id, at)
            case UserKind.INTERRUPT:
                self.turns.end(Outcome.INTERRUPTED, at)
            case UserKind.SUMMARY:
                self.turns.note(Compaction(record_id, at, "\n".join(record.texts)))
            case UserKind.ECHO:
                self._endings.end_if_stopped()
                if record.texts[0].lstrip().startswith(("<command-name>", "<bash-input>")):
                    self._held_back = Prompt(record_id, at, records.typed_text(record))
                self._command_output(record, record.texts[0], record_id, at)
            case UserKind.NOTE:
                self._endings.harness_note(record)
            case UserKind.UNANSWERED_NOTICE:
                text = records.typed_text(record)
                self.turns.note(Prompt(record_id, at, text, by_user=False))
                if "before the previous session ended" in text:
                    self.turns.leave()
                self._jobs.note_notifications(text)
        if not asides.is_plain(record, kind):
            self._note_asides(asides.in_user(record, kind, record_id, at), at)

    def _result(self, record: Record, block: dict[str, Any], at: float | None) -> None:
        result, turn = calls.result_in(block, at), self.turns.current
        call_id, text = result.id, result.text
        call = turn.pending.get(call_id) if turn else None
        if turn and turn is self._copied and not call:  # The lines between were not read.
            self.turns.conclude(Evidence.NEXT_PROMPT)
        self.turns.result(result)
        self._jobs.note_result(record, call_id, call, text, at)
        if turn and call:
            calls.note_effects(turn, call, record, block)
            misfits = call.name == "StructuredOutput" and block.get("is_error")
            self._endings.limits.misfit = clip(text, 1000) if misfits else None
        if record.tool_ends_turn or self._endings.is_halted:
            self._endings.halt()

    def _prompt(self, record: Record, record_id: str, at: float | None) -> None:
        text = records.typed_text(record)
        is_notice = jobs.is_notification(record, text)
        if text.startswith(("<bash-stdout>", "<local-command-stdout>")) and self._held_back:
            text = self._held_back.text
        turn = self._turn_joined_by(record, at, is_notice=is_notice)
        if turn is None:
            cause = self._jobs.cause_of(record, text)
            turn = self._start(record, record_id, record_id, at)
            turn.trigger, turn.muted = cause, self._subagent and text == "Warmup"
            turn.tentative = self._seems_copied(record, record_id, at)
            self._is_command = text.startswith("/") and not record.turn_origin
        elif not turn.worked:
            turn.id = record_id
        origin = record.turn_origin or dig(record.origin, "kind")
        by_user = records.is_users(text, origin) and not record.is_meta
        prompt = Prompt(record_id, at, records.without_paste_marks(text), by_user)
        if turn.tentative:
            self._held_back = prompt
            self._endings.limits.spent_before = None
        else:
            self.turns.prompt(prompt)
        self._jobs.note_prompt(record, text, at)
        if self._jobs.teammates.may_exist:
            turn.marks_success = False

    def _turn_joined_by(self, prompt: Record, at: float | None, *, is_notice: bool) -> Turn | None:
        """Prompts that waited together share a turn, as do the two that open a workflow's agent."""
        if (turn := self.turns.running) is None or turn.final or self.turns.left:
            return None
        if turn is self._unprompted:
            # A fork's copies may follow its list of tools, which then showed nothing.
            self._unprompted, turn.muted = None, self._seems_copied(prompt, str(prompt.uuid), at)
            return None if turn.muted else turn
        if self._subagent:
            return turn if not turn.worked or (prompt.is_meta and not turn.pending) else None
        has_waited = prompt.prompt_source in ("queued", "system", "sdk") or prompt.is_meta
        is_soon = (at or 0) - (turn.last_entry_at or 0) < _TOGETHER_SECONDS
        together = (is_notice and turn.trigger) or (has_waited and is_soon)
        return turn if together and not turn.worked else None

    def _seems_copied(self, prompt: Record, prompt_id: str, at: float | None) -> bool:
        """Only the reply to a fork's copied prompt is marked, and it may have none."""
        copies = self._listed_prompts if prompt.has_moved else self._listed_prompts[:-1]
        return prompt_id in copies or 0 < (at or 0) < self._begun_at

    def _start(
        self, record: Record, turn_id: str | None, last_entry_id: str, at: float | None
    ) -> Turn:
        if (before := self.turns.current) and self.turns.moved_to:
            before.muted = True  # It ends in the session that it moved to.
        elif before and before.stopped and before.marks_success and not self.turns.left:
            # A lead puts off its end record. Elsewhere the lack of one shows a kill.
            has_team = records.is_teammates(records.typed_text(record))
            before.marks_success = not has_team
            self._jobs.teammates.may_exist |= has_team
        self._held_back, self._is_command, self._queue.has_given = None, False, False
        marked = record.entrypoint == "cli" and record.release >= _MARKS_SUCCESS
        is_lead = self._jobs.teammates.may_exist
        turn = self.turns.start(
            turn_id, last_entry_id, at, marked=marked and not (self._subagent or is_lead)
        )
        self._endings.go_on(turn)
        self.turns.headless = self._is_headless(record)
        self.turns.records_queue = record.release >= _RECORDS_QUEUE
        return turn

    def _is_headless(self, record: Record) -> bool:
        """Whoever starts the program may name any entry point, but only a terminal says `cli`."""
        if record.prompt_source in ("sdk", "typed", "queued"):
            self._headless = record.prompt_source == "sdk"
        if record.entrypoint in ("cli", None):
            return False
        return self._headless is not False

    def _command_output(self, record: Record, text: str, record_id: str, at: float | None) -> None:
        """A command's output is an answer only if the command was the prompt."""
        if (output := records.output_in(text)) is None:
            return
        if (turn := self.turns.running) and self._is_command and not turn.worked:
            self._jobs.note_command(record, at)
            turn.answer = output
            turn.subagents = turn.subagents or [calls.ANY_SUBAGENT]
            self.turns.end(Outcome.COMPLETED, at)
        elif self._queue.has_given and self._is_headless(record):
            command = self._held_back or Prompt(record_id, at, "")
            turn = self._start(record, command.id, command.id, command.at)
            # The model may yet answer it, so this is only where the turn can stop.
            turn.answer = "" if output.startswith("Compacted") else output
            turn.final = True
        else:
            self._jobs.note_command(record, at)

    def _refuse_prompt(self, record: Record, record_id: str, at: float | None) -> None:
        """A hook has. A headless run calls that success, with the hook's words as its answer."""
        turn = self.turns.running if dig(record.prompt_submit_ending, "promptKept") else None
        if self._is_headless(record):
            turn = turn or self._start(record, record_id, record_id, at)
        if turn:
            turn.answer, turn.final, turn.marks_success = text_of(record.content), True, False

    def _assistant(self, record: Record, record_id: str, at: float | None) -> None:
        body = record.message or records.Body()
        if record.request_session_id not in (None, record.session_id):
            self._copied = self.turns.current or self._start(record, None, record_id, at)
            self._copied.muted, self._held_back = True, None
            for block in record.blocks_of("tool_use"):
                self.turns.call(calls.call_in(block, at))
        elif record.is_api_error_message:
            if self._held_back or (record.has_moved and self.turns.current is self._copied):
                self._answered_turn(record, record_id, at)
            self._endings.fail(record, body, at)
        elif body.model != "<synthetic>" and not record.is_aborted_mid_stream:
            self._reply(record, body, record_id, at)
        else:
            self._note_asides(asides.in_broken_reply(record, record_id, at), at)

    def _reply(self, record: Record, body: records.Body, record_id: str, at: float | None) -> None:
        turn = self._answered_turn(record, record_id, at)
        self._learn(model=body.model)
        self._attachments.note_reply(at)
        if isinstance(body.usage, dict):
            self._endings.limits.note_usage(body.usage)
            self.turns.note(records.usage_of(body, record_id))
        if (text := "\n".join(record.texts)).strip():
            answer = self._endings.answer_with(text, turn, record, body)
            message = Message(record_id, at, text, turn.id)
            self.turns.say(message, final=body.stop_reason in _STOPPING_REASONS)
            turn.answer = answer
        elif body.stop_reason == "end_turn":
            turn.final = True
        elif record.blocks_of("thinking"):
            turn.final = False
        for block in record.blocks_of("tool_use"):
            self.turns.call(call := calls.call_in(block, at))
            calls.note_call(turn, call, record)
            self._endings.drop_answer(turn, record)

    def _answered_turn(self, record: Record, record_id: str, at: float | None) -> Turn:
        prompt, turn = self._held_back, self.turns.current
        if turn and turn is self._copied:  # The copies stopped in mid-turn, and this is no copy.
            if record.has_moved:
                turn.muted, self._copied = False, None
                turn.pending.clear()
            else:
                turn = None
        elif turn and not turn.tentative:
            prompt = None
        turn = turn or self._start(record, prompt.id if prompt else None, record_id, at)
        turn.tentative, turn.worked = False, True
        self._held_back = None
        self._endings.go_on(turn)
        if prompt:
            self.turns.prompt(prompt)
        return turn

    def _system(self, record: Record, record_id: str, at: float | None) -> None:
        match record.subtype:
            case "turn_duration":
                self._endings.turn_duration(record, at)
            case "stop_hook_summary" if turn := self.turns.current:
                self._endings.after_stop_hooks(turn, record)
            case "away_summary":
                self._endings.end_if_stopped()
            case "local_command":
                self._command_output(record, text_of(record.content), record_id, at)
                self._note_asides(asides.in_echo(text_of(record.content), record_id, at), at)
            case None:
                self._note_asides(asides.in_hook_report(record, record_id, at), at)
            case "informational" if record.prompt_submit_ending:
                self._refuse_prompt(record, record_id, at)
            case "informational":
                self._jobs.note_information(text_of(record.content), at)

    def _attachment(self, record: Record, record_id: str, at: float | None) -> None:
        attachment, turn = record.attachment or records.Attachment(), self.turns.current
        self._note_asides(self._attachments.found_in(record, record_id, at), at)
        match attachment.type:
            case "queued_command":
                text = text_of(attachment.prompt)
                is_notice = text.startswith(NOTIFICATION)
                if attachment.command_mode in ("prompt", None) and not is_notice:
                    by_user = records.is_users(text, dig(attachment.origin, "kind"))
                    typed = records.without_paste_marks(text)
                    self.turns.prompt(Prompt(record_id, at, typed, by_user))
                self._jobs.note_prompt(record, text, at)
            case "structured_output" if turn:
                turn.answer = msgspec.json.encode(attachment.data).decode()
            case "hook_stopped_continuation":
                self._endings.halt()
            case "max_turns_reached":
                self.turns.end(Outcome.FAILED, at, turn_limit(attachment.max_turns))
            case "budget_usd":
                self._endings.limits.note_budget(attachment)
            case "session_cron_carry":
                self._jobs.keep_timers(attachment.tasks, attachment.wakeup)
            case "goal_status":
                self._endings.goal_status(is_met=bool(attachment.met))

    def _queue_operation(self, record: Record) -> None:
        self._queue.note_operation(record)
        if record.stopped_task_id:
            self._jobs.note_notifications(text_of(record.content))
