"""Keeping a session's notes up to date as it is read."""

from collections.abc import Iterable, Sequence

from watchd.index.ingest.matching import Drafts
from watchd.index.storage.entries import identity_of_call
from watchd.index.storage.notes import End, Notes
from watchd.index.storage.schema import Document, Row
from watchd.model import Delegation, Details, Outcome, Prompt, Rewind, ToolResult, TurnEnd
from watchd.providers.reading import Located
from watchd.providers.turns import Evidence, Turns
from watchd.tail.records import scrub
from watchd.util.text import clip

_LONGEST_REASON = 2000


class NoteTaker:
    """Lasts as long as the reader whose records it is given."""

    def __init__(self, document: Document, *, from_start: bool) -> None:
        old = Notes.unpack(document.notes)
        self.from_start = from_start
        self._notes = Notes() if from_start else old
        self._replaced = old if from_start else Notes()
        #: The order of the last row, and for each prompt that of the row before it.
        self._order = 0.0 if from_start else document.next_sequence - 1.0
        self._before_prompt: dict[str, float] = {}
        self._follows_pruned = False

    def can_take(self, located: Sequence[Located]) -> bool:
        """A rewind can reach any turn, so it is understood only by who has read them all."""
        entries = (entry for record in located for entry in record.entries)
        return self.from_start or Rewind not in map(type, entries)

    def take(self, located: Sequence[Located], drafts: Drafts) -> None:
        """``drafts`` have become rows."""
        by_entry = {id(draft.entry): draft for draft in drafts}
        for record in located:
            for entry in record.entries:
                if type(entry) is Prompt:
                    self._before_prompt[entry.id] = self._order
                if draft := by_entry.get(id(entry)):
                    self._order, self._follows_pruned = draft.order, draft.is_pruned
                elif type(entry) is TurnEnd:
                    if (end := self._end_of(entry)) and end not in self._notes.ends[-1:]:
                        self._notes.ends.append(end)
                elif type(entry) is ToolResult and entry.is_error:
                    self._notes.silent_failures.append((identity_of_call(entry), self._order))
                elif type(entry) is Delegation:
                    self._notes.subagents[entry.call_id] = entry.session_id
                elif type(entry) is Rewind and self.from_start:
                    self._rewind(entry)

    def keep_those_of(self, lost: Iterable[Row]) -> None:
        """The old notes on rows that no file holds any longer could not be found again."""
        notes, old, orders = self._notes, self._replaced, {row.order for row in lost}
        found = {(end.at, end.outcome) for end in notes.ends if end.at}
        kept = [x for x in old.ends if x.after in orders and (x.at, x.outcome) not in found]
        notes.ends = sorted(kept + notes.ends, key=lambda end: end.after)
        notes.rewound += (each for each in old.rewound if each[1] in orders)
        self._replaced = Notes()

    def pack(self, details: Details, turns: Turns, tombstones: frozenset[int]) -> bytes | None:
        """The notes as they stand where the reader is."""
        notes = self._notes
        notes.forked_from = details.forked_from or notes.forked_from
        notes.started_by = details.started_by or notes.started_by
        if_gone = turns.inferred_end(Evidence.AGENT_GONE)
        end = self._end_of(if_gone) if if_gone and not turns.moved_to else None
        notes.is_open = end is not None
        notes.proposed = end if turns.running and turns.running.proposal else None
        if tombstones:
            notes.forget_reasons(tombstones)
        return notes.pack()

    def _end_of(self, end: TurnEnd) -> End | None:
        if end.outcome is Outcome.COMPLETED or self._follows_pruned:
            return None
        reason = scrub(clip(end.failure.message, _LONGEST_REASON)) if end.failure else ""
        return End(self._order, end.at, end.outcome, reason)

    def _rewind(self, rewind: Rewind) -> None:
        orders = self._before_prompt | {"": self._order}
        known = (each for each in rewind.turns if orders.keys() >= set(each))
        self._notes.rewound = [(orders[first], orders[following]) for first, following in known]
