"""How a wait reads any target."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from watchd.api.events import TargetInfo
from watchd.model import Event, GapReason
from watchd.watch.cursor import Target
from watchd.watch.state import SessionState


class PendingEvent(NamedTuple):
    """An event that has been read and not yet returned."""

    event: Event
    #: The target once this event, and all before it, are consumed.
    after: Target


class Loss(NamedTuple):
    """Events are lost here. With no reason, they have expired."""

    reason: GapReason | None
    after: Target


@dataclass(slots=True)
class ReadResult:
    """What lies after a position. Reading consumes nothing."""

    #: The target's entry in a result.
    target_status: TargetInfo
    #: How far the position may move without passing an event or a loss.
    start: Target
    events: list[PendingEvent] = field(default_factory=list)
    #: It comes after the events.
    loss: Loss | None = None
    #: When to read again although no cue comes, on the monotonic clock.
    look_again_at: float | None = None
    #: Some of what was written before the call is still unread.
    behind: bool = False
    #: Evidence is waiting out its hold, so an answer is a moment away.
    is_due_soon: bool = False
    #: An expected session, now found, before anything of it is consumed.
    found: Target | None = None
    #: The target's turn goes on in the session of this id.
    moved_to: str | None = None
    #: The state of a local session that was read to its end. It is good until the next await.
    state: SessionState | None = None


class Source(Protocol):
    """One target of one wait. It calls its ``on_change`` whenever another read may give more."""

    async def read(self, target: Any, as_of: float) -> ReadResult:
        """It reflects all before ``as_of``, on the monotonic clock, and before ``on_change``."""

    def close(self) -> None: ...
