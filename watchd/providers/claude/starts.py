"""Which records start a turn of Claude Code's, which join one, and which are a fork's copies."""

from watchd.model import Outcome, Prompt
from watchd.providers.claude import calls, records
from watchd.providers.claude.endings import Endings
from watchd.providers.claude.jobs import ClaudeJobs, is_notification
from watchd.providers.claude.prompt_queue import PromptQueue
from watchd.providers.claude.records import Record
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turn, Turns

# The first versions known to do each thing.
_RECORDS_QUEUE = (2, 1)
_MARKS_SUCCESS = (2, 1, 126)
_TOGETHER_SECONDS = 1.0


class Starts:
    """Is told of prompts, commands and replies, and starts the turn that each belongs to."""

    def __init__(self, turns: Turns, jobs: ClaudeJobs, queue: PromptQueue, ends: Endings) -> None:
        self._turns, self._jobs, self._queue, self._endings = turns, jobs, queue, ends
        self.is_subagent = False
        #: When the file was begun, if it says. A fork's copies are older.
        self._begun_at = 0.0
        #: A fork lists its prompts first, and only the last of them is its own.
        self._listed_prompts: list[object] = []
        #: What becomes the turn's prompt if the model answers it.
        self.held_back: Prompt | None = None
        #: The turn that a fork has copied from its source, while more of it may follow.
        self.copied: Turn | None = None
        #: The turn's prompt is a command that the harness carries out by itself.
        self._is_command = False
        #: A turn of that kind whose prompt is still to be written.
        self._unprompted: Turn | None = None
        self._headless: bool | None = None

    def note_head(self, record: Record, at: float | None) -> None:
        """One of the file's records up to its first of the conversation."""
        if record.type in records.CONVERSATION:
            self.is_subagent = bool(record.is_sidechain)
            # A session that begins with the echo of /clear may have the team of the one before.
            self._jobs.teammates.may_exist = bool(record.is_meta and not record.turn_origin)
            if record.has_moved:
                self._listed_prompts.append(record.uuid)
        elif record.type == "queue-operation":
            self._begun_at = self._begun_at or at or 0.0
        elif record.snapshot:
            self._listed_prompts.append(dig(record.snapshot, "messageId"))

    def note_tools(self, record: Record, record_id: str, *, is_first: bool) -> None:
        is_at_work = self._queue.shows_command_at_work(record, is_first=is_first)
        if is_at_work and not self._turns.current:
            turn = self._unprompted = self._start(record, None, record_id, self._turns.latest_at)
            turn.subagents.append(calls.ANY_SUBAGENT)
            self._is_command = self._turns.headless = self._turns.records_queue = True

    def note_prompt(self, record: Record, record_id: str, at: float | None) -> None:
        text = records.typed_text(record)
        is_notice = is_notification(record, text)
        if text.startswith(("<bash-stdout>", "<local-command-stdout>")) and self.held_back:
            text = self.held_back.text
        turn = self._turn_joined_by(record, at, is_notice=is_notice)
        if turn is None:
            cause = self._jobs.cause_of(record, text)
            turn = self._start(record, record_id, record_id, at)
            turn.trigger, turn.muted = cause, self.is_subagent and text == "Warmup"
            turn.tentative = self._seems_copied(record, record_id, at)
            self._is_command = text.startswith("/") and not record.turn_origin
        elif not turn.worked:
            turn.id = record_id
        origin = record.turn_origin or dig(record.origin, "kind")
        by_user = records.is_users(text, origin) and not record.is_meta
        prompt = Prompt(record_id, at, records.without_paste_marks(text), by_user)
        prompt = records.as_peers(prompt, record.origin)
        if turn.tentative:
            self.held_back = prompt
            self._endings.limits.spent_before = None
        else:
            self._turns.prompt(prompt)
        self._jobs.note_prompt(record, text, at)
        if self._jobs.teammates.may_exist:
            turn.marks_success = False

    def note_output(self, record: Record, text: str, record_id: str, at: float | None) -> None:
        """A command's output is an answer only if the command was the prompt."""
        if (output := records.output_in(text)) is None:
            return
        if (turn := self._turns.running) and self._is_command and not turn.worked:
            self._jobs.note_command(record, at)
            turn.answer = output
            turn.subagents = turn.subagents or [calls.ANY_SUBAGENT]
            self._turns.end(Outcome.COMPLETED, at)
        elif self._queue.has_given and self._is_headless(record):
            command = self.held_back or Prompt(record_id, at, "")
            turn = self._start(record, command.id, command.id, command.at)
            # The model may yet answer it, so this is only where the turn can stop.
            turn.answer = "" if output.startswith("Compacted") else output
            turn.final = True
        else:
            self._jobs.note_command(record, at)

    def note_refused_prompt(self, record: Record, record_id: str, at: float | None) -> None:
        """A hook has refused a prompt. A headless run calls that success, with the hook's words."""
        turn = self._turns.running if dig(record.prompt_submit_ending, "promptKept") else None
        if self._is_headless(record):
            turn = turn or self._start(record, record_id, record_id, at)
        if turn:
            turn.answer, turn.final, turn.marks_success = text_of(record.content), True, False

    def note_reply(self, record: Record, record_id: str, at: float | None) -> Turn:
        prompt, turn = self.held_back, self._turns.current
        if turn and turn is self.copied:  # The copies stopped in mid-turn, and this is no copy.
            if record.has_moved:
                turn.muted, self.copied = False, None
                turn.pending.clear()
                turn.unconfirmed_edits.clear()
            else:
                turn = None
        elif turn and not turn.tentative:
            prompt = None
        turn = turn or self._start(record, prompt.id if prompt else None, record_id, at)
        turn.tentative, turn.worked = False, True
        self.held_back = None
        self._endings.go_on(turn)
        if prompt:
            self._turns.prompt(prompt)
        return turn

    def note_copied_reply(self, record: Record, record_id: str, at: float | None) -> Turn:
        self.copied = self._turns.current or self._start(record, None, record_id, at)
        self.copied.muted, self.held_back = True, None
        return self.copied

    def _turn_joined_by(self, prompt: Record, at: float | None, *, is_notice: bool) -> Turn | None:
        """Prompts that waited together share a turn, as do the two that open a workflow's agent."""
        if (turn := self._turns.running) is None or turn.final or self._turns.left:
            return None
        if turn is self._unprompted:
            # A fork's copies may follow its list of tools, which then showed nothing.
            self._unprompted, turn.muted = None, self._seems_copied(prompt, str(prompt.uuid), at)
            return None if turn.muted else turn
        if self.is_subagent:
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
        if (before := self._turns.current) and self._turns.moved_to:
            before.muted = True  # It ends in the session that it moved to.
        elif before and before.stopped and before.marks_success and not self._turns.left:
            # A lead puts off its end record. Elsewhere the lack of one shows a kill.
            has_team = records.is_teammates(records.typed_text(record))
            before.marks_success = not has_team
            self._jobs.teammates.may_exist |= has_team
        self.held_back, self._is_command, self._queue.has_given = None, False, False
        marked = record.entrypoint == "cli" and record.release >= _MARKS_SUCCESS
        marked = marked and not (self.is_subagent or self._jobs.teammates.may_exist)
        turn = self._turns.start(turn_id, last_entry_id, at, marked=marked)
        self._endings.go_on(turn)
        self._turns.headless = self._is_headless(record)
        self._turns.records_queue = record.release >= _RECORDS_QUEUE
        return turn

    def _is_headless(self, record: Record) -> bool:
        """Whoever starts the program may name any entry point, but only a terminal says `cli`."""
        if record.prompt_source in ("sdk", "typed", "queued"):
            self._headless = record.prompt_source == "sdk"
        if record.entrypoint in ("cli", None):
            return False
        return self._headless is not False
