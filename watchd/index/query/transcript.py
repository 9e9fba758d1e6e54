"""Sessions and their messages, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from watchd.errors import InvalidArgument
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter, list_bytes
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.query.snippets import Snippets
from watchd.index.storage.schema import LAST_SEQUENCE, Document, Row, Table
from watchd.util.wire import size_of

Count = Annotated[int, Meta(ge=0, le=LAST_SEQUENCE)]

_ROWS_AT_ONCE = 50
_CHARACTERS_ALONE, _CHARACTERS_AMONG_OTHERS = 24_000, 6_000


class MessageRange(Struct, frozen=True, forbid_unknown_fields=True):
    """With none of ``last``, ``around`` and ``limit``, all from ``offset`` on."""

    last: Count | None = None
    around: Count | None = None
    context: Count = 5
    tools: bool = False
    offset: Count = 0
    limit: Count | None = None
    #: Where to begin within the message at ``around``.
    text_offset: Count = 0
    #: Each message is cut to so many characters, unless the result is bounded anyway.
    characters: Count | None = None


WHOLE = MessageRange()


def sessions(view: IndexSnapshot, filters: Filters) -> list[int]:
    """The numbers of those that were active within the dates, the latest first."""
    sql = f"""SELECT id FROM {view.db.top}.sources WHERE messages > 0
              AND coalesce(updated_at, written_at) >= coalesce(?, 0)
              AND coalesce(started_at, written_at) < coalesce(?, 1e12)
              ORDER BY coalesce(updated_at, written_at) DESC, name"""
    admitted = {number for number, *_ in filters.admitted(view.db)}
    return [n for (n,) in view.db.execute(sql, (filters.after, filters.before)) if n in admitted]


def savable(view: IndexSnapshot, numbers: list[int], saved: set[tuple[str, str]]) -> list[int]:
    """``saved`` has providers and ids. A subagent is saved with its parent."""
    sql = f"""SELECT id, provider, name FROM {view.db.top}.sources
              WHERE is_present AND parent_id IS NULL"""
    free = {n for n, provider, name in view.db.execute(sql) if (provider, name) not in saved}
    return [number for number in numbers if number in free]


def ids(view: IndexSnapshot) -> Iterator[str]:
    return (name for (name,) in view.db.execute(f"SELECT name FROM {view.db.top}.sources"))


def messages(showing: Presenter, source: Document, wanted: MessageRange, room: int | None) -> Json:
    keys = _keys(showing.view, source, wanted)
    chosen = chosen_of(keys, None if wanted.around is None else source.key(wanted.around), wanted)
    return page_of(showing, keys, _rows(showing.view, source, chosen), len(chosen), wanted, room)


def page_of(
    showing: Snippets,
    keys: list[int],
    rows: Iterable[Row],
    count: int,
    wanted: MessageRange,
    room: int | None,
) -> Json:
    """``keys`` are all of the session's, in order, and ``rows`` the ``count`` that were chosen."""
    shown: dict[int, Json] = {}
    for row in rows:
        start = wanted.text_offset if row.sequence == wanted.around else 0
        if room is None:
            message = showing.message(row, wanted.characters, start)
        else:
            message = _cut(showing, row, start, alone=count == 1)
        if room is not None and (room := room - size_of(message) - 1) < 0 and shown:
            break
        shown[row.key] = message
    offsets = [offset for offset, key in enumerate(keys) if key in shown]
    page: Json = {"messages": [shown[keys[offset]] for offset in offsets], "total": len(keys)}
    if shown:
        page["offset"] = offsets[0]
        if (following := offsets[-1] + 1) < len(keys):
            page["next_offset"] = following
    return page


def _keys(view: IndexSnapshot, source: Document, wanted: MessageRange) -> list[int]:
    keys = view.orders(Table.PROSE, *source.keys(1))
    if wanted.tools:
        keys += view.orders(Table.TOOLS, *source.keys(1))
    elif wanted.around is not None:  # What a search found is shown, whatever it is.
        keys += view.orders(Table.TOOLS, *source.keys(wanted.around, wanted.around))
    return [key for _, key in sorted(keys)]


def chosen_of(keys: list[int], around: int | None, wanted: MessageRange) -> Sequence[int]:
    """Those that matter most come first, since not all may fit. ``around`` is a key."""
    if wanted.last is not None and around is not None:
        raise InvalidArgument("Ask for the last messages or for those around one, not for both.")
    if around is not None:
        nearest = min((key for key in keys if key >= around), default=None)
        centre = len(keys) - 1 if nearest is None else keys.index(nearest)
        near = range(max(0, centre - wanted.context), min(len(keys), centre + wanted.context + 1))
        return [keys[at] for at in sorted(near, key=lambda at: abs(at - centre))]
    if wanted.last is not None:
        return keys[::-1][wanted.offset :][: wanted.last]
    return keys[wanted.offset :][: wanted.limit]


def _rows(view: IndexSnapshot, source: Document, keys: Sequence[int]) -> Iterator[Row]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some = keys[start : start + _ROWS_AT_ONCE]
        rows = {row.key: row for table in Table for row in view.rows(table, source, some)}
        yield from (rows[key] for key in some if key in rows)


def _cut(showing: Snippets, row: Row, start: int, *, alone: bool) -> Json:
    most = _CHARACTERS_ALONE if alone else _CHARACTERS_AMONG_OTHERS
    room = min(_CHARACTERS_ALONE + 500, list_bytes())
    while size_of(message := showing.message(row, most, start)) > room and most:
        most = most * 2 // 3  # A character can take six bytes.
    return message
