"""Claude Code's records to entries. specs/claude-code.md gives the format."""

from typing import Any

import msgspec

from watchd.model import Compaction, Delegation, Message, Outcome, Prompt, Unknown
from watchd.providers.claude import asides, calls, jobs, records
from watchd.providers.claude.endings import Endings
from watchd.providers.claude.prompt_queue import PromptQueue
from watchd.providers.claude.records import NOTIFICATION, Record, UserKind, kind_of
from watchd.providers.claude.starts import Starts
from watchd.providers.kit.branches import RecordTree
from watchd.providers.kit.decoding import Decoder, dig, text_of
from watchd.providers.turns import Evidence
from watchd.util.text import clip
from watchd.util.times import parse_time

_REGISTERS = (2, 1, 224)  # The first version known to keep a registry.

#: Prompts that go on from the record before them, so that decoding cannot begin there.
_SEQUELS = ("<local-command-stdout>", "[Workflow harness — computed task]")
_STOPPING_REASONS = ("end_turn", "stop_sequence", None)


class ClaudeDecoder(Decoder[Record]):
    """Sorts records by type. ``Starts`` and ``Endings`` decide where turns begin and end."""

    job_markers = jobs.MARKERS
    identity_field = b"uuid"

    def __init__(self) -> None:
        super().__init__()
        self._jobs, self._queue = jobs.ClaudeJobs(self.turns), PromptQueue(self.turns)
        self._endings = Endings(self.turns, self._jobs)
        self._starts = Starts(self.turns, self._jobs, self._queue, self._endings)
        self._attachments = asides.Attachments()
        self._tree = RecordTree()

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
        may_join = self._starts.is_subagent and record.is_meta
        is_sequel = records.typed_text(record).startswith(_SEQUELS)
        return kind_of(record) is UserKind.PROMPT and not (may_join or is_sequel)

    def drop_history(self) -> None:
        self._attachments, self._tree = asides.Attachments(), RecordTree()

    def _is_own(self, record: Record) -> bool:
        return not record.forked_from and (self._starts.is_subagent or not record.is_sidechain)

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        if self.in_head:
            self._starts.note_head(record, at)
            if record.type in records.CONVERSATION:
                self.in_head = False
                self._learn(parent_id=self._starts.is_subagent and record.session_id)
        kind = kind_of(record) if record.type == "user" else None
        if record.uuid and (self._starts.is_subagent or not record.is_sidechain):
            self._note_place(record, kind, record.uuid)
        if not self._is_own(record):
            if record.forked_from:
                self._learn(forked_from=dig(record.forked_from, "sessionId"))
            else:
                self.record_id = record.uuid or f"@{offset}"
                self._note_asides(asides.in_sidechain(record, self.record_id, at), at)
            return
        if record.type in records.CONVERSATION:
            self._note_setting(record)
            self.turns.announced = record.release >= _REGISTERS and not record.agent_name
        if self.turns.taken:
            self._queue.note_uptake(record)
        record_id = self.record_id = record.uuid or f"@{offset}"
        match record.type:
            case "user" if kind:
                self._user(record, kind, record_id, at)
            case "assistant":
                self._assistant(record, record_id, at)
            case "system":
                self._system(record, record_id, at)
            case "attachment":
                self._attachment(record, record_id, at)
            case "queue-operation":
                self._queue.note_operation(record)
                if record.stopped_task_id:
                    self._jobs.note_notifications(text_of(record.content))
            case "cost-state":
                self._endings.leave(record, notification_waits=self._queue.ends_with_notification)
            case "tools-used":
                self._starts.note_tools(record, record_id, is_first=self.in_head)
            case "continued-in":
                self.turns.moved_to = text_of(record.continued_in_session_id) or None
            case "ai-title":
                self._learn(title=record.ai_title)
            case "custom-title":
                self._learn(name=record.custom_title)
            case other if other not in records.BOOKKEEPING:
                self.turns.note(Unknown(other))

    def _note_setting(self, record: Record) -> None:
        known = self.details
        if not known.cwd or record.git_branch != known.branch or record.version != known.version:
            directory = known.cwd or record.cwd  # Later ones follow the shell about.
            self._learn(cwd=directory, branch=record.git_branch, version=record.version)

    def _note_place(self, record: Record, kind: UserKind | None, uuid: str) -> None:
        if kind is UserKind.PROMPT:
            is_first = not record.parent_uuid and dig(record.turn_position, "turnIndex") == 1
            self._note_rewind(self._tree.note_prompt(uuid, record.parent_uuid, is_first=is_first))
        else:
            self._tree.note_record(uuid, record.parent_uuid)

    def _note_asides(self, found: asides.Found, at: float | None) -> None:
        """Skips those of a turn that seems copied. A record that is fetched alone has no time."""
        if not (at and self.turns.current and self.turns.current.tentative):
            self.turns.note_asides(found)

    def _user(self, record: Record, kind: UserKind, record_id: str, at: float | None) -> None:
        for block in record.blocks_of("tool_result"):
            self._result(record, block, at)
        match kind:
            case UserKind.PROMPT:
                self._starts.note_prompt(record, record_id, at)
            case UserKind.INTERRUPT:
                self.turns.end(Outcome.INTERRUPTED, at)
            case UserKind.SUMMARY:
                self.turns.note(Compaction(record_id, at, "\n".join(record.texts)))
            case UserKind.ECHO:
                self._endings.end_if_stopped()
                if record.texts[0].lstrip().startswith(("<command-name>", "<bash-input>")):
                    self._starts.held_back = Prompt(record_id, at, records.typed_text(record))
                self._starts.note_output(record, record.texts[0], record_id, at)
            case UserKind.NOTE:
                self._endings.note_harness_text(record)
            case UserKind.UNANSWERED_NOTICE:
                text = records.typed_text(record)
                self.turns.note(Prompt(record_id, at, text, by_user=False))
                if "before the previous session ended" in text:
                    self.turns.leave()
                self._jobs.note_notifications(text)
        self._note_asides(asides.in_user(record, kind, record_id, at), at)

    def _result(self, record: Record, block: dict[str, Any], at: float | None) -> None:
        result, turn = calls.result_in(block, at), self.turns.current
        call_id, text = result.id, result.text
        call = turn.pending.get(call_id) if turn else None
        if turn and turn is self._starts.copied and not call:  # The lines between were not read.
            self.turns.conclude(Evidence.NEXT_PROMPT)
        self.turns.result(result)
        if subagent := calls.subagent_in(record):
            self.turns.note(Delegation(call_id, subagent))
        self._jobs.note_result(record, call_id, call, text, at)
        if turn and call:
            calls.note_effects(turn, call, record, block)
            misfits = call.name == "StructuredOutput" and block.get("is_error")
            self._endings.limits.misfit = clip(text, 1000) if misfits else None
        if record.tool_ends_turn or self._endings.is_halted:
            self._endings.halt()

    def _assistant(self, record: Record, record_id: str, at: float | None) -> None:
        body = record.message or records.Body()
        if record.request_session_id not in (None, record.session_id):
            if not self._starts.is_subagent:
                self._learn(forked_from=record.request_session_id)
            turn = self._starts.note_copied_reply(record, record_id, at)
            for block in record.blocks_of("tool_use"):
                self.turns.call(call := calls.call_in(block, at))
                calls.note_call(turn, call, record)  # The turn may go on in this session.
        elif record.is_api_error_message:
            in_copies = self.turns.current is self._starts.copied
            if self._starts.held_back or (record.has_moved and in_copies):
                self._starts.note_reply(record, record_id, at)
            self._endings.fail(record, body, at)
        elif body.model != "<synthetic>" and not record.is_aborted_mid_stream:
            self._reply(record, body, record_id, at)
        else:
            self._note_asides(asides.in_broken_reply(record, record_id, at), at)

    def _reply(self, record: Record, body: records.Body, record_id: str, at: float | None) -> None:
        turn = self._starts.note_reply(record, record_id, at)
        self._learn(model=body.model)
        self._attachments.note_reply(at)
        if isinstance(body.usage, dict):
            self._endings.limits.last_usage = body.usage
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

    def _system(self, record: Record, record_id: str, at: float | None) -> None:
        match record.subtype:
            case "turn_duration":
                self._endings.note_end_record(record, at)
            case "stop_hook_summary" if turn := self.turns.current:
                self._endings.note_stop_hooks(turn, record)
            case "away_summary":
                self._endings.end_if_stopped()
            case "local_command":
                self._starts.note_output(record, text_of(record.content), record_id, at)
                self._note_asides(
                    asides.in_echo(record, text_of(record.content), record_id, at), at
                )
            case None:
                self._note_asides(asides.in_hook_report(record, record_id, at), at)
            case "informational" if record.prompt_submit_ending:
                self._starts.note_refused_prompt(record, record_id, at)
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
                    prompt = Prompt(record_id, at, typed, by_user)
                    self.turns.prompt(records.as_peers(prompt, attachment.origin))
                self._jobs.note_prompt(record, text, at)
            case "structured_output" if turn:
                turn.answer = msgspec.json.encode(attachment.data).decode()
            case "hook_stopped_continuation":
                self._endings.halt()
            case "max_turns_reached":
                self._endings.reach_turn_limit(attachment.max_turns, at)
            case "budget_usd":
                self._endings.limits.note_budget(attachment)
            case "session_cron_carry":
                self._jobs.keep_timers(attachment.tasks, attachment.wakeup)
            case "goal_status":
                self._endings.note_goal(is_met=bool(attachment.met))
