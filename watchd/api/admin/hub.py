"""Joining a hub, keeping it up to date, and leaving it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, NotRequired, TypedDict

from watchd.api.request import About, R, Request, declare


class HubRequest(Request[R]):
    """A request that only the hub can answer."""

    @property
    def is_for_hub(self) -> bool:
        return True


class MembershipInfo(TypedDict):
    """This machine's place in a hub."""

    host: str
    #: Without the password.
    url: str
    #: The projects that are shared; empty for all.
    only: list[str]
    joined: bool


class HubJoinResult(MembershipInfo):
    """The membership, or without ``commit`` what it would be."""

    warnings: list[str]


@declare("hub_join")
class HubJoin(HubRequest[HubJoinResult]):
    """Join a hub."""

    runs_in_caller = True

    url: Annotated[str, About("Such as postgresql://ccwatch@db.example.org/ccwatch.")]
    _: KW_ONLY
    name: Annotated[str | None, About("This machine's name; by default its host name.")] = None
    only: Annotated[
        Sequence[str] | None, About("The projects to send. By default an earlier choice holds.")
    ] = None
    take_over: Annotated[bool, About("Take the name from a machine that this replaces.")] = False
    commit: Annotated[bool, About("Without it, only say what would be.")] = False


class MachineInfo(TypedDict):
    """A machine that has joined the hub."""

    host: str
    #: online, away or left.
    state: str
    heard_at: str | None
    version: str | None
    sessions: int
    unsent: int | None


class HubStatusResult(MembershipInfo):
    """Whether the hub can be reached, and its machines if so."""

    connected: bool
    unsent: NotRequired[int | None]
    problem: NotRequired[str]
    hosts: NotRequired[list[MachineInfo]]
    #: Only after `hub_sync`.
    seconds: NotRequired[float]


@declare("hub_status")
class HubStatus(HubRequest[HubStatusResult]):
    """Show the hub's machines."""


@declare("hub_sync")
class HubSync(HubRequest[HubStatusResult]):
    """Return once the hub has all that this machine shares. It reports ``HubProgress``."""

    is_long = True


class HubLeaveResult(TypedDict):
    """What leaving did."""

    joined: bool
    removed_sessions: int
    warnings: list[str]


@declare("hub_leave", kw_only=True)
class HubLeave(Request[HubLeaveResult]):
    """Stop sending, forget the password, and free this machine's name."""

    runs_in_caller = True

    purge: Annotated[bool, About("Also remove this machine's sessions from the hub.")] = False
