"""Sending a signal, and listing channels."""

from dataclasses import KW_ONLY
from typing import Annotated, NotRequired, TypedDict

from watchd.api.request import MAX_LIMIT, About, Attempted, Offset, Paged, Request, declare

#: So much of a channel's last signal is shown.
LAST_SIGNAL_BYTES = 200


class SignalResult(TypedDict):
    """A signal that is on disk."""

    signal_id: str
    channel: str
    #: Its key had been used, so nothing new was posted.
    duplicate: bool
    #: The waits and wakes on the channel as it was sent. Absent with no daemon, and for a hub's.
    waiters: NotRequired[int]
    warnings: NotRequired[list[str]]


@declare("signal")
class SendSignal(Attempted[SignalResult]):
    """Send a short text to everyone who watches a channel."""

    has_small_result = True

    channel: Annotated[str, About("Any name of up to 200 characters that the waiter knows.")]
    body: Annotated[str, About("Text, up to 16 KiB.")]
    _: KW_ONLY
    key: Annotated[str | None, About("A repeat with the same key and body posts nothing new.")] = (
        None
    )
    sender: Annotated[str | None, About("The sender; by default you.")] = None


class LastSignal(TypedDict):
    """A channel's newest signal."""

    signal_id: str
    at: str
    from_session_id: NotRequired[str]
    #: The start of its body.
    excerpt: str


class ChannelWaiter(TypedDict):
    """A wait that is under way on a channel, or a pending wake."""

    #: Absent for a person or a script.
    session_id: NotRequired[str]
    since: str
    wake: bool


class ChannelInfo(TypedDict):
    """A channel that has kept signals, or on which somebody waits."""

    channel: str
    count: int
    last_signal: NotRequired[LastSignal]
    #: Absent with no daemon, which alone sees the waits of others.
    waiters: NotRequired[list[ChannelWaiter]]


class ChannelsResult(Paged):
    """Those with only a waiter come first, and then the last signalled."""

    channels: list[ChannelInfo]
    #: The hub is away, so its channels are missing or have no count.
    incomplete: NotRequired[str]


@declare("channels", kw_only=True)
class ListChannels(Request[ChannelsResult]):
    """List this machine's and the hub's channels: their signals, and who waits here now."""

    masked_earlier = frozenset({"excerpt"})

    limit: Annotated[int, About("How many channels.", 1, MAX_LIMIT)] = 100
    offset: Offset = 0
