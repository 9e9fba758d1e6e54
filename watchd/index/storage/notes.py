"""What the index knows of a session's course, beside its rows.

None of it is a row, so none of it takes a sequence from a message.
"""

import msgspec
from msgspec import Struct

from watchd.index.storage.entries import identity_of
from watchd.model import Outcome


class End(Struct, frozen=True, array_like=True):
    """The end of a turn that did not complete."""

    #: The order of the row that it follows.
    after: float
    at: float | None
    outcome: Outcome
    #: The agent's own words, if it gave any.
    reason: str = ""


class Notes(Struct, omit_defaults=True):
    """A document's ``notes``."""

    ends: list[End] = []
    #: The last turn has no end yet. If it gets none, it did not complete.
    is_open: bool = False
    #: How that turn ends, if its last record says so and nothing more is written.
    proposed: End | None = None
    #: For each stretch that was taken back, the orders of the row before it and of its last.
    rewound: list[tuple[float, float]] = []
    #: For each failed result with no text, its call's identity and the order of the row before it.
    silent_failures: list[tuple[int, float]] = []
    #: The id of each call that started a subagent, and that of the subagent's session.
    subagents: dict[str, str] = {}
    #: For a subagent, the id of the call that started it.
    started_by: str | None = None
    forked_from: str | None = None

    @classmethod
    def unpack(cls, data: bytes | None) -> "Notes":
        """Garbled notes count as none. Reading the session again restores them."""
        try:
            return msgspec.msgpack.decode(data, type=cls) if data else cls()
        except (msgspec.DecodeError, UnicodeDecodeError):
            return cls()

    def pack(self) -> bytes | None:
        return None if self == Notes() else msgspec.msgpack.encode(self)

    @property
    def explained(self) -> list[End]:
        return [end for end in (*self.ends, self.proposed) if end and end.reason]

    @property
    def reasons(self) -> set[str]:
        return {end.reason for end in self.explained}

    def forget_reasons(self, tombstones: frozenset[int]) -> None:
        def cleared(end: End) -> End:
            is_pruned = reason_identity(end.reason) in tombstones
            return msgspec.structs.replace(end, reason="") if is_pruned else end

        self.ends = list(map(cleared, self.ends))
        self.proposed = self.proposed and cleared(self.proposed)


def reason_identity(reason: str) -> int:
    return identity_of("reason", reason)
