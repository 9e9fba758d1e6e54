"""Making a result fit in what a model should be handed at once."""

from collections.abc import Sequence
from typing import TypeVar

import msgspec

from watchd.api.events import EventInfo, TargetInfo, TurnInfo
from watchd.masking import MASK, mask
from watchd.masking.fields import mask_fields
from watchd.model import Condition, Event
from watchd.util.paging import fit_to_bytes
from watchd.util.result_size import RESULT_BYTES, result_bytes
from watchd.util.wire import Json, size_of
from watchd.watch.cursor import MAX_EVENTS

EXCERPT_BYTES = 2048
RESERVED_BYTES = 1200  # For the status, the cursor and a sentence on what to do next.

_LISTS = ("files_changed", "denied", "background")

T = TypeVar("T", bound=TurnInfo)


def cut(text: str, limit: int, phrase: str = "") -> str:
    """At most ``limit`` bytes of UTF-8, around the phrase if the text has it."""
    if len(text) * (1 if text.isascii() else 4) <= limit:
        return text
    at = max(0, text.find(phrase))
    before, after = text[max(0, at - limit) : at].encode(), text[at : at + limit].encode()
    room = max(0, limit - len(phrase.encode())) // 2
    lead = min(len(before), max(room, limit - len(after)))
    return (before[len(before) - lead :] + after[: limit - lead]).decode(errors="ignore")


def masked_cut(text: str, limit: int, phrase: str = "") -> str:
    """As ``cut``, with no secret or part of one. Only what is kept has to be searched."""
    part = cut(text, limit, phrase)
    start = text.find(part, max(0, text.find(phrase) - limit))
    return cut(mask(text, start, start + len(part)), limit, phrase)


def event_info(event: Event, phrase: str, limit: int | None, *, masks: bool) -> EventInfo:
    """The event as a result shows it: with its excerpt cut to ``limit`` bytes, and then masked."""
    fields = msgspec.convert(msgspec.to_builtins(event), EventInfo)
    text = None if event.is_verbatim else event.excerpt
    around = phrase if Condition.PHRASE in event.matched else ""
    if text and limit is not None and (part := cut(text, limit, around)) != text:
        fields["excerpt"], fields["truncated"] = part, True
    if not (masks or event.host):
        return fields
    # A signal's body reaches its receiver exactly as it was sent.
    shown: EventInfo = mask_fields(fields, ("excerpt", "body"))
    if text:
        shown["excerpt"] = mask(text) if limit is None else masked_cut(text, limit, around)
    was_masked_at_home = event.host and MASK in str(shown | {"body": ""})
    return shown | {"masked": True} if shown != fields or was_masked_at_home else shown


def count_that_fits(
    events: Sequence[EventInfo], statuses: Sequence[TargetInfo], *, paged: bool
) -> int:
    """How many of the events fit beside the targets. The first always does."""
    whole = result_bytes() - RESERVED_BYTES
    room = whole - size_of(statuses)
    if paged and room < whole // 4:
        room = whole // 2  # A page cuts the targets. Otherwise each result would have one event.
    return len(fit_to_bytes(events[:MAX_EVENTS], room))


def fits(value: object, room: int = RESULT_BYTES) -> bool:
    return size_of(value) <= room - RESERVED_BYTES


def truncate_to_fit(
    events: Sequence[T], kind: type[T], phrase: str, beside: object, room: int = RESULT_BYTES
) -> list[T]:
    """Every event or turn, with its lists and texts cut until all fit next to ``beside``."""
    if fits([events, beside], room):
        return list(events)
    shorter = _truncate([dict(each) for each in events], phrase, beside, room)
    return [msgspec.convert(each, kind) for each in shorter]


def _truncate(events: Sequence[Json], phrase: str, beside: object, room: int) -> list[Json]:
    events = _with_short_lists(events)
    excess = size_of([events, beside]) - room + RESERVED_BYTES
    fields = (event.get("failure", {}) | event for event in events)
    texts = (each.get(key) for each in fields for key in ("excerpt", "body", "message"))
    sizes = [len(msgspec.json.encode(text)) - len('""') for text in texts if text]
    limit = _limit_for(sizes, sum(sizes) - excess - len(events) * len(',"truncated":true'))
    while not fits([kept := [_cut_texts(event, limit, phrase) for event in events], beside], room):
        if not limit:
            return _without_optional_fields(kept, beside, room)
        limit = limit * 3 // 4
    return kept


def _with_short_lists(events: Sequence[Json]) -> Sequence[Json]:
    """The events with their lists cut to a quarter of the room, since answers matter more."""
    lists = [{key: event[key] for key in _LISTS if key in event} for event in events]
    most = max((len(each) for own in lists for each in own.values()), default=0)
    while most and size_of([each[:most] for x in lists for each in x.values()]) > RESULT_BYTES / 4:
        most //= 2
    shorter = []
    for event, own in zip(events, lists, strict=True):
        if any(len(each) > most for each in own.values()):
            event = {key: value for key, value in event.items() if key not in own}
            event |= {key: each[:most] for key, each in own.items() if most} | {"truncated": True}
        shorter.append(event)
    return shorter


def _limit_for(sizes: list[int], room: int) -> int:
    """The limit at which texts of those sizes fill the room. Escapes make that a guess."""
    for left, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * left > room:
            return max(room // left, 0)
        room -= size
    return RESULT_BYTES


def _without_optional_fields(events: list[Json], beside: object, room: int) -> list[Json]:
    for spare in ("turn_id", "matched", "name"):
        if not fits([events, beside], room):
            events = [{key: value for key, value in e.items() if key != spare} for e in events]
    return events


def _cut_texts(event: Json, limit: int, phrase: str) -> Json:
    event = _cut_field(_cut_field(event, "excerpt", limit, phrase), "body", limit)
    if failure := event.get("failure"):
        event = event | {"failure": failure | {"message": cut(failure["message"], limit)}}
    return event


def _cut_field(event: Json, key: str, limit: int, phrase: str = "") -> Json:
    if not (text := event.get(key)):
        return event
    shorter = cut(text, limit, phrase if "phrase" in event.get("matched", ()) else "")
    return event if shorter == text else event | {key: shorter, "truncated": True}
