"""Finding sessions by what they are called, or by where and when they ran."""

from collections.abc import Iterator

from watchd.discovery.registry import SessionRef
from watchd.index.query.filters import Filters
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import Document
from watchd.index.storage.tokens import fold
from watchd.tail.records import scrub
from watchd.util.display.short_ids import MIN_PREFIX
from watchd.util.projects import ProjectFilter


def latest_first(snapshot: IndexSnapshot, filters: Filters) -> list[int]:
    """The numbers of the documents that were active within the filters' dates."""
    sql = f"""SELECT id FROM {snapshot.db.top}.sources WHERE messages > 0
              AND coalesce(updated_at, written_at) >= coalesce(?, 0)
              AND coalesce(started_at, written_at) < coalesce(?, 1e12)
              ORDER BY coalesce(updated_at, written_at) DESC, name"""
    admitted = {number for number, *_ in filters.admitted(snapshot.db)}
    rows = snapshot.db.execute(sql, (filters.after, filters.before))
    return [number for (number,) in rows if number in admitted]


def latest_in(snapshot: IndexSnapshot, project: ProjectFilter) -> SessionRef | None:
    """The latest main session. One in the very directory comes before one below it."""
    numbers = latest_first(snapshot, Filters(project=project, memory=False))
    documents = map(snapshot.documents(numbers).__getitem__, numbers)
    found = [each for each in documents if each.is_present and not each.parent_id]
    best = min(found, key=lambda each: each.cwd not in project.paths, default=None)
    return snapshot.session_of(best) if best else None


def directories(snapshot: IndexSnapshot) -> set[tuple[str | None, str | None]] | None:
    sql = f"SELECT cwd, project FROM {snapshot.db.top}.sources WHERE NOT is_memory"
    return None if snapshot.incomplete else set(snapshot.db.execute(sql))


def documents_named(snapshot: IndexSnapshot, name: str) -> list[Document]:
    return next(filter(None, _by_each_kind_of_name(snapshot, scrub(name))), [])


def _by_each_kind_of_name(snapshot: IndexSnapshot, name: str) -> Iterator[list[Document]]:
    """An id, the start of one, a title, and a title in any case."""
    yield snapshot.db.documents("name = ? AND NOT is_memory", name)
    if len(name) >= MIN_PREFIX:
        for lead in (name, name.lower()):
            span = lead, f"{lead}\U0010ffff"
            yield snapshot.db.documents("name BETWEEN ? AND ? AND NOT is_memory", *span)
    titled = snapshot.db.documents("coalesce(given_name, title) NOT NULL")
    yield [each for each in titled if name in (each.given_name, each.title)]
    yield [each for each in titled if _words(name) in map(_words, (each.given_name, each.title))]


def _words(title: str | None) -> list[str]:
    return fold(title or "").split()
