"""The watches that ccwatch remembers, and the session that they are remembered for."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal, TypedDict

from watchd.api.events import WatchSummary
from watchd.api.request import About, Request, declare

WatchStatus = Literal["open", "unknown", "over"]
Owner = Annotated[str | None, About("Whose; by default your own, or else everyone's.")]


class WatchLabels(TypedDict, total=False):
    """What a remembered watch is known by."""

    name: str
    #: The session that armed it.
    session_id: str
    #: Absent from a watch that has just been closed.
    status: WatchStatus


class WatchInfo(WatchSummary, WatchLabels):
    """A remembered watch, with the cursor to go on from."""

    cursor: str
    used_at: str


class WaitListResult(TypedDict):
    """The open watches come first."""

    watches: list[WatchInfo]


@declare("wait_list", kw_only=True)
class WaitList(Request[WaitListResult]):
    """List remembered watches."""

    session: Owner = None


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
