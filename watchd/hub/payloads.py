"""The values that machines exchange through the hub: sessions, events and statuses.

Any release may read them, so fields are only added.
"""

import time
from collections.abc import Callable
from itertools import chain, repeat
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from watchd.index.storage.notes import End, Notes
from watchd.model import Condition, Event, FailureKind, State
from watchd.tail.records import scrub
from watchd.util.times import format_time, parse_time
from watchd.watch.cursor import Watch, token

#: After so long without a heartbeat from a machine, its sessions are unknown.
SILENT_SECONDS = 30.0
#: The same in SQL, for a row of `hosts`.
IS_HEARD = f"coalesce(heard_at > now() - interval '{SILENT_SECONDS} s', false)"
#: The entries of a stream that are no events.
GAP, MOVE = "gap", "move"
_FIRST_FAILURE_KINDS = ("rate_limit", "auth", "server", "other")


class RemoteSession(NamedTuple):
    """A session as the hub names it: `ID@HOST`."""

    session_id: str
    host: str
    #: Its number in the hub; 0 if the hub has not heard of it.
    number: int = 0

    @property
    def name(self) -> str:
        return f"{self.session_id}@{self.host}"

    @classmethod
    def of(cls, name: str) -> "RemoteSession":
        """The host is empty if none is given."""
        session_id, at, host = scrub(name.strip()).rpartition("@")
        return cls(session_id, host) if at else cls(host, "")


class SessionKey(Struct, frozen=True, omit_defaults=True):
    """A session's row in the hub. It comes with every write, so that any write can create it."""

    name: str
    provider: str
    cwd: str | None = None
    project: str | None = None
    project_key: str | None = None
    parent_id: str | None = None


class SentFailure(Struct, frozen=True):
    """Why a turn did not complete. Pruning finds the text by the name of its field."""

    at: float | None
    message: str


class SentNotes(Notes, omit_defaults=True):
    """A session's notes as the hub keeps them. Its ends have no text."""

    #: One for each of the ends, and then for the proposed one.
    failures: tuple[SentFailure, ...] = ()

    @classmethod
    def of(cls, notes: Notes, redact: Callable[[str], str]) -> "SentNotes":
        ends = filter(None, (*notes.ends, notes.proposed))
        return cls(
            [replace(end, reason="") for end in notes.ends],
            notes.is_open,
            notes.proposed and replace(notes.proposed, reason=""),
            notes.rewound,
            forked_from=notes.forked_from,
            failures=tuple(SentFailure(end.at, redact(end.reason)) for end in ends),
        )

    def to_notes(self, last_end: End | None) -> Notes:
        """``last_end`` is how the session came out, if its process has ended."""
        ends = [*self.ends, *([self.proposed or last_end] if self.is_open and last_end else [])]
        reasons = chain((each.message for each in self.failures), repeat(""))
        explained = [replace(end, reason=why) for end, why in zip(ends, reasons, strict=False)]
        return Notes(explained, rewound=self.rewound, forked_from=self.forked_from)


class SentEvent(Event, frozen=True, omit_defaults=True, kw_only=True):
    """An event as the hub keeps it."""

    #: It is only for the watches on `done` that ignore background work, or only for the others.
    ignore_background: bool | None = None
    #: It is a `done` that has told of the process's end, so no `gone` follows it.
    is_last: bool = False
    #: It is a `done` of the verdict `cut_short`, which is no news after `background`.
    is_cut_short: bool = False
    #: A kind of failure on which the first release would fail. ``failure`` then says `other`.
    failure_kind: str | None = None

    @classmethod
    def of(cls, event: Event) -> "SentEvent":
        sent = cls(**asdict(event))
        if (failure := event.failure) and failure.kind not in _FIRST_FAILURE_KINDS:
            other = replace(failure, kind=FailureKind.OTHER)
            return replace(sent, failure=other, failure_kind=failure.kind)
        return sent

    def to_event(self) -> Event:
        event = Event(**{name: getattr(self, name) for name in Event.__struct_fields__})
        if event.failure and (kind := next((x for x in FailureKind if x == self.failure_kind), "")):
            return replace(event, failure=replace(event.failure, kind=FailureKind(kind)))
        return event


class SessionMove(Struct, frozen=True, kw_only=True):
    """The session's turn, or its terminal, goes on in another session of the same machine."""

    kind: str = MOVE
    #: None for one that is not shared.
    successor_id: str | None
    #: When the move was seen, and from when the successor's events count, on its machine's clock.
    seen_at: float = 0.0
    since: float = 0.0
    ignore_background: bool | None = None


class ActiveState(Struct, frozen=True):
    """A state that is true now, such as `blocked`. A cursor keeps its cause, to report it once."""

    event: SentEvent
    cause: bytes

    @property
    def key(self) -> bytes:
        """Two states can have one cause."""
        return token(self.event.kind, self.cause)


class Stall(Struct, frozen=True, rename={"active": "holding"}):
    """A session that is at work, and the event that it gives if it stays silent."""

    active: ActiveState
    quiet_for: float

    def state_after(self, silence: float) -> ActiveState:
        """The state for a watch that allows so many seconds of silence."""
        at = format_time((parse_time(self.active.event.at) or time.time()) + silence)
        return replace(self.active, event=replace(self.active.event, at=at))


class WorkStatus(Struct, frozen=True, omit_defaults=True):
    """The state of a watch on `done` that has consumed the logged events and nothing else."""

    #: The latest work's event is not among them yet.
    is_open: bool = False
    #: The id that the event will have, if nothing of that work is running or queued any more.
    ended_id: str | None = None
    #: Evidence is waiting out its hold, so an answer is a moment away.
    is_settling: bool = False
    #: A process is seen to hold the session. It is of the same reading as ``gone``.
    is_held: bool = False
    background: ActiveState | None = None
    #: For a watch that has seen a process hold the session, and for one that has not.
    gone: ActiveState | None = None
    closed: ActiveState | None = None
    #: Where the conversation goes on, according to its transcript.
    move: SessionMove | None = None


class SentStatus(
    Struct,
    frozen=True,
    omit_defaults=True,
    rename={"summary": "glance", "active_states": "holdings"},
):
    """What is true of a session now, as its machine last sent it."""

    state: State = State.UNKNOWN
    #: The fields that `ps` shows.
    summary: dict[str, Any] = {}
    active_states: list[ActiveState] = []
    #: A turn has begun whose end is not among the events.
    mid_turn: bool = False
    #: By condition: why it could never fire, and what whoever arms it should know.
    unsupported: dict[str, str] = {}
    caveats: dict[str, list[str]] = {}
    #: Why its machine cannot read it.
    problem: str | None = None
    #: False from a release that sends nothing for `done`.
    has_done: bool = False
    #: Without `ignore_background` and with it. Empty while some of the transcript is unread.
    works: list[WorkStatus] = []
    #: The packed positions of those two watches, from which its machine goes on after a restart.
    work_targets: bytes = b""
    #: Its last sign of life, once its process has ended. ``summary`` then says how it came out.
    ended_at: float | None = None
    #: Where its running turn goes on.
    move: SessionMove | None = None

    def work_for(self, watch: Watch) -> WorkStatus:
        return self.works[watch.ignore_background] if self.works else WorkStatus()

    def move_for(self, watch: Watch) -> SessionMove | None:
        return self.work_for(watch).move if watch.wants(Condition.DONE) else self.move

    @property
    def all_active_states(self) -> list[ActiveState]:
        of_works = (x for work in self.works for x in (work.background, work.gone, work.closed))
        return [*self.active_states, *filter(None, of_works)]
