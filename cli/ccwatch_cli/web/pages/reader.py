"""The Reader, which shows one session a page of messages at a time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ccwatch_cli.web.hub_switch import HubSwitch
from ccwatch_cli.web.pages.fetching import call, fetch_messages, fetch_resume, fetch_states
from ccwatch_cli.web.pages.params import number, whole_number
from ccwatch_cli.web.pages.views import MessageView, caveats_of
from ccwatch_cli.web.rendering import render
from watchd.api.history import Show, ShowResult
from watchd.errors import NotFound

_PAGE_SIZE = 50
_MAX_CHARACTERS = 12_000


async def page(request: Request) -> Response:
    offset, around = number(request, "offset"), number(request, "around")
    show = Show(request.path_params["session"], tools=True, brief=True, characters=_MAX_CHARACTERS)
    if offset is not None:
        limit = min(number(request, "limit") or _PAGE_SIZE, _PAGE_SIZE)
        show = replace(show, offset=offset, limit=limit)
    elif around is not None:
        show = replace(show, around=around, context=_PAGE_SIZE // 2)
    else:
        show = replace(show, last=_PAGE_SIZE)
    shown = await fetch_messages(request, show)
    [session] = await fetch_states(request, [shown["session"]])
    is_refresh = "x-refresh" in request.headers  # The script takes only messages and state.
    return await render(
        request,
        "reader",
        session=session,
        blocks=list(_blocks(shown)),
        caveats=caveats_of(shown),
        offset=shown.get("offset"),
        next_offset=shown.get("next_offset"),
        total=shown["total"],
        around=around,
        page_size=_PAGE_SIZE,
        resume=None if session.host or is_refresh else await fetch_resume(request, session.id),
        switch=HubSwitch.of(request)._replace(is_hub=bool(session.host)),
    )


async def whole_message(request: Request) -> Response:
    sequence = whole_number(request.path_params["sequence"], "sequence")
    show = Show(request.path_params["session"], tools=True, brief=True, around=sequence, context=0)
    for message in (await call(request, show))["messages"]:
        if message["sequence"] == sequence:
            return PlainTextResponse(message["text"].encode(errors="replace"))
    raise NotFound(f"This session has no message {sequence}. Open the session to see what it has.")


def _blocks(shown: ShowResult) -> Iterator[tuple[int, list[MessageView]]]:
    """Each with its offset. A run of tool calls and results is one block, as is any message."""
    offset, views = shown.get("offset", 0), map(MessageView.of, shown["messages"])
    for _, run in groupby(views, lambda each: None if each.role == "tool" else each.sequence):
        messages = list(run)
        yield offset, messages
        offset += len(messages)
