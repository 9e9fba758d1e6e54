"""Finding sessions by what they are called, or by a text that they hold."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from watchd.index.query.filters import Filters
from watchd.index.query.queries import Exact, validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import Document, Table
from watchd.index.storage.tokens import fold
from watchd.tail.records import scrub

_MOST_MENTIONS = 1000


class Mention(NamedTuple):
    document: Document
    #: The text was said there, and not only seen by a tool.
    is_said: bool
    since: float


def sessions_containing(snapshot: IndexSnapshot, text: str, filters: Filters) -> list[Mention]:
    """Where it was said comes first, and then where it was earliest."""
    ranker = Ranker(snapshot, Exact(validate_query(text, "anchor")), filters, None)
    found: dict[int, Mention] = {}
    for table in Table:
        hits, _ = ranker.best(table, _MOST_MENTIONS, without=found.keys())
        for number, document in snapshot.documents(hits).items():
            first = min(hits[number])
            [(at,)] = snapshot.db.select("at", table, "key = ? LIMIT 1", first)
            found[number] = Mention(document, table is Table.PROSE, at or 0.0)
    return sorted(
        found.values(), key=lambda each: (not each.is_said, each.since, each.document.name)
    )


def likeliest(found: list[Mention]) -> list[Document]:
    """Whoever looks for an anchor comes to hold it too, but later, and only in a tool's text."""
    return [each.document for each in found if each.is_said] or [
        each.document for each in found[:1]
    ]


def sessions_named(snapshot: IndexSnapshot, name: str, shortest_prefix: int) -> list[Document]:
    """By id, by its beginning, or by title."""
    return next(filter(None, _readings(snapshot, name, shortest_prefix)), [])


def _readings(snapshot: IndexSnapshot, name: str, shortest_prefix: int) -> Iterator[list[Document]]:
    name = scrub(name)
    yield snapshot.db.documents("name = ? AND NOT is_memory", name)
    if len(name) >= shortest_prefix:
        for lead in (name, name.lower()):
            span = lead, f"{lead}\U0010ffff"
            yield snapshot.db.documents("name BETWEEN ? AND ? AND NOT is_memory", *span)
    titled = snapshot.db.documents("coalesce(given_name, title) NOT NULL")
    yield [each for each in titled if name in (each.given_name, each.title)]
    yield [each for each in titled if _plain(name) in map(_plain, (each.given_name, each.title))]


def _plain(title: str | None) -> str:
    return re.sub(r"\s+", " ", fold(title or "")).strip()
