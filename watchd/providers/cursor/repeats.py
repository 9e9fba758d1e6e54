"""Leaving out the copy in a transcript that has been appended to itself. No I/O.

Lines have no ids, so a copy is known by repeating every line before it, from the first on. With one
prompt that proves nothing, since the user may have asked again and got the same reply.
"""

import msgspec

from watchd.providers.cursor.chat import asked_in
from watchd.util.wire import Json


def is_mark(line: Json) -> bool:
    return line.get("type") == "turn_ended"


class Repeats:
    """Is given a transcript's lines in order, and gives back those that are no copy."""

    def __init__(self) -> None:
        #: Those of the lines given back, but for end marks, which come and go.
        self._hashes: list[int] = []
        self._prompts: set[int] = set()
        self._times: list[float] = []
        #: The lines that may be the beginning of a copy, and how many of them are no marks.
        self._held: list[Json] = []
        self._matched = 0

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def add(self, line: Json) -> list[Json]:
        if is_mark(line):
            if not self._held:
                return [line]
            self._held.append(line)
            return []
        if len(self._prompts) > 1 and _hash_of(line) == self._hashes[self._matched]:
            self._held.append(line)
            self._matched += 1
            if self._matched == len(self._hashes):
                self._held, self._matched = [], 0
            return []
        return [*self.release(), *self.add(line)] if self._held else [self._keep(line)]

    def at_end(self) -> list[Json]:
        """What is held is a prompt that was given again, unless its time shows a copy under way."""
        is_copy = bool(self._times) and self._times[0] < self._times[-1]
        return [] if is_copy else self.release()

    def release(self) -> list[Json]:
        held, self._held, self._matched = self._held, [], 0
        return [line if is_mark(line) else self._keep(line) for line in held]

    def _keep(self, line: Json) -> Json:
        self._hashes.append(_hash_of(line))
        if (asked := asked_in(line)) and "<user_info>" not in asked[0]:
            self._prompts.add(self._hashes[-1])
            if asked[1] and (self._times or len(self._prompts) == 1):
                self._times.append(asked[1])
        return line


def _hash_of(line: Json) -> int:
    return hash(msgspec.json.encode(line))
