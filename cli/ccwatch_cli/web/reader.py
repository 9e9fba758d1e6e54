"""One session, a page of messages at a time."""

from collections.abc import Iterator
from itertools import groupby

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ccwatch_cli.web.asking import BRIEF, add_states, ask, number, resumption, whole_number
from ccwatch_cli.web.reach import Reach
from ccwatch_cli.web.rendering import render
from watchd.client.connection import Json
from watchd.errors import NotFound

PAGE = 50
_CHARACTERS = 12_000


async def page(request: Request) -> Response:
    offset, around = number(request, "offset"), number(request, "around")
    if offset is not None:
        wanted = {"offset": offset, "limit": min(number(request, "limit") or PAGE, PAGE)}
    else:
        wanted = {"last": PAGE} if around is None else {"around": around, "context": PAGE // 2}
    shown = await _messages(request, characters=_CHARACTERS, **wanted)
    await add_states(request, [shown["session"]])
    is_refresh = "x-refresh" in request.headers  # The script takes only messages and state.
    is_here = "host" not in shown["session"]
    resume = (
        is_here and not is_refresh and await resumption(request, shown["session"]["session_id"])
    )
    return await render(
        request,
        "reader",
        shown=shown,
        blocks=list(_blocks(shown)),
        around=around,
        page_size=PAGE,
        resume=resume,
        reach=Reach.of(request)._replace(is_hub=not is_here),
    )


async def whole_message(request: Request) -> Response:
    sequence = whole_number(request.path_params["sequence"], "sequence")
    for message in (await _messages(request, around=sequence, context=0))["messages"]:
        if message["sequence"] == sequence:
            return PlainTextResponse(message["text"].encode(errors="replace"))
    raise NotFound(f"This session has no message {sequence}. Open the session to see what it has.")


async def _messages(request: Request, **wanted: int) -> Json:
    session = request.path_params["session"]
    return await ask(
        request, "messages", session=session, wanted={"tools": True, **wanted}, manner=BRIEF
    )


def _blocks(shown: Json) -> Iterator[Json]:
    """A run of tool calls and results is one block, and so is any other message."""
    offset = shown.get("offset", 0)
    runs = groupby(shown["messages"], lambda each: each["role"] == "tool" or -each["sequence"])
    for _, run in runs:
        messages = list(run)
        calls = [each["text"].partition("\n") for each in messages if each.get("is_call")]
        yield {"offset": offset, "messages": messages, "calls": calls}
        offset += len(messages)
