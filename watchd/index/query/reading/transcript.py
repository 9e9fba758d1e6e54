"""Sessions and their messages, a page at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from watchd.api.history import ListResult, ListSessions, MessageInfo, MessagePage, Show, ShowResult
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound
from watchd.index.query.filters import Filters
from watchd.index.query.lookup import latest_first
from watchd.index.query.reading.calls import (
    Subagents,
    calls_of_results,
    present_edits,
    silently_failed,
)
from watchd.index.query.reading.layout import Layout
from watchd.index.query.results import Presenter, Snippets
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.notes import End, Notes
from watchd.index.storage.schema import BETWEEN, LAST_SEQUENCE, Document, Role, Row, Table
from watchd.model import Outcome, ToolCall, ToolResult
from watchd.providers.base import Provider
from watchd.providers.diffs import Edit
from watchd.util.display.short_ids import short_ids
from watchd.util.paging import byte_limit, fit_to_bytes, list_bytes, next_offset
from watchd.util.wire import size_of

_ROWS_AT_ONCE = 1000
BOUNDED_SUBAGENTS = 20
_CHARACTERS_ALONE, _CHARACTERS_AMONG_OTHERS = 24_000, 6_000
#: A longer call comes with its edits only to those who ask for all of it.
_CHARACTERS_WITH_EDITS = 1_000_000


class Found(NamedTuple):
    """A row with its text, and what the transcript says of it if it is a tool's."""

    row: Row
    call_id: str | None = None
    edits: Sequence[Edit] = ()
    subagent_id: str | None = None


def sessions(
    presenter: Presenter, request: ListSessions, filters: Filters, saved: set[tuple[str, str]]
) -> ListResult:
    snapshot, db = presenter.snapshot, presenter.snapshot.db
    filters = replace(filters, memory=False).for_reading(snapshot)
    if request.live:
        filters = filters.narrowed_to(map(snapshot.document_of, presenter.viewer.live_sessions()))
    numbers = latest_first(snapshot, filters)
    if request.unsaved:  # A subagent is saved with its parent.
        sql = f"""SELECT id, provider, name FROM {db.top}.sources
                  WHERE is_present AND parent_id IS NULL"""
        unsaved = {n for n, provider, name in db.execute(sql) if (provider, name) not in saved}
        numbers = [number for number in numbers if number in unsaved]
    documents = snapshot.documents(chosen := numbers[request.offset :][: request.limit])
    rows = [presenter.session(documents[each], with_state=not request.brief) for each in chosen]
    if not request.brief:
        all_ids = (name for (name,) in db.execute(f"SELECT name FROM {db.top}.sources"))
        short = short_ids([row["session_id"] for row in rows], all_ids)
        rows = [{**row, "short_id": short[row["session_id"]]} for row in rows]
    rows = fit_to_bytes(rows, byte_limit(request.bounded, request.page_bytes))
    rest = next_offset(request.offset + len(rows), len(numbers))
    return {"sessions": rows, "total": len(numbers), **rest, **snapshot.caveats}


def messages(presenter: Presenter, request: Show, session: SessionRef) -> ShowResult:
    snapshot = presenter.snapshot
    if (document := snapshot.document_of(session)) is None:
        reason = snapshot.caveats.get("incomplete", "Try again once it has a prompt.")
        raise NotFound(f"Nothing of session {session.id} has been read. {reason}")
    if request.around_time is not None:
        sequence = _sequence_at(snapshot, document, request.around_time)
        request = replace(request, around=sequence)
    notes = _notes_as_of_now(presenter, document, session)
    subagents = Subagents(presenter, document, notes)
    info = presenter.session(document, with_state=not request.brief)
    if notes.forked_from:
        info["forked_from"] = notes.forked_from
        if origin := snapshot.db.document(document.provider, notes.forked_from):
            info["origin"] = presenter.link(origin)
    if parent := document.parent_id and snapshot.db.document(document.provider, document.parent_id):
        info["parent"] = presenter.link(parent)
    if links := subagents.links(BOUNDED_SUBAGENTS if request.bounded else None):
        info["subagents"] = links
    if request.page_bytes and snapshot.unstored_bytes > request.page_bytes:
        request = replace(request, page_bytes=None)  # Each page would read all of that again.
    layout = _layout_of(snapshot, document, notes, request)
    around = None if request.around is None else document.key(request.around)
    chosen = select_keys(layout, around, request)
    found = _read(snapshot, document, layout, chosen, subagents)
    page = build_page(presenter, layout, chosen, found, request, size_of(info))
    return {"session": info, **page, **snapshot.caveats}


def _sequence_at(snapshot: IndexSnapshot, document: Document, at: float) -> int:
    """That of the first prose from that time on. A result's times are rounded to milliseconds."""
    first = f"{BETWEEN} AND at >= ? ORDER BY at, key LIMIT 1"
    rows = snapshot.db.prose(first, *document.keys(1), at - 0.001)
    return min(rows, key=lambda row: row.at or 0).sequence if rows else LAST_SEQUENCE


def _notes_as_of_now(presenter: Presenter, document: Document, session: SessionRef) -> Notes:
    """With what no record says: that an open turn is over, and which turns were deleted."""
    notes, end = Notes.unpack(document.notes), None
    if notes.is_open and not document.is_present:
        end = notes.proposed
    elif notes.is_open:
        with presenter.snapshot.faults.of(session.provider):
            inferred = presenter.viewer.inferred_end(session)
            if inferred and inferred.outcome is not Outcome.COMPLETED:
                end = notes.proposed or End(document.next_sequence, inferred.at, inferred.outcome)
    notes.ends += [end] if end else []
    notes.rewound += deleted_turns(presenter.snapshot, document, session.provider)
    return notes


