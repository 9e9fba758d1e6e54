"""Arming a watch, and waiting on its cursor."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Literal, NotRequired, Required, TypedDict

from watchd.api.events import EVENT_TEXTS, EventInfo, TargetInfo
from watchd.api.request import About, Duration, LocalOrHub, Timed, declare

Since = Literal["now", "next", "prompt", "start"]


class ArmResult(TypedDict):
    """A new watch. No event after this moment is missed by a wait on ``cursor``."""

    status: Literal["armed"]
    cursor: str
    #: What was minted.
    phrase: NotRequired[str]
    channel: NotRequired[str]
    events: list[EventInfo]
    targets: list[TargetInfo]
    warnings: list[str]


@declare("arm")
class Arm(LocalOrHub[ArmResult]):
    """Begin to watch sessions and channels, and get the cursor to wait on."""

    has_small_result = True

    sessions: Annotated[Sequence[str], About("Several sessions, up to 100.")] = ()
    _: KW_ONLY
    until: Annotated[
        Sequence[str],
        About(
            "Leave out for done. Or: turn_end (each turn), message (each one), idle, "
            "blocked, stalled, exit, phrase, signal."
        ),
    ] = ()
    phrase: Annotated[str | None, About("Wait for a message that contains this exact text.")] = None
    mint_phrase: Annotated[bool, About("Make up a phrase for the other agent to say.")] = False
    stalled: Annotated[Duration | None, About("How long a silence is a stall, such as 15m.")] = None
    channels: Annotated[Sequence[str], About("Several channels.")] = ()
    mint_channel: Annotated[bool, About("Make up a channel for the other agent to signal.")] = False
    since: Annotated[
        Since,
        About(
            "prompt: its latest work counts even if it is over. start: all history. "
            "next: ignore states that are already true."
        ),
    ] = "now"
    all: Annotated[bool | None, About("Return when every target has matched, not any.")] = None
    fail_fast: Annotated[
        bool | None, About("With all: return at the first outcome other than completed.")
    ] = None
    ignore_background: Annotated[
        bool | None, About("Do not wait for commands or timers that the work leaves running.")
    ] = None
    expect: Annotated[bool, About("The session may not have started: a full id or cwd:PATH.")] = (
        False
    )
    name: Annotated[str | None, About("A label by which to find this watch again.")] = None
    #: The wait follows at once, so nobody is going to open a session that is closed.
    waits_now: bool = False
    #: Names a call that goes on to wait. Its repeat gets the same cursor, and so misses nothing.
    attempt: str | None = None

    def session_names(self) -> Sequence[str]:
        return [self.sessions] if isinstance(self.sessions, str) else self.sessions


class WaitResult(TypedDict, total=False):
    """What has happened since a cursor. docs/waiting.md explains each status."""

    status: Required[Literal["event", "waiting", "gap", "cursor_expired"]]
    #: To go on from. It is absent only if the stored copy of a long cursor is gone.
    cursor: str
    events: Required[list[EventInfo]]
    targets: list[TargetInfo]
    #: Under ``all``, the targets that have yet to match.
    pending: list[str]
    gap_reason: str
    gap_target: str
    #: This is one page of a result, and the cursor gives the next.
    more: bool
    message: str
    #: The message whose answer the cursor was waiting for.
    message_id: str


@declare("wait")
class Wait(LocalOrHub[WaitResult], Timed[WaitResult]):
    """Block until a watch has an event after its cursor."""

    masked_earlier = EVENT_TEXTS
    has_small_result = True

    cursor: Annotated[
        str, About("From the last result, copied exactly. It holds targets and conditions.")
    ]
    _: KW_ONLY
    full: Annotated[bool, About("Give whole messages instead of 2 KiB excerpts.")] = False
    #: It must agree with the cursor, but may add ``fail_fast`` or a ``name``.
    restated: Arm | None = None
    #: A result of which the caller's agent would drop a part comes in pages.
    paged: bool = False
