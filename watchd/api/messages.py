"""Handing a message to another session, and seeing what has become of it."""

from dataclasses import KW_ONLY
from typing import Annotated, NotRequired, TypedDict

from watchd.api.events import EVENT_TEXTS
from watchd.api.request import MAX_LIMIT, About, Attempted, Request, Timed, declare
from watchd.api.waits import WaitResult


class InboxEntry(TypedDict):
    """A message, and what has become of it."""

    message_id: str
    #: ask, or question for one that a worker puts to the session that waits on it.
    kind: str
    #: queued, held, delivered, answered, failed or cancelled.
    status: str
    #: Why it is held or has failed.
    reason: NotRequired[str]
    #: The sender, as the receiver is told. A person has no session.
    sender: str
    from_session_id: NotRequired[str]
    session_id: str
    provider: str
    created_at: str
    delivered_at: NotRequired[str]
    #: An agent is shown only what it has sent, or what has been delivered.
    text: NotRequired[str]
    #: For one message: the text inside the framing that says whose words it is.
    framed: NotRequired[str]
    answer: NotRequired[str]
    #: The text or the answer is cut.
    truncated: NotRequired[bool]
    #: Waits for the answer.
    cursor: NotRequired[str]


class InboxResult(TypedDict):
    """Messages, the newest first."""

    messages: list[InboxEntry]
    #: How many older ones are left out.
    omitted: NotRequired[int]


class AskResult(WaitResult):
    """A wait's result, for the work that takes one message."""

    #: As in `inbox`.
    message_status: str
    #: Its key had been used, so nothing new was sent.
    duplicate: NotRequired[bool]


class ArrivalResult(TypedDict):
    """Whether a receiver's model may have a message."""

    #: Why it may not.
    refusal: NotRequired[str]


@declare("ask")
class Ask(Attempted[AskResult], Timed[AskResult]):
    """Give a running session a message, and wait for the answer to that very message."""

    masked_earlier = EVENT_TEXTS
    has_small_result = True
    needs_daemon = True

    session: Annotated[str, About("The receiver: a running session's id or name.")]
    text: Annotated[str, About("The request, up to 16 KiB. The receiver has no other context.")]
    _: KW_ONLY
    key: Annotated[str | None, About("A repeat with the same key and text sends nothing new.")] = (
        None
    )
    full: Annotated[bool, About("Give the whole answer instead of a 2 KiB excerpt.")] = False
    paged: bool = False
    #: If false, it returns the cursor as soon as the message is stored.
    waits: bool = True


@declare("inbox")
class Inbox(Request[InboxResult]):
    """List the messages to and from a session, each with its status."""

    masked_earlier = frozenset({"text", "answer"})

    session: Annotated[
        str | None, About("By default the caller's own, and for a person everybody's.")
    ] = None
    _: KW_ONLY
    limit: Annotated[int, About("How many to list.", 1, MAX_LIMIT)] = 20


@declare("message_read")
class MessageRead(Request[InboxEntry]):
    """Read one message whole. Its receiver gets it exactly as it was sent."""

    masked_earlier = frozenset({"text", "framed"})

    message_id: Annotated[str, About("From the notice that announced it.")]


@declare("message_cancel")
class MessageCancel(Request[InboxEntry]):
    """Take back a message that is still queued."""

    message_id: Annotated[str, About("From the result of ask.")]


@declare("message_arrival")
class MessageArrival(Request[ArrivalResult]):
    """For the receiver's hook: check consent once more, in the mode in which it now is."""

    message_id: str
    mode: str
