"""Telling the records that a resume or a compaction appends again."""

from collections import defaultdict
from collections.abc import Callable, Iterable

Lookback = Callable[[], Iterable[str]]


class Repeats:
    """The ids that a reader has seen. A repeat keeps its time, so a newer record cannot be one.

    Reading may begin at any turn in a file. Fetching the ids before that place means reading all
    of it, so that waits until a record is old enough to have been there.
    """

    def __init__(self, *, from_start: bool) -> None:
        #: The newest time seen, in milliseconds.
        self.newest = 0
        self.first_id: str | None = None
        self._first = 0
        self._ties_count = False
        self._complete = from_start
        # A set at eight bytes a member, because a transcript can hold millions.
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def resume(self, newest: int) -> None:
        """Replaying is over. From now on a record as old as the first may be a repeat too."""
        self.newest, self._ties_count = max(self.newest, newest), True

    def is_repeat(self, identity: str, at: float | None, earlier: Lookback | None) -> bool:
        """With no ``earlier``, a record that is old enough is taken for a repeat."""
        time = round((at or 0) * 1000)
        if time <= self.newest:
            is_early = time <= self._first if self._ties_count else time < self._first
            if is_early and not self._complete:
                if earlier is None:
                    return time > 0
                for known in earlier():
                    self._add(known)
                self._complete = True
            if self._has(identity):
                return True
        if self.first_id is None:
            self.first_id, self._first = identity, time
        self.newest = max(self.newest, time)
        self._add(identity)
        return False

    def _add(self, identity: str) -> None:
        code = hash(identity).to_bytes(8, signed=True)
        self._buckets[code[-1]] += code

    def _has(self, identity: str) -> bool:
        code = hash(identity).to_bytes(8, signed=True)
        return code in self._buckets[code[-1]]
