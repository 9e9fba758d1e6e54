"""The watches that ccwatch remembers, and the session that they are remembered for."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal, NotRequired, TypedDict

from watchd.api.events import WatchSummary
from watchd.api.live import SessionLabels
from watchd.api.request import About, Request, declare

WatchStatus = Literal["open", "unknown", "over"]
Owner = Annotated[str | None, About("Whose; by default your own, or else everyone's.")]


class AwaitedMessage(TypedDict):
    """The message or question whose answer a watch waits for."""

    message_id: str
    status: str
    #: Its receiver. A question may have none yet.
    session_id: NotRequired[str]
    #: Its start, once it has been delivered.
    text: NotRequired[str]


class WatchLabels(TypedDict, total=False):
    """What a watch is known by, and how it stands."""

    name: str
    #: The session that armed it.
    session_id: str
    #: Absent from a watch that has just been closed.
    status: WatchStatus
    #: Since when a wait has blocked on it in the daemon, or its wake has been pending.
    waiting_since: str
    wake_id: str
    message: AwaitedMessage
    #: The sessions of the deadlock that it is part of. Each waits for the next.
    deadlock: list[str]


class WatchInfo(WatchSummary, WatchLabels):
    """A watch, with the cursor to go on from."""

    cursor: str
    used_at: str


class WaitListResult(TypedDict):
    """The open watches come first."""

    watches: list[WatchInfo]
    labels: SessionLabels
    left_out: NotRequired[int]


@declare("wait_list", kw_only=True)
class WaitList(Request[WaitListResult]):
    """List the watches that are remembered, or that somebody waits on."""

    session: Owner = None
    #: Of those that nobody waits on now, only so many of the last used.
    most_others: int | None = None


class WaitCloseResult(TypedDict):
    """The watch, once for each session that remembered it."""

    closed: list[WatchInfo]


@declare("wait_close")
class WaitClose(Request[WaitCloseResult]):
    """Forget a remembered watch. Its cursors go on working."""

    watch: Annotated[str, About("Its name, or any of its cursors.")]
    _: KW_ONLY
    session: Owner = None


class WhoAmIResult(TypedDict, total=False):
    """Empty for a caller that is in no agent's session."""

    session_id: str
    provider: str
    #: Advice on how this session can wait without spending tokens.
    free_wait: str | None


@declare("whoami")
class WhoAmI(Request[WhoAmIResult]):
    """Find the caller's own session."""

    has_small_result = True
