"""Sessions and their messages, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from watchd.api.history import ListResult, ListSessions, MessageInfo, MessagePage, Show, ShowResult
from watchd.discovery.registry import SessionRef
from watchd.errors import InvalidArgument, NotFound
from watchd.index.query.filters import Filters
from watchd.index.query.lookup import latest_first
from watchd.index.query.results import Presenter, Snippets
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import BETWEEN, LAST_SEQUENCE, Document, Row, Table
from watchd.util.paging import byte_limit, fit_to_bytes, list_bytes, next_offset
from watchd.util.short_ids import short_ids
from watchd.util.wire import size_of

_ROWS_AT_ONCE = 50
_CHARACTERS_ALONE, _CHARACTERS_AMONG_OTHERS = 24_000, 6_000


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
    rows = fit_to_bytes(rows, byte_limit(request.bounded))
    rest = next_offset(request.offset + len(rows), len(numbers))
    return {"sessions": rows, "total": len(numbers), **rest, **snapshot.caveats}


def messages(presenter: Presenter, request: Show, session: SessionRef) -> ShowResult:
    snapshot, around = presenter.snapshot, request.around
    if (document := snapshot.document_of(session)) is None:
        reason = snapshot.caveats.get("incomplete", "Try again once it has a prompt.")
        raise NotFound(f"Nothing of session {session.id} has been read. {reason}")
    if request.around_time is not None:
        around = _sequence_at(snapshot, document, request.around_time)
        request = replace(request, around=around)
    info = presenter.session(document, with_state=not request.brief)
    orders = snapshot.orders(Table.PROSE, *document.keys(1))
    if request.tools:
        orders += snapshot.orders(Table.TOOLS, *document.keys(1))
    elif around is not None:  # What a search found is shown, even if it is a tool's text.
        orders += snapshot.orders(Table.TOOLS, *document.keys(around, around))
    keys = [key for _, key in sorted(orders)]
    chosen = select_keys(keys, None if around is None else document.key(around), request)
    rows = _rows(snapshot, document, chosen)
    page = build_page(presenter, keys, chosen, rows, request, size_of(info))
    return {"session": info, **page, **snapshot.caveats}


def _sequence_at(snapshot: IndexSnapshot, document: Document, at: float) -> int:
    """That of the first prose from that time on. A result's times are rounded to milliseconds."""
    first = f"{BETWEEN} AND at >= ? ORDER BY at, key LIMIT 1"
    rows = snapshot.db.prose(first, *document.keys(1), at - 0.001)
    return min(rows, key=lambda row: row.at or 0).sequence if rows else LAST_SEQUENCE


def select_keys(keys: list[int], around: int | None, request: Show) -> list[int]:
    """Those that matter most come first, since not all may fit. ``around`` is a key."""
    if request.last is not None and around is not None:
        raise InvalidArgument("Ask for the last messages or for those around one, not for both.")
    if around is not None:
        nearest = min((key for key in keys if key >= around), default=None)
        centre = len(keys) - 1 if nearest is None else keys.index(nearest)
        near = range(max(0, centre - request.context), min(len(keys), centre + request.context + 1))
        return [keys[at] for at in sorted(near, key=lambda at: abs(at - centre))]
    if request.last is not None:
        return keys[::-1][request.offset :][: request.last]
    return keys[request.offset :][: request.limit]


def build_page(
    snippets: Snippets,
    keys: list[int],
    chosen: list[int],
    rows: Iterable[Row],
    request: Show,
    used_bytes: int,
) -> MessagePage:
    """``keys`` are all of the session's, in order. ``rows`` are those of the ``chosen`` keys."""
    taken: list[int] = []

    def present(row: Row) -> MessageInfo:
        taken.append(row.key)
        start = request.text_offset if row.sequence == request.around else 0
        if request.bounded:
            return _cut_to_fit(snippets, row, start, is_alone=len(chosen) == 1)
        return snippets.message(row, request.characters, start)

    max_bytes = list_bytes() - used_bytes if request.bounded else None
    fitting = fit_to_bytes(map(present, rows), max_bytes)
    shown = dict(zip(taken, fitting, strict=False))
    offsets = [offset for offset, key in enumerate(keys) if key in shown]
    page: MessagePage = {"messages": [shown[keys[each]] for each in offsets], "total": len(keys)}
    if offsets:
        return {**page, "offset": offsets[0], **next_offset(offsets[-1] + 1, len(keys))}
    return page


def _rows(snapshot: IndexSnapshot, document: Document, keys: Sequence[int]) -> Iterator[Row]:
    """A few at a time, since a bounded page may end long before the keys do."""
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some = keys[start : start + _ROWS_AT_ONCE]
        rows = {row.key: row for table in Table for row in snapshot.rows(table, document, some)}
        yield from (rows[key] for key in some if key in rows)


def _cut_to_fit(snippets: Snippets, row: Row, start: int, *, is_alone: bool) -> MessageInfo:
    most = _CHARACTERS_ALONE if is_alone else _CHARACTERS_AMONG_OTHERS
    max_bytes = min(_CHARACTERS_ALONE + 500, list_bytes())
    while size_of(message := snippets.message(row, most, start)) > max_bytes and most:
        most = most * 2 // 3  # A character can take six bytes.
    return message
