"""Searching sessions and memory files. Prose ranks above tool text."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal, NamedTuple

from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.queries import Exact, Fuzzy, Query, Substring, Words, validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.storage.schema import BETWEEN, Document, Role, Table
from watchd.index.storage.tokens import Span, tokens_of
from watchd.util.paging import fit_to_bytes
from watchd.util.wire import size_of

Mode = Literal["words", "exact", "substring", "regex", "fuzzy", "hybrid"]
Scope = Literal["prose", "tools", "memory", "all"]

_MATCHES_IN_ALL = 30
_MATCHES_AT_LEAST = 3
_OWN_NAMES = ("ccwatch", "search_sessions")


@dataclass(slots=True)
class Hits:
    """One source's."""

    #: What is highlighted in them.
    query: Query
    #: The best first.
    keys: dict[Table, list[int]]
    #: By key: the stretch of the text that was found by its meaning.
    spans: dict[int, Span | None] = field(default_factory=dict)
    #: Finds those in its tool text too, if the source comes to be shown.
    in_tools: Ranker | None = None


class RankedHits(NamedTuple):
    #: By the number of their source, the best first.
    hits: dict[int, Hits]
    more: bool


#: Is given how many sources are wanted.
Find = Callable[[Ranker, Scope, int], RankedHits]


def query_of(text: str, mode: Mode) -> Query:
    text = validate_query(text)
    if mode == "regex":
        from watchd.index.query.regex import regex_or_text  # Only this mode pays for the import.

        return regex_or_text(text)
    if mode == "substring":
        return Substring(text)
    if mode == "exact":
        is_quoted = text.count('"') == 2 and text[0] == text[-1] == '"' and text[1:-1].strip()
        return Exact(text[1:-1] if is_quoted else text)
    if not tokens_of(text):  # Such as `=>`, which the full-text tables do not hold.
        return Substring(text.strip())
    return Fuzzy(text) if mode == "fuzzy" else Words(text)


def apply_scope(filters: Filters, scope: Scope) -> Filters:
    memory = scope in ("memory", "all") and not filters.role
    return replace(filters, sessions=scope != "memory", memory=memory)


def reaches_prose(filters: Filters, scope: Scope) -> bool:
    return scope != "tools" and filters.role is not Role.TOOL


def by_words(ranker: Ranker, scope: Scope, wanted: int) -> RankedHits:
    ranker = replace(ranker, filters=apply_scope(ranker.filters, scope))
    with_tools = scope in ("tools", "all") and ranker.filters.role in (None, Role.TOOL)
    prose: dict[int, list[int]] = {}
    tools: dict[int, list[int]] = {}
    more = False
    if reaches_prose(ranker.filters, scope):
        prose, more = ranker.best(Table.PROSE, wanted)
    if with_tools and not more:
        tools, more = ranker.best(Table.TOOLS, wanted - len(prose), without=prose.keys())
    hits = {
        document: Hits(ranker.query, {Table.PROSE: keys}, in_tools=ranker if with_tools else None)
        for document, keys in prose.items()
    }
    hits |= {document: Hits(ranker.query, {Table.TOOLS: keys}) for document, keys in tools.items()}
    return RankedHits(hits, more)


def search(
    presenter: Presenter,
    ranker: Ranker,
    scope: Scope,
    page: range,
    max_bytes: int | None,
    find: Find,
) -> Json:
    snapshot, (found, more) = presenter.snapshot, find(ranker, scope, page.stop)
    chosen = list(found)[page.start :]
    documents, each = snapshot.documents(chosen), shown_of_each(len(chosen))
    listed: list[Json] = []
    places = []
    for place, document in enumerate(map(documents.__getitem__, chosen), page.start):
        hits = found[document.id]
        if hits.in_tools and not document.is_memory:
            hits.keys[Table.TOOLS] = hits.in_tools.within(Table.TOOLS, document)
        if matches := _matches(presenter, document, hits, each):
            count = sum(map(len, hits.keys.values()))
            listed.append(presenter.document(document) | {"match_count": count, "matches": matches})
            places.append(place)
    if ranker.query.warning:
        snapshot.warnings.append(ranker.query.warning)
    sessions = fit_matches(listed, max_bytes)
    left_out = places[len(sessions) :] or [page.stop] * more
    rest = {"next_offset": left_out[0]} if left_out else {}
    return {"sessions": sessions, **rest, **snapshot.caveats}


def shown_of_each(sessions: int) -> int:
    return max(_MATCHES_IN_ALL // max(1, sessions), _MATCHES_AT_LEAST)


def fit_matches(listed: list[Json], max_bytes: int | None) -> list[Json]:
    sessions = fit_to_bytes(listed, max_bytes)
    if max_bytes is not None and len(sessions) == 1:  # It is given even if it does not fit.
        first = sessions[0]
        first["matches"] = fit_to_bytes(
            first["matches"], max_bytes - size_of(first | {"matches": []})
        )
    return sessions


def own_calls(snapshot: IndexSnapshot, own: Document | None) -> tuple[int, ...]:
    """The caller's call that asks for this very search, which would always be found."""
    if own is None:
        return ()
    latest = sorted(
        snapshot.tools(f"{BETWEEN} ORDER BY key DESC LIMIT 8", *own.keys()), reverse=True
    )
    pending = snapshot.fetch_texts(own, list(takewhile(lambda row: row.is_call, latest)))
    return tuple(row.key for row in pending if any(name in row.text for name in _OWN_NAMES))


def _matches(presenter: Presenter, document: Document, hits: Hits, most: int) -> list[Json]:
    matches: list[Json] = []
    for table, own in hits.keys.items():
        if keys := own[: most - len(matches)]:
            rows = {row.key: row for row in presenter.snapshot.rows(table, document, keys)}
            matches += [
                presenter.match(rows[key], hits.query, hits.spans.get(key))
                for key in keys
                if key in rows
            ]
    return matches
