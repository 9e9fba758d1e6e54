"""Which turns of a session were taken back, for the agents that leave them in the transcript."""

from array import array
from typing import NamedTuple

from watchd.model import Rewind

#: Stands for the start of the session, where a turn's number is wanted.
START = -1
_HASH_BYTES = 8


class _Turn(NamedTuple):
    prompt_id: str
    #: The number of the turn that it goes on from.
    base: int


class Branches:
    """Turns are numbered as they are written, and each goes on from an earlier one."""

    def __init__(self) -> None:
        self._turns: list[_Turn] = []
        #: The turn that the next one will go on from.
        self.latest = START

    def begin(self, prompt_id: str) -> int:
        self._turns.append(_Turn(prompt_id, self.latest))
        self.latest = len(self._turns) - 1
        return self.latest

    def standing(self) -> list[int]:
        """The turns that the agent still sees, the latest first."""
        numbers, number = [], self.latest
        while number != START:
            numbers.append(number)
            number = self._turns[number].base
        return numbers

    def go_on_from(self, number: int) -> Rewind:
        self.latest = number
        standing, ids = set(self.standing()), [*(turn.prompt_id for turn in self._turns), ""]
        dropped = (each for each in range(len(self._turns)) if each not in standing)
        return Rewind(tuple((ids[each], ids[each + 1]) for each in dropped))

    def drop_last(self, count: int) -> Rewind:
        return self.go_on_from(next(iter(self.standing()[max(count, 0) :]), START))

    def drop_from(self, prompt_id: str) -> Rewind:
        """Drops nothing more if no turn that stands has that prompt."""
        turns = map(self._turns.__getitem__, self.standing())
        bases = (turn.base for turn in turns if turn.prompt_id == prompt_id)
        return self.go_on_from(next(bases, self.latest))


class RecordTree:
    """For a format in which each record names the one that it follows.

    Only a prompt counts as going back. Within a turn, parallel calls and late records branch too.
    """

    def __init__(self) -> None:
        self._branches = Branches()
        # Each record's hash and turn take twelve bytes, because a transcript can hold millions.
        self._hashes, self._turn_numbers = bytearray(), array("i")
        self._last_id = ""

    def note_record(self, record_id: str, parent_id: object) -> None:
        known = self._turn_of(parent_id)
        self._add(record_id, self._branches.latest if known is None else known)

    def note_prompt(self, record_id: str, parent_id: object, *, is_first: bool) -> Rewind | None:
        """``is_first``: it says that no turn comes before it. A missing parent does not say so."""
        branches, rewind = self._branches, None
        base = START if is_first else self._turn_of(parent_id)
        if base is not None and base != branches.latest:
            rewind = branches.go_on_from(base)
        elif base is None and parent_id:  # It may lie before the place where decoding began.
            rewind = branches.go_on_from(branches.latest)
        self._add(record_id, branches.begin(record_id))
        return rewind

    def _add(self, record_id: str, turn_number: int) -> None:
        self._hashes += hash(record_id).to_bytes(_HASH_BYTES, signed=True)
        self._turn_numbers.append(turn_number)
        self._last_id = record_id

    def _turn_of(self, record_id: object) -> int | None:
        if not (record_id and isinstance(record_id, str)):
            return None
        if record_id == self._last_id:
            return self._turn_numbers[-1]
        at = self._hashes.rfind(hash(record_id).to_bytes(_HASH_BYTES, signed=True))
        return None if at < 0 else self._turn_numbers[at // _HASH_BYTES]
