"""Codex's rollout lines to entries. specs/codex.md gives the format."""

import re

from watchd.model import Compaction, Failure, Message, Outcome, Prompt, ToolResult, Unknown, Usage
from watchd.providers.codex import asides, calls, errors, jobs, records
from watchd.providers.codex.actions import CodexTurns
from watchd.providers.codex.course import Course
from watchd.providers.codex.effects import EffectTracker, shows_failure
from watchd.providers.codex.origins import CopiedHistory, Origins, Review, follows_turn, trigger_of
from watchd.providers.codex.records import BareLine, Payload, RolloutLine, ThreadItem
from watchd.providers.kit.decoding import Decoder, count_of, dig, parse_version, text_of
from watchd.providers.turns import Turn
from watchd.tail.records import embedded_json

# The first versions known to do each thing.
_WRITES_CALLS_AT_ONCE = (0, 41)
_MARKS_TURNS = (0, 120)
_STATES_ERRORS = _LOCKS = (0, 177)

_INJECTED = ("<user_instructions>", "<environment_context>", "# AGENTS.md instructions")


class CodexDecoder(Decoder[RolloutLine]):
    """Starts and ends turns by the rollout's own events, and skips what a fork has copied."""

    job_markers = jobs.MARKERS
    parse = staticmethod(records.parse)
    time_of = staticmethod(records.time_of)

    def __init__(self) -> None:
        super().__init__()
        self.turns: CodexTurns = CodexTurns()
        self._release: tuple[int, ...] = ()
        self._copies = CopiedHistory(Payload())
        #: The rollout is of the oldest kind, whose lines have no envelope.
        self._bare = False
        self._here = ""
        self._at: float | None = None
        self._resets_at: float | None = None
        self._error: Payload | None = None
        self._prompted = False
        #: The model's last reply was one that ``task_complete`` does not quote.
        self._unquoted = False
        #: The version that began the current turn says so when a turn fails.
        self._states_errors = False
        self._jobs, self._effects = jobs.CodexJobs(self.turns), EffectTracker()
        self._origins, self._asides = Origins(self.turns), asides.Asides(self.turns)
        self._course = Course(self.turns)
        self._part: int | None = None
        self._ordinal: object = None

    def starts_turn(self, record: RolloutLine) -> bool:
        if record.payload is None:
            return False
        if isinstance(record, BareLine):
            return self._bare and record.payload.role == "user"
        kind = str(record.payload.type)
        if kind == "task_started":  # A reviewer's start, which has only a parent, is passed on.
            return bool(trigger_of(record.payload) or not follows_turn(record.payload))
        if isinstance(item := record.payload.item, ThreadItem):
            return bool(item.type == "EnteredReviewMode")
        return kind == "user_message" and self._release < _MARKS_TURNS

    def drop_history(self) -> None:
        self._course.drop_history()

    def _decode(self, record: RolloutLine, at: float | None, part: int, offset: int) -> None:
        self._here, self._at = f"@{part}:{offset}", at
        self.record_id, self._ordinal = self._here, record.ordinal
        if record.type == "session_meta" and self._part not in (None, part):
            self._course.note_next_file(record.ordinal)
        self._part = part
        self._origins.note_line(record.ordinal)
        payload, bare = record.payload or Payload(), isinstance(record, BareLine)
        if self.in_head and not self._bare and record.type == "session_meta":
            self._describe(payload, bare=bare)
        elif bare and not (self._bare or self.in_head):
            return  # The payload of a line that was cut.
        elif self._copies.covers_line(record.ordinal, payload):
            return
        match record.type:
            case "event_msg":
                self._event(payload)
                self.turns.note_asides(self._asides.in_event(payload, self._here, at))
            case "response_item":
                self.turns.note_asides(self._asides.in_response_item(payload, self._here, at))
                self._response_item(payload, bare=bare)
            case "turn_context":
                self._learn(model=payload.model)
                self.turns.policy = payload.approval_policy
                self.turns.reviewer = payload.approvals_reviewer
                self.turns.directory = text_of(payload.cwd) or None
            case "compacted":
                self.turns.note(Compaction(self._here, at, text_of(payload.message)))
            case other if other not in ("", "session_meta", *records.BOOKKEEPING):
                self.turns.note(Unknown(other))

    def _describe(self, meta: Payload, *, bare: bool) -> None:
        self.in_head = self._bare = bare  # There the directory is still to come.
        self._release = parse_version(str(meta.cli_version))
        self.turns.announced = self._release >= _LOCKS
        self._copies = CopiedHistory(meta)
        self._origins.describe(meta)
        self._learn(
            cwd=meta.cwd,
            branch=dig(meta.git, "branch"),
            version=meta.cli_version,
            parent_id=(parent_id := records.parent_of(meta)),
            forked_from=not parent_id and meta.forked_from_id,
        )

    def _event(self, event: Payload) -> None:
        match event.type:
            case "task_started":
                self._start_task(event)
            case "task_complete" if turn := self._turn_of(event):
                self._complete(turn, event)
            case "turn_aborted" if self._turn_of(event):
                self._end(Outcome.INTERRUPTED)
            case "item_completed" if isinstance(event.item, ThreadItem):
                self._item(event, event.item)
            case "user_message":
                self._prompt(self._here, text_of(event.message))
            case "agent_message" if event.message != "Compact task completed":
                self._say(self._here, text_of(event.message), event)
            case "token_count":
                self._count(event)
            case "error":
                self._error = event
            case "exec_command_end" if event.process_id:
                self.turns.end_job(str(event.process_id))
            case "patch_apply_end" if event.success and self.turns.current:
                self._effects.note_patch(self.turns.current, event.changes)
            case "thread_rolled_back":
                self._course.note_rollback(event)
            case "collab_agent_spawn_end":
                self._course.note_spawn(event.call_id, event.new_thread_id)
            case "thread_goal_updated":
                self._jobs.note_goal(event.goal, self._at)
            case "entered_review_mode" if event.turn_id or self._release >= _MARKS_TURNS:
                self._enter_review(_id_of(event))
            case "exited_review_mode":
                self._origins.exit_review(_id_of(event), event.review_output)

    def _start_task(self, event: Payload) -> None:
        if not self._origins.is_reviewers(event):
            trigger = trigger_of(event)
            turn = self._start(_id_of(event), trigger, marked=True)
            # `/compact` and `!` commands are tasks too. A prompt or work shows that this is a turn.
            turn.tentative = self._origins.may_be_aborted or not trigger
            turn.muted = self._copies.covers_turn(event)
            if trigger == "goal" and not self.turns.headless:
                self._jobs.note_goal_turn(turn, follows_turn=follows_turn(event))
        if event.turn_attribution:  # A current version has resumed the rollout, whatever its own.
            self._states_errors = self.turns.announced = True

    def _start(self, turn_id: str | None, trigger: object = None, *, marked: bool) -> Turn:
        self._error, self._unquoted, self._prompted = None, False, False
        self._states_errors = self._release >= _STATES_ERRORS and not _is_made_up(turn_id)
        self._jobs.note_start(trigger, self._at)
        turn = self.turns.start(turn_id, turn_id or self._here, self._at, marked=marked)
        self.turns.note_start()
        self._origins.note_start(turn, trigger)
        return turn

    def _enter_review(self, turn_id: str | None) -> None:
        turn = self.turns.current
        if not (turn and turn.id == turn_id and turn.marks_success):
            turn = self._start(turn_id, marked=True)
        self._origins.enter_review(turn)

    def _turn_of(self, event: Payload) -> Turn | None:
        """The current turn, unless the event is another's."""
        turn = self.turns.current
        is_its = turn and (None in (turn.id, event.turn_id) or turn.id == event.turn_id)
        return turn if is_its else None

    def _working_turn(self) -> Turn:
        turn = self.turns.current or self._start(None, marked=self._release >= _MARKS_TURNS)
        turn.tentative = False
        return turn

    def _item(self, event: Payload, item: ThreadItem) -> None:
        item_id = self.record_id = f"{event.turn_id}/{item.id}" if item.id else self._here
        turn_id, last = _id_of(event), self.turns.last
        late = last is not None and turn_id is not None and last.turn_id == turn_id
        text = text_of(item.content or item.text)
        match item.type:
            case "UserMessage" if late:  # An item can follow its turn's end, and opens no other.
                self.turns.note(Prompt(item_id, self._at, text))
            case "UserMessage":
                self._prompt(item_id, text, turn_id)
                self._origins.note_prompt(item)
            case "AgentMessage" | "Plan" if not late:
                self._say(item_id, text, item, turn_id)
            case "AgentMessage" | "Plan" if text.strip():
                self.turns.note(Message(item_id, self._at, text, turn_id))
            case "HookPrompt" if self.turns.current:
                self.turns.current.final = self._unquoted = False
            case "EnteredReviewMode":
                self._enter_review(turn_id)
            case "ExitedReviewMode":
                self._origins.exit_review(turn_id, item.review_output)
            case _:
                self._jobs.note_item(item, self._at)
                self._course.note_item(item)
                self.turns.note_item(item, self._at)
                if self.turns.current:
                    self._effects.note_item(self.turns.current, item)

    def _prompt(
        self, prompt_id: str, text: str, turn_id: str | None = None, *, by_user: bool = True
    ) -> None:
        turn = self.turns.current
        if turn is None or not turn.marks_success:
            self._start(turn_id, marked=self._release >= _MARKS_TURNS)
        self._working_turn().tentative = self._origins.may_be_aborted
        text = asides.split_context(text)[1]
        if not self._prompted:
            self._course.note_prompt(prompt_id, self._ordinal)
        self._unquoted, self._prompted = False, True
        self.turns.prompt(Prompt(prompt_id, self._at, text, by_user))

    def _say(
        self, message_id: str, text: str, how: ThreadItem | Payload, turn_id: str | None = None
    ) -> None:
        turn = self._working_turn()
        turn.id = turn.id or turn_id
        self._error, self._unquoted = None, how.type == "Plan" or not text.strip()
        if text.strip():
            final = how.phase != "commentary" and how.delivery != "async"
            message = Message(message_id, self._at, text, turn.id)
            self.turns.say(message, final=final and not self._hides_calls(turn))
        elif self.turns.headless:
            turn.answer = ""  # `codex exec` gives its last message, even an empty one.

    def _response_item(self, item: Payload, *, bare: bool) -> None:
        match item.type:
            case "function_call" | "custom_tool_call" | "local_shell_call":
                if self.turns.current or not self.turns.last:  # Otherwise it is late.
                    self._working_turn()
                self.turns.call(call := calls.call_in(item, self._here, self._at))
                self.turns.note_namespace(call, item.namespace)
                self._jobs.note_call(call)
            case "function_call_output" if records.is_peer_message(item):
                self._prompt(self._here, text_of(item.output), by_user=False)
            case "function_call_output" | "custom_tool_call_output":
                self._output(item)
            case "agent_message" if self.turns.current and not self._prompted:
                self._prompt(self._here, text_of(item.content), by_user=False)
            case "agent_message":
                said = Prompt(self._here, self._at, text_of(item.content), by_user=False)
                self.turns.note_asides([said])
            case "message" if bare:
                self._bare_message(item.role, text_of(item.content))
            case "message" if item.role == "user":
                self._jobs.note_injected(text_of(item.content))
            case "message" if item.role == "assistant":
                # Where calls reach the disk only once they return, this shows that none runs.
                if (turn := self.turns.current) and self._hides_calls(turn):
                    turn.final = text_of(item.content) == turn.answer

    def _hides_calls(self, turn: Turn) -> bool:
        return () < self._release < _WRITES_CALLS_AT_ONCE and not turn.marks_success

    def _output(self, item: Payload) -> None:
        text, call_id = text_of(item.output), str(item.call_id)
        call = self.turns.current.pending.get(call_id) if self.turns.current else None
        self._jobs.note_output(text, call, self._at)
        if item.name == "goal_objective" and self.turns.running:
            self._jobs.note_objective(text, self._at)
        failed = self._course.has_failed(call_id) or shows_failure(text)
        if text.startswith('{"output":'):  # Older versions wrap it, with the exit code.
            text = text_of(dig(embedded_json(text), "output")) or text
        if call and self.turns.current:
            self.turns.note_output(call, text)
            self._effects.note_output(self.turns.current, text, call, self.details.cwd)
        self.turns.result(ToolResult(call_id, self._at, asides.unescape(text), failed))
        self._unquoted = False

    def _bare_message(self, role: object, text: str) -> None:
        if role == "assistant":
            self._say(self._here, text, Payload())
        elif role == "user" and not text.startswith(_INJECTED):
            self.in_head, self._bare = False, True
            self._prompt(self._here, text)
        elif directory := re.search(r"<cwd>(.*?)</cwd>|Current working directory: (.*)", text):
            self._learn(cwd=self.details.cwd or directory[1] or directory[2])

    def _count(self, event: Payload) -> None:
        if usage := dig(event.info, "last_token_usage"):
            spent = count_of(usage, "input_tokens"), count_of(usage, "output_tokens")
            total = count_of(dig(event.info, "total_token_usage"), "total_tokens")
            self.turns.note(Usage(str(total or self._here), *spent))
        self._resets_at = errors.next_reset(event.rate_limits, self._at, self._resets_at)

    def _complete(self, turn: Turn, event: Payload) -> None:
        turn.id = turn.id or _id_of(event)
        if answer := text_of(event.last_agent_message):
            turn.answer = answer
        if event.error:
            message = text_of(dig(event.error, "message") or event.error)
            self._fail(message, dig(event.error, "codex_error_info"))
        elif self._error and not (answer or self._states_errors):
            self._fail(text_of(self._error.message), self._error.codex_error_info)
        elif (
            answer
            or self._states_errors
            or self._unquoted
            or self._origins.review is Review.DELIVERED
            or (turn.stopped and _is_made_up(turn.id))
        ):
            self._end(Outcome.COMPLETED)
        else:
            self._end(Outcome.FAILED, errors.NO_ANSWER, reason="no_reply")

    def _fail(self, message: str, code: object) -> None:
        failure = errors.failure_of(message, code, self._at, self._resets_at)
        self._end(Outcome.FAILED if failure else Outcome.REFUSED, failure)

    def _end(
        self, outcome: Outcome, failure: Failure | None = None, reason: str | None = None
    ) -> None:
        if outcome is not Outcome.COMPLETED:  # Codex then pauses or blocks the goal.
            self.turns.jobs.pop(jobs.GOAL, None)
        self.turns.end(outcome, self._at, failure, reason)
        self._origins.review = None
        if self.turns.headless:  # The run exits now, and ends whatever it has started.
            self.turns.jobs.clear()


def _id_of(event: Payload) -> str | None:
    return None if event.turn_id is None else str(event.turn_id)


def _is_made_up(turn_id: str | None) -> bool:
    """Migration puts marks of its own around old turns, the failed ones too."""
    return str(turn_id).startswith("rollout-")
