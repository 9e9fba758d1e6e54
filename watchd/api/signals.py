"""Sending a signal."""

from dataclasses import KW_ONLY
from typing import Annotated, TypedDict

from watchd.api.request import About, Attempted, declare


class SignalResult(TypedDict):
    """A signal that is on disk."""

    signal_id: str
    channel: str
    #: Its key had been used, so nothing new was posted.
    duplicate: bool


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
