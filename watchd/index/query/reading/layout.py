"""The order in which a session is read, with the ends of the turns that did not complete."""

from bisect import bisect_left
from collections.abc import Container, Mapping
from typing import Any, cast

from watchd.api.history import MessageInfo
from watchd.index.storage.notes import End, Notes
from watchd.index.storage.schema import Role, Row
from watchd.model import Outcome

#: Ends are numbered from above this, so that messages have the same sequences without them.
_BEFORE_ENDS = 100_000_000
_UNEXPLAINED = {
    Outcome.FAILED: "The turn failed.",
    Outcome.REFUSED: "The model refused to answer.",
    Outcome.INTERRUPTED: "The turn was interrupted.",
}


class Layout:
    """The keys of a session's rows and ends, and what is known of each beyond its text."""

    def __init__(
        self,
        orders: list[tuple[float, int]],
        notes: Notes,
        first_key: int = 0,
        calls: Mapping[int, int] = {},
        failed_calls: Container[int] = (),
    ) -> None:
        """``orders`` has each row's order and key, and ``calls`` the key of each result's call."""
        #: The key of each end.
        self.ends: dict[int, End] = dict(enumerate(notes.ends, first_key + _BEFORE_ENDS + 1))
        self.calls, self._failed_calls = calls, failed_calls
        placed = sorted(orders + [(end.after, key) for key, end in self.ends.items()])
        self._rewound: set[int] = set()
        for before, last in notes.rewound:
            first, stop = (bisect_left(placed, (each, 1 << 63)) for each in (before, last))
            self._rewound.update(key for _, key in placed[first:stop])
        self.keys = [key for _, key in placed]
        if calls:
            rank = {key: number for number, key in enumerate(self.keys)}
            self.keys.sort(key=lambda key: (rank.get(calls.get(key, key), rank[key]), key in calls))

    def row_of_end(self, key: int) -> Row:
        end = self.ends[key]
        return Row(key, Role.SYSTEM, end.at, 0, end.reason or _UNEXPLAINED[end.outcome])

    def mark(self, message: MessageInfo, key: int) -> MessageInfo:
        if end := self.ends.get(key):
            message["outcome"] = cast(Any, end.outcome.value)
        if key in self._failed_calls:
            message["is_error"] = True
        if key in self._rewound:
            message["rewound"] = True
        return message
