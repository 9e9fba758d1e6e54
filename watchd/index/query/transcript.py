"""Sessions and their messages, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from watchd.errors import InvalidArgument
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.query.snippets import Snippets
from watchd.index.storage.schema import LAST_SEQUENCE, Document, Row, Table
from watchd.util.paging import list_bytes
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


def sessions(snapshot: IndexSnapshot, filters: Filters) -> list[int]:
    """The numbers of those that were active within the dates, the latest first."""
    sql = f"""SELECT id FROM {snapshot.db.top}.sources WHERE messages > 0
              AND coalesce(updated_at, written_at) >= coalesce(?, 0)
              AND coalesce(started_at, written_at) < coalesce(?, 1e12)
              ORDER BY coalesce(updated_at, written_at) DESC, name"""
    admitted = {number for number, *_ in filters.admitted(snapshot.db)}
    return [
        n for (n,) in snapshot.db.execute(sql, (filters.after, filters.before)) if n in admitted
    ]


def savable(snapshot: IndexSnapshot, numbers: list[int], saved: set[tuple[str, str]]) -> list[int]:
    """``saved`` has providers and ids. A subagent is saved with its parent."""
    sql = f"""SELECT id, provider, name FROM {snapshot.db.top}.sources
              WHERE is_present AND parent_id IS NULL"""
    free = {n for n, provider, name in snapshot.db.execute(sql) if (provider, name) not in saved}
    return [number for number in numbers if number in free]


def ids(snapshot: IndexSnapshot) -> Iterator[str]:
    return (name for (name,) in snapshot.db.execute(f"SELECT name FROM {snapshot.db.top}.sources"))


def messages(
    presenter: Presenter, document: Document, wanted: MessageRange, max_bytes: int | None
) -> Json:
    keys = _keys(presenter.snapshot, document, wanted)
    chosen = select_keys(
        keys, None if wanted.around is None else document.key(wanted.around), wanted
    )
    return build_page(
        presenter, keys, _rows(presenter.snapshot, document, chosen), len(chosen), wanted, max_bytes
    )


def build_page(
    presenter: Snippets,
    keys: list[int],
    rows: Iterable[Row],
    count: int,
    wanted: MessageRange,
    max_bytes: int | None,
) -> Json:
    """``keys`` are all of the session's, in order, and ``rows`` the ``count`` that were chosen."""
    shown: dict[int, Json] = {}
    for row in rows:
        start = wanted.text_offset if row.sequence == wanted.around else 0
        if max_bytes is None:
            message = presenter.message(row, wanted.characters, start)
        else:
            message = _cut(presenter, row, start, alone=count == 1)
        if max_bytes is not None and (max_bytes := max_bytes - size_of(message) - 1) < 0 and shown:
            break
        shown[row.key] = message
    offsets = [offset for offset, key in enumerate(keys) if key in shown]
    page: Json = {"messages": [shown[keys[offset]] for offset in offsets], "total": len(keys)}
    if shown:
        page["offset"] = offsets[0]
        if (following := offsets[-1] + 1) < len(keys):
            page["next_offset"] = following
    return page


def _keys(snapshot: IndexSnapshot, document: Document, wanted: MessageRange) -> list[int]:
    keys = snapshot.orders(Table.PROSE, *document.keys(1))
    if wanted.tools:
        keys += snapshot.orders(Table.TOOLS, *document.keys(1))
    elif wanted.around is not None:  # What a search found is shown, whatever it is.
        keys += snapshot.orders(Table.TOOLS, *document.keys(wanted.around, wanted.around))
    return [key for _, key in sorted(keys)]


def select_keys(keys: list[int], around: int | None, wanted: MessageRange) -> Sequence[int]:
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


def _rows(snapshot: IndexSnapshot, document: Document, keys: Sequence[int]) -> Iterator[Row]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some = keys[start : start + _ROWS_AT_ONCE]
        rows = {row.key: row for table in Table for row in snapshot.rows(table, document, some)}
        yield from (rows[key] for key in some if key in rows)


def _cut(presenter: Snippets, row: Row, start: int, *, alone: bool) -> Json:
    most = _CHARACTERS_ALONE if alone else _CHARACTERS_AMONG_OTHERS
    max_bytes = min(_CHARACTERS_ALONE + 500, list_bytes())
    while size_of(message := presenter.message(row, most, start)) > max_bytes and most:
        most = most * 2 // 3  # A character can take six bytes.
    return message
