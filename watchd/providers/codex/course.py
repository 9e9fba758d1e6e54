"""What a Codex rollout says of rewinds, subagents and failed calls. Only readers need it."""

from watchd.model import Delegation
from watchd.providers.codex.records import Payload, ThreadItem
from watchd.providers.kit.branches import START, Branches
from watchd.providers.turns import Turns

_FAILED = ("failed", "declined")


class Course:
    """Is told of prompts, items and the heads of later files."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._branches = turns, Branches()
        #: The ordinal of each turn's prompt.
        self._ordinals: list[int] = []
        self._failed_calls: set[str] = set()

    def drop_history(self) -> None:
        self._branches, self._ordinals = Branches(), []

    def note_prompt(self, prompt_id: str, ordinal: object) -> None:
        """The first of a turn."""
        self._branches.begin(prompt_id)
        self._ordinals.append(ordinal if isinstance(ordinal, int) else 0)
        self._failed_calls.clear()

    def note_next_file(self, first_ordinal: object) -> None:
        """A rewind begins a new file, which numbers its lines from where the old one is cut."""
        if isinstance(first_ordinal, int):
            earlier = (x for x in self._branches.standing() if self._ordinals[x] < first_ordinal)
            self._turns.note(self._branches.go_on_from(next(earlier, START)))

    def note_rollback(self, event: Payload) -> None:
        """Older versions rewind within the file."""
        if isinstance(event.num_turns, int):
            self._turns.note(self._branches.drop_last(event.num_turns))

    def note_item(self, item: ThreadItem) -> None:
        """An item has its call's id, and comes before the output."""
        if item.status in _FAILED:
            self._failed_calls.add(str(item.id))
        if item.type == "SubAgentActivity" and item.kind == "started":
            self.note_spawn(item.id, item.agent_thread_id)
        elif item.tool == "spawn_agent" and isinstance(item.receiver_thread_ids, list):
            self.note_spawn(item.id, next(iter(item.receiver_thread_ids), None))

    def note_spawn(self, call_id: object, thread_id: object) -> None:
        if isinstance(call_id, str) and isinstance(thread_id, str):
            self._turns.note(Delegation(call_id, thread_id))

    def has_failed(self, call_id: str) -> bool:
        return call_id in self._failed_calls
