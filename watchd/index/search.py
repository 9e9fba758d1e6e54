"""Searching sessions and memory files. Prose ranks above tool text."""

from dataclasses import replace
from itertools import takewhile
from typing import Literal

from watchd.errors import InvalidArgument
from watchd.index.queries import Exact, Fuzzy, Query, Substring, Words, checked
from watchd.index.ranking import Ranker
from watchd.index.schema import BETWEEN, Role, Source, Table
from watchd.index.showing import Showing, fitting
from watchd.index.view import Json, View
from watchd.index.words import tokens_of
from watchd.wire import size_of

Mode = Literal["words", "exact", "substring", "regex", "fuzzy", "hybrid"]
Scope = Literal["prose", "tools", "memory", "all"]

_MATCHES_IN_ALL = 30
_MATCHES_AT_LEAST = 3
_OWN_NAMES = ("ccwatch", "search_sessions")


def query_of(text: str, mode: Mode) -> Query:
    text = checked(text)
    if mode == "hybrid":
        raise InvalidArgument("This version has no search by meaning. Use words, or `recall`.")
    if mode == "regex":
        from watchd.index.patterns import regex_or_text  # Only this mode pays for the import.

        return regex_or_text(text)
    if mode == "substring":
        return Substring(text)
    if mode == "exact":
        is_quoted = text.count('"') == 2 and text[0] == text[-1] == '"' and text[1:-1].strip()
        return Exact(text[1:-1] if is_quoted else text)
    if not tokens_of(text):  # Such as `=>`, which the full-text tables do not hold.
        return Substring(text.strip())
    return Fuzzy(text) if mode == "fuzzy" else Words(text)


def search(
    showing: Showing,
    ranker: Ranker,
    scope: Scope,
    page: range,
    room: int | None,
) -> Json:
    view, role = showing.view, ranker.filters.role
    ranker.filters = replace(
        ranker.filters, sessions=scope != "memory", memory=scope in ("memory", "all") and not role
    )
    with_tools = scope in ("tools", "all") and role in (None, Role.TOOL)
    prose: dict[int, list[int]] = {}
    tools: dict[int, list[int]] = {}
    more = False
    if scope != "tools" and role is not Role.TOOL:
        prose, more = ranker.best(Table.PROSE, page.stop)
    if with_tools and not more:
        tools, more = ranker.best(Table.TOOLS, page.stop - len(prose), without=prose.keys())
    chosen = [*prose, *tools][page.start :]
    sources, each = view.sources(chosen), shown_of_each(len(chosen))
    listed: list[Json] = []
    places = []
    for place, source in enumerate(map(sources.__getitem__, chosen), page.start):
        if with_tools and source.id in prose and not source.is_memory:
            tools[source.id] = ranker.within(Table.TOOLS, source)
        hits = {Table.PROSE: prose.get(source.id, []), Table.TOOLS: tools.get(source.id, [])}
        if matches := _matches(showing, ranker.query, source, hits, each):
            count = sum(map(len, hits.values()))
            listed.append(showing.source(source) | {"match_count": count, "matches": matches})
            places.append(place)
    if ranker.query.warning:
        view.warnings.append(ranker.query.warning)
    sessions = fitting_matches(listed, room)
    left_out = places[len(sessions) :] or [page.stop] * more
    rest = {"next_offset": left_out[0]} if left_out else {}
    return {"sessions": sessions, **rest, **view.caveats}


def shown_of_each(sessions: int) -> int:
    return max(_MATCHES_IN_ALL // max(1, sessions), _MATCHES_AT_LEAST)


def fitting_matches(listed: list[Json], room: int | None) -> list[Json]:
    sessions = fitting(listed, room)
    if room is not None and len(sessions) == 1:  # It is given even if it does not fit.
        first = sessions[0]
        first["matches"] = fitting(first["matches"], room - size_of(first | {"matches": []}))
    return sessions


def own_calls(view: View, own: Source | None) -> tuple[int, ...]:
    """The caller's call that asks for this very search, which would always be found."""
    if own is None:
        return ()
    latest = sorted(view.tools(f"{BETWEEN} ORDER BY key DESC LIMIT 8", *own.keys()), reverse=True)
    pending = view.fetched(own, list(takewhile(lambda row: row.is_call, latest)))
    return tuple(row.key for row in pending if any(name in row.text for name in _OWN_NAMES))


def _matches(
    showing: Showing, query: Query, source: Source, hits: dict[Table, list[int]], most: int
) -> list[Json]:
    matches: list[Json] = []
    for table, own in hits.items():
        if keys := own[: most - len(matches)]:
            rows = {row.key: row for row in showing.view.rows(table, source, keys)}
            matches += [showing.match(rows[key], query) for key in keys if key in rows]
    return matches
