"""The optional part of a provider that says what a session may do, and whose messages it takes."""

from enum import IntEnum, StrEnum
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from watchd.system import kernel
from watchd.util.projects import project_of


class Reach(IntEnum):
    """What a session may change without asking a person. Each includes those before it."""

    NOTHING = 0
    #: Files in its ``folders``, by an editing tool or by a command in a sandbox.
    FOLDERS = 1
    #: Whatever an automatic reviewer lets pass.
    REVIEWED = 2
    #: It runs any command, outside any sandbox.
    EVERYTHING = 3


class Rights(Struct, frozen=True):
    """What a session may do without asking a person. Reading is left out, since all agents read.

    An agent that never asks has ``Rights(Reach.EVERYTHING, "never asks", bypasses=True)``. One that
    asks before every change has ``Rights(Reach.NOTHING, "default mode")``.
    """

    reach: Reach
    #: The settings from which this follows, in the agent's own words, for an error's message.
    mode: str
    #: For FOLDERS: absolute paths.
    folders: tuple[str, ...] = ()
    #: It may reach any host. From REVIEWED up, that goes without saying.
    network: bool = False
    #: The rules that approve something more, such as ``Bash(npm test:*)``. They compare as text.
    allowed: frozenset[str] = frozenset()
    #: The rules that forbid something within its reach, or ask about it.
    denied: frozenset[str] = frozenset()
    #: Its permission checks are switched off, or it has none.
    bypasses: bool = False

    @property
    def is_unlimited(self) -> bool:
        return self.reach is Reach.EVERYTHING and not self.denied

    def excess_over(self, other: "Rights") -> str | None:
        """One thing that these rights allow and the others do not. It completes "It may …"."""
        if self.reach > other.reach:
            return _MAY[self.reach]
        if self.reach is not Reach.NOTHING and (lifted := other.denied - self.denied):
            return f"do what the sender's rule {min(lifted)} holds back"
        if other.reach is Reach.EVERYTHING:
            return None
        if more := self.allowed - other.allowed:
            return f"use its rule {min(more)}"
        if other.reach is Reach.REVIEWED:
            return None
        if self.network and not other.network:
            return "use the network"
        outside = (x for x in self.folders if not any(_covers(own, x) for own in other.folders))
        return next((f"change files in {folder}" for folder in outside), None)


_MAY = {
    Reach.FOLDERS: "change files",
    Reach.REVIEWED: "do whatever its automatic reviewer approves",
    Reach.EVERYTHING: "run any command outside a sandbox",
}


def _covers(own: str, folder: str) -> bool:
    """The work trees of one repository count as one folder, since workers are put in them."""
    own, folder = kernel.real_path(own), kernel.real_path(folder)
    return Path(folder).is_relative_to(own) or project_of(folder) == project_of(own)


class Policy(StrEnum):
    """What an agent does with a peer's message."""

    ACCEPT = "accept"
    #: The agent itself keeps it from its model until its user approves.
    HOLD = "hold"
    REFUSE = "refuse"


class Inbound(NamedTuple):
    """What a session's own settings say of one sender's messages."""

    policy: Policy = Policy.ACCEPT
    #: Unless it accepts: a clause that says why, and a sentence that names the setting to change.
    reason: str = ""
    remedy: str = ""
    #: Whoever started this headless run has asked for it to take messages.
    invites: bool = False


class Permissions:
    """This base class cannot tell any rights, and knows of no setting about messages.

    An answer reflects all that happened before ``as_of``, a monotonic time. Every method blocks.
    """

    #: A sentence that says when ``rights`` cannot tell.
    blind_spot = "This agent does not show that."
    #: A sentence for an agent whose change of mode ``rights`` does not see at once.
    delay = ""

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        """None if they cannot be told. Never guess: too few and too many both let a message by."""
        return None

    def sender_rights(self, session_id: str, as_of: float) -> Rights | None:
        """As ``rights``, for a session that is sending.

        Where a mode changes unseen, these are the least that it may have, and ``rights`` the most.
        """
        return self.rights(session_id, as_of)

    def rights_in_mode(self, session_id: str, mode: str, as_of: float) -> Rights | None:
        """As ``rights``, in the mode that the agent has just named to its hook."""
        return None

    def inbound(self, session_id: str, as_of: float, *, sender_bypasses: bool | None) -> Inbound:
        """``sender_bypasses`` is None for a sender that has no mode, such as a person."""
        return Inbound()
