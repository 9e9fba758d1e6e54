"""The Reader, which shows a range of one session's messages."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ccwatch_cli.views.matches import best_place, pattern_of, words_in
from ccwatch_cli.views.related import related_to
from ccwatch_cli.web.hub_switch import HubSwitch
from ccwatch_cli.web.pages.blocks import blocks_of
from ccwatch_cli.web.pages.fetching import call, fetch_messages, fetch_resume, fetch_states
from ccwatch_cli.web.pages.params import number, text, whole_number
from ccwatch_cli.web.pages.views import SessionView, caveats_of
from ccwatch_cli.web.rendering import render
from watchd.api.bookmarks import BookmarkShow
from watchd.api.history import MessageInfo, Show, ShowResult
from watchd.errors import NotFound, WatchError
from watchd.util.digest import digest

_PAGE_SIZE, _MOST_MESSAGES = 50, 500
_MAX_CHARACTERS = 12_000
#: Of a long message, about so many characters come before what a search found in it.
_LEAD_CHARACTERS = 2000


class _Hit(NamedTuple):
    """The word to bring into view, and how often the text that is shown has it before that."""

    word: str
    earlier: int


class _Saved(NamedTuple):
    id: str
    tags: list[str]
    is_behind: bool


async def page(request: Request) -> Response:
    shown = await fetch_messages(request, _range_of(request))
    [session] = await fetch_states(request, [shown["session"]])
    revision, around = _revision_of(shown), number(request, "around")
    words = words_in(text(request, "q") or "")
    hit, sought = None, {}
    found = next((each for each in shown["messages"] if each["sequence"] == around), None)
    if found and (pattern := pattern_of(words)):
        hit, sought = await _locate(request, found, pattern), {found["sequence"]: pattern}
    # The script takes only what can change with the messages.
    with_actions = not (session.host or "x-refresh" in request.headers)
    offset = shown.get("offset", 0)
    return await render(
        request,
        "reader",
        session=session,
        links=related_to(shown["session"]),
        blocks=blocks_of(shown["messages"], sought, in_subagent=bool(session.parent_id)),
        caveats=caveats_of(shown),
        offset=offset,
        end=offset + len(shown["messages"]),
        next_offset=shown.get("next_offset"),
        total=shown["total"],
        revision=revision,
        around=around,
        words=words,
        hit=hit,
        page_size=_PAGE_SIZE,
        most_messages=_MOST_MESSAGES,
        resume=await fetch_resume(request, session.id) if with_actions else None,
        saved=await _fetch_saved(request, session) if with_actions else None,
        switch=HubSwitch.of(request)._replace(is_hub=bool(session.host)),
    )


async def whole_message(request: Request) -> Response:
    sequence = whole_number(request.path_params["sequence"], "sequence")
    return PlainTextResponse((await _fetch_text(request, sequence)).encode(errors="replace"))


def _range_of(request: Request) -> Show:
    show = Show(request.path_params["session"], tools=True, brief=True, characters=_MAX_CHARACTERS)
    limit = min(number(request, "limit") or _PAGE_SIZE, _MOST_MESSAGES)
    if (offset := number(request, "offset")) is not None:
        return replace(show, offset=offset, limit=limit)
    for name in ("at", "around"):
        if (sequence := number(request, name)) is not None:
            return replace(show, around=sequence, context=limit // 2)
    return replace(show, last=limit)


def _revision_of(shown: ShowResult) -> str:
    """The script asks for the last message alone, and reads on only when this has changed."""
    return digest(repr((shown["session"], shown["total"], shown["messages"][-1:])), size=8).hex()


async def _locate(request: Request, message: MessageInfo, pattern: re.Pattern[str]) -> _Hit | None:
    """If the words lie beyond a cut, the message gets the part of its text that has them."""
    whole = message["text"]
    if message.get("truncated"):
        whole = await _fetch_text(request, message["sequence"])
    if (place := best_place(whole, pattern)) is None or not (word := pattern.match(whole, place)):
        return None
    start = 0
    if message.get("truncated") and place > _MAX_CHARACTERS - _LEAD_CHARACTERS:
        start = whole.find("\n", place - _LEAD_CHARACTERS, place) + 1 or place - _LEAD_CHARACTERS
        name = whole.partition("\n")[0] + "\n" if message.get("is_call") else ""
        message["text"] = f"{name}…\n{whole[start : start + _MAX_CHARACTERS]}"
    before = pattern.findall(whole, start, place)
    return _Hit(word[0], sum(each.lower() == word[0].lower() for each in before))


async def _fetch_text(request: Request, sequence: int) -> str:
    show = Show(request.path_params["session"], tools=True, brief=True, around=sequence, context=0)
    for message in (await call(request, show))["messages"]:
        if message["sequence"] == sequence:
            return message["text"]
    raise NotFound(f"This session has no message {sequence}. Open the session to see what it has.")


async def _fetch_saved(request: Request, session: SessionView) -> _Saved | None:
    """A subagent is saved with its parent. A fault of the library must not stop the reading."""
    for name in filter(None, (session.id, session.parent_id)):
        with suppress(WatchError):
            saved = await call(request, BookmarkShow(name))
            return _Saved(saved["session_id"], saved["tags"], saved.get("behind", False))
    return None
