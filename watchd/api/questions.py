"""A worker's question to whoever waits on it, and the answer."""

from dataclasses import KW_ONLY
from typing import Annotated, TypedDict

from watchd.api.events import EVENT_TEXTS
from watchd.api.messages import AskResult
from watchd.api.request import About, Attempted, Timed, declare


@declare("ask_waiter")
class AskWaiter(Attempted[AskResult], Timed[AskResult]):
    """Put a question to whoever is waiting on your session, and wait for the answer."""

    masked_earlier = EVENT_TEXTS
    has_small_result = True

    text: Annotated[str, About("The question, up to 16 KiB, with all that its reader needs.")]
    _: KW_ONLY
    paged: bool = False
    #: As in ``Ask``.
    waits: bool = True


class AnswerResult(TypedDict):
    """An answer that is on disk."""

    message_id: str
    status: str
    #: The session that asked.
    session_id: str


@declare("answer")
class AnswerQuestion(Attempted[AnswerResult]):
    """Answer a question that a wait has returned."""

    has_small_result = True

    message_id: Annotated[str, About("From the blocked event whose reason is message.")]
    text: Annotated[str, About("The answer, up to 16 KiB.")]
