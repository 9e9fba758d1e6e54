"""Having the caller's own session prompted when a cursor has something to return."""

from dataclasses import KW_ONLY
from typing import Annotated, NotRequired, TypedDict

from watchd.api.request import About, Attempted, Duration, Request, declare


class WakeInfo(TypedDict):
    """A wake, and what has become of it."""

    wake_id: str
    #: pending, sent, delivered, cancelled or failed.
    status: str
    reason: NotRequired[str]
    session_id: str
    provider: str
    cursor: str
    created_at: str
    expires_at: str


class WakeListResult(TypedDict):
    """The wakes that were asked for, or cancelled."""

    wakes: list[WakeInfo]


@declare("wake_set")
class WakeSet(Attempted[WakeInfo]):
    """Prompt the caller's session once, when a cursor has something to return."""

    needs_daemon = True

    cursor: Annotated[str, About("From the last result, copied exactly.")]
    _: KW_ONLY
    timeout: Annotated[Duration, About("Be prompted after this long anyway, such as 2h.")] = "24h"


@declare("wake_list")
class WakeList(Request[WakeListResult]):
    """List the wakes of the caller's session, or for a person everybody's."""


@declare("wake_cancel")
class WakeCancel(Request[WakeListResult]):
    """Take back pending wakes: with no argument, all of the caller's."""

    wake_id: Annotated[str | None, About("Only this wake.")] = None
    _: KW_ONLY
    cursor: Annotated[str | None, About("Only the caller's wake for this cursor.")] = None


@declare("keep")
class Keep(Request[None]):
    """The supervisor's one call. It returns once no wake or message is open."""
