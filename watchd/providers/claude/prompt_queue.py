"""How many prompts wait for a turn of Claude Code's."""

from watchd.providers.claude.records import NOTIFICATION, Record, tag_text
from watchd.providers.kit.decoding import text_of
from watchd.providers.turns import Turns


class PromptQueue:
    """Keeps ``turns.queued`` and ``turns.taken`` up to date from the queue's records."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        #: Something has left the queue, and no turn has started since.
        self.has_given = False
        self.ends_with_notification = False
        self._ends_with_command = False
        self._tools_used: object = None
        #: The jobs that a person stopped. Word of that waits for the next turn, and starts none.
        self._stopped_jobs: set[str] = set()

    def note_operation(self, record: Record) -> None:
        turns, content = self._turns, text_of(record.content)
        if record.operation == "enqueue":
            self.ends_with_notification = content.startswith(NOTIFICATION)
            self._ends_with_command = content.startswith("/")
            if record.stopped_task_id:
                self._stopped_jobs.add(str(record.stopped_task_id))
            elif not (turns.left and self.ends_with_notification):  # Of a job killed at exit.
                turns.queued += 1
        elif record.operation == "dequeue":  # It is written even before the last turn's end.
            turns.taken += 1
            turns.queued, self.has_given = max(turns.queued, turns.taken), True
        elif record.operation != "remove":
            turns.queued = turns.taken
        elif tag_text(content, "task-id") not in self._stopped_jobs:
            turns.queued = max(turns.taken, turns.queued - 1)

    def shows_command_at_work(self, tools_used: Record, *, is_first: bool) -> bool:
        """A headless run writes a skill that forks only as it ends. Its tools show it earlier."""
        before, self._tools_used = self._tools_used, tools_used.tools
        has_grown = before != tools_used.tools and (is_first or before is not None)
        return has_grown and self._ends_with_command and self._turns.taken > 0

    def note_uptake(self, record: Record) -> None:
        """What has left the queue is still to be done until its own record is there."""
        precedes_prompt = record.is_meta and not (record.turn_origin or record.origin)
        is_user = record.type == "user" and not record.blocks_of("tool_result")
        has_joined = record.attachment and record.attachment.type == "queued_command"
        is_handled = record.subtype == "local_command" or record.prompt_submit_ending
        if (is_user and not precedes_prompt) or has_joined or is_handled:
            self._turns.queued, self._turns.taken = self._turns.queued - self._turns.taken, 0