def deleted_turns(
    snapshot: IndexSnapshot, document: Document, provider: Provider
) -> Iterator[tuple[float, float]]:
    """Each stretch from a prompt that the agent has deleted up to the next prose that it has."""
    if not (document.is_present and provider.indexing.deletes_rewound_turns):
        return
    span, start = document.keys(1), None
    kept = {row.key: row.role for row in snapshot.db.prose(f"kept AND {BETWEEN}", *span)}
    for order, key in sorted(snapshot.orders(Table.PROSE, *span)) if kept else ():
        just_before = math.nextafter(order, -math.inf)
        if start is None and kept.get(key) == Role.USER:
            start = just_before
        elif start is not None and key not in kept:
            yield start, just_before
            start = None
    if start is not None:
        yield start, document.next_sequence


def _layout_of(snapshot: IndexSnapshot, document: Document, notes: Notes, request: Show) -> Layout:
    orders, around = snapshot.orders(Table.PROSE, *document.keys(1)), request.around
    tools = []
    if request.tools:
        tools = snapshot.orders(Table.TOOLS, *document.keys(1))
    elif around is not None:  # What a search found is shown, even if it is a tool's text.
        tools = snapshot.orders(Table.TOOLS, *document.keys(around, around))
    calls = calls_of_results(snapshot, document) if tools else {}
    failed = silently_failed(snapshot, document, notes) if tools else set()
    return Layout(orders + tools, notes, document.key(0), calls, failed)


def select_keys(layout: Layout, around: int | None, request: Show) -> list[int]:
    """Those that matter most come first, since not all may fit. ``around`` is a key."""
    keys = layout.keys
    if request.last is not None and around is not None:
        raise InvalidArgument("Ask for the last messages or for those around one, not for both.")
    if around is not None:
        later = (key for key in keys if key == around or (key > around and key not in layout.ends))
        nearest = min(later, default=None)
        centre = len(keys) - 1 if nearest is None else keys.index(nearest)
        near = range(max(0, centre - request.context), min(len(keys), centre + request.context + 1))
        return [keys[at] for at in sorted(near, key=lambda at: abs(at - centre))]
    if request.last is not None:
        return keys[::-1][request.offset :][: request.last]
    return keys[request.offset :][: request.limit]


def build_page(
    snippets: Snippets,
    layout: Layout,
    chosen: list[int],
    found: Iterable[Found],
    request: Show,
    used_bytes: int,
) -> MessagePage:
    """``found`` has the rows of the ``chosen`` keys, in their order."""
    keys, taken = layout.keys, list[int]()

    def present(each: Found) -> MessageInfo:
        taken.append(each.row.key)
        start = request.text_offset if each.row.sequence == request.around else 0
        if request.bounded:
            message = _cut_to_fit(snippets, each, start, is_alone=len(chosen) == 1)
        else:
            message = _present(snippets, each, request.characters, start, framed=False)
        return layout.mark(message, each.row.key)

    max_bytes = list_bytes() - used_bytes if request.bounded else request.page_bytes
    fitting = fit_to_bytes(map(present, found), max_bytes)
    shown = dict(zip(taken, fitting, strict=False))
    offsets = [offset for offset, key in enumerate(keys) if key in shown]
    page: MessagePage = {"messages": [shown[keys[each]] for each in offsets], "total": len(keys)}
    if offsets:
        return {**page, "offset": offsets[0], **next_offset(offsets[-1] + 1, len(keys))}
    return page


def _read(
    snapshot: IndexSnapshot,
    document: Document,
    layout: Layout,
    keys: Sequence[int],
    subagents: Subagents,
) -> Iterator[Found]:
    """As they are wanted, since a page may end long before the keys do."""
    session = snapshot.session_of(document)
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some = keys[start : start + _ROWS_AT_ONCE]
        tools = {row.key: row for row in snapshot.db.rows(Table.TOOLS, some)}
        fetched = snapshot.fetch_entries(document, [tools[key] for key in some if key in tools])
        upcoming = None
        for key in some:
            if key in layout.ends:
                yield Found(layout.row_of_end(key))
            elif key not in tools:
                yield from map(Found, snapshot.db.prose("key = ?", key))
            elif (upcoming := upcoming or next(fetched, None)) and upcoming[0].key == key:
                (row, entry), upcoming = upcoming, None
                if isinstance(entry, ToolCall) and session:
                    edits = session.provider.indexing.edits_in(entry)
                    yield Found(row, entry.id, edits, subagents.by_call.get(entry.id))
                elif isinstance(entry, ToolResult):
                    yield Found(row, entry.call_id if key in layout.calls else None)


def _present(
    snippets: Snippets, found: Found, most: int | None, start: int, *, framed: bool = True
) -> MessageInfo:
    message = snippets.message(found.row, most, start, framed=framed)
    if found.call_id:
        message["call_id"] = found.call_id
    if found.subagent_id:
        message["subagent_id"] = found.subagent_id
    if found.row.is_error:
        message["is_error"] = True
    # Edits are never cut, since a part of each side would give a false diff.
    is_too_long = "truncated" in message and len(found.row.text) > _CHARACTERS_WITH_EDITS
    if found.edits and not (start or is_too_long):
        message["edits"] = list(present_edits(snippets, found.edits, found.row.text))
    return message


def _cut_to_fit(snippets: Snippets, found: Found, start: int, *, is_alone: bool) -> MessageInfo:
    most = _CHARACTERS_ALONE if is_alone else _CHARACTERS_AMONG_OTHERS
    max_bytes = min(_CHARACTERS_ALONE + 500, list_bytes())
    found = found._replace(edits=())  # A model would pay twice for what the text says.
    while size_of(message := _present(snippets, found, most, start)) > max_bytes and most:
        most = most * 2 // 3  # A character can take six bytes.
    return message
