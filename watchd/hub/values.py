"""What machines tell each other. Any release may read it, so fields are only added."""

from typing import Any, NamedTuple

from msgspec import Struct

from watchd.model import Event, State
from watchd.tail.records import scrub

#: After so long without a word from a machine, its sessions are unknown.
SILENT_SECONDS = 30.0
#: The same in SQL, for a row of `hosts`.
IS_HEARD = f"coalesce(heard_at > now() - interval '{SILENT_SECONDS} s', false)"
GAP = "gap"


class Remote(NamedTuple):
    session_id: str
    host: str
    #: Its number in the hub; 0 if the hub has not heard of it.
    number: int = 0

    @property
    def name(self) -> str:
        return f"{self.session_id}@{self.host}"

    @classmethod
    def of(cls, name: str) -> "Remote":
        """The host is empty if none is given."""
        session_id, at, host = scrub(name.strip()).rpartition("@")
        return cls(session_id, host) if at else cls(host, "")


class Whose(Struct, frozen=True, omit_defaults=True):
    name: str
    provider: str
    cwd: str | None = None
    project: str | None = None
    project_key: str | None = None
    parent_id: str | None = None


class Holding(Struct, frozen=True):
    """A state that is true now."""

    event: Event
    cause: bytes


class Stall(Struct, frozen=True):
    """A session that is at work, and the event that it gives if it stays silent."""

    holding: Holding
    quiet_for: float


class Status(Struct, frozen=True, omit_defaults=True):
    state: State = State.UNKNOWN
    #: The fields that `ps` shows.
    glance: dict[str, Any] = {}
    holdings: list[Holding] = []
    #: A turn has begun whose end is not among the events.
    mid_turn: bool = False
    #: By condition: why it could never fire, and what whoever arms it should know.
    unsupported: dict[str, str] = {}
    caveats: dict[str, list[str]] = {}
    #: Why its machine cannot read it.
    problem: str | None = None
