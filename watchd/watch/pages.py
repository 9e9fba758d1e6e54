"""Handing a result over in pages, to an agent that would drop part of it.

Until the last page the cursor stays where it was, and only counts what has been handed over. So the
next wait comes to the same events, and gives the rest.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

from msgspec.structs import replace

from watchd.api.events import EventInfo
from watchd.util.wire import size_of
from watchd.watch.cursor import PageProgress, Watch, token
from watchd.watch.truncate import RESERVED_BYTES, cut
from watchd.watch.waiting import Answer

_LEAST_BYTES = 256
T = TypeVar("T")


def page_of(answer: Answer, before: Watch, kept_bytes: int | None, *, full: bool) -> Answer:
    """The next page of ``answer``. ``before`` is the watch that was waited on."""
    fields, after = answer
    if not (events := fields["events"]):
        return answer
    last_page = replace(after, paging=None)
    if kept_bytes is None:
        return Answer(fields, last_page)
    room, paging = kept_bytes - RESERVED_BYTES, before.paging
    first = start = 0
    # If the events differ from last time's, they are handed over from their start.
    if paging and paging.check == _check(events, paging.events, paging.characters):
        first, start = paging.events, paging.characters
    if not (first or start) and size_of(fields) <= room:
        return Answer(fields, last_page)
    fields = fields | {"events": [], "targets": _within(fields["targets"], room // 4)}
    room -= size_of(fields)
    rest = [_rest_of(event, start if at == 0 else 0) for at, event in enumerate(events[first:])]
    if page := _within(rest, room):
        first, start = first + len(page), 0
    elif rest:
        page = [piece := _first_piece(rest[0], room)]
        if "continues" in piece:
            start += len(_text(piece))
        else:
            first, start = first + 1, 0
    if first >= len(events):
        return Answer(fields | {"events": page}, last_page)
    paging = PageProgress(_check(events, first, start), first, start, full)
    return Answer(fields | {"events": page, "more": True}, replace(before, paging=paging))


def _check(events: Sequence[EventInfo], count: int, characters: int) -> bytes:
    return token(*((x["event_id"], len(_text(x))) for x in events[: count + bool(characters)]))


def _text_field(event: EventInfo) -> Literal["body", "excerpt"]:
    return "body" if "body" in event else "excerpt"


def _text(event: EventInfo) -> str:
    return event.get(_text_field(event), "")


def _with_text(event: EventInfo, text: str) -> EventInfo:
    event = event.copy()
    event[_text_field(event)] = text
    return event


def _rest_of(event: EventInfo, start: int) -> EventInfo:
    return _with_text(event, _text(event)[start:]) | {"text_offset": start} if start else event


def _first_piece(event: EventInfo, room: int) -> EventInfo:
    """The event with as much of its text as fits."""
    limit = max(_LEAST_BYTES, room - size_of(_with_text(event, "")))
    while True:
        if (text := cut(_text(event), limit)) == _text(event) and limit == _LEAST_BYTES:
            return event  # Something other than its text is long.
        piece = _with_text(event, text) | {"continues": True}
        if size_of(piece) <= room or limit == _LEAST_BYTES:
            return piece
        limit = max(_LEAST_BYTES, limit * 9 // 10)  # Escapes take more bytes.


def _within(items: Sequence[T], room: int) -> list[T]:
    for count, item in enumerate(items):
        if (room := room - size_of(item) - 1) < 0:
            return list(items[:count])
    return list(items)
