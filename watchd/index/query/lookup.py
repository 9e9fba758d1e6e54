"""Finding sessions by what they are called, or by where and when they ran."""

from collections.abc import Iterator
from itertools import takewhile

from watchd.discovery.registry import SessionRef
from watchd.index.query.filters import Filters
from watchd.index.query.queries import Words
from watchd.index.query.ranking import matching_keys
from watchd.index.query.results import titled
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import SEQUENCE_BITS, Document, Table, carray
from watchd.index.storage.tokens import fold, is_spaced, tokens_of
from watchd.masking import MASK
from watchd.tail.records import scrub
from watchd.util.display.headlines import CUT, SEPARATOR, copied_title, is_copy_of, joined_title
from watchd.util.display.short_ids import MIN_PREFIX
from watchd.util.projects import ProjectFilter

_TOKENS_SOUGHT = 4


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
    copied = copied_title(name)
    titles = [(x, _titles_of(snapshot, x, MASK in name)) for x in _may_be_titled(snapshot, copied)]
    yield [each for each, own in titles if any(is_copy_of(copied, x) for x in own)]
    folded = fold(copied)
    yield [each for each, own in titles if any(is_copy_of(folded, fold(x)) for x in own)]


def _may_be_titled(snapshot: IndexSnapshot, title: str) -> list[Document]:
    """Making every session's title would be slow, so a search for its first words comes first."""
    db, start = snapshot.db, title.partition(SEPARATOR)[0]
    first = tokens_of(start.partition(MASK)[0])[:_TOKENS_SOUGHT]
    if not (tokens := list(takewhile(is_spaced, first))):
        return db.documents("NOT is_memory")
    match = Words(f"{'-'.join(tokens)}*").narrowing(snapshot, Table.PROSE)
    numbers = {key >> SEQUENCE_BITS for key in matching_keys(db, Table.PROSE, match, Filters())}
    worker = snapshot.registry.workers.named(start.removesuffix(CUT))
    values = carray(numbers), worker.session_id if worker else None
    return db.documents("NOT is_memory AND (id IN carray(?) OR name = ?)", *values)


def _titles_of(snapshot: IndexSnapshot, document: Document, masks: bool) -> list[str]:
    """The one that lists show, and its agent's and its user's alone."""
    called = titled(snapshot, document, masks=masks)
    shown = joined_title(called["title"], called.get("task"))
    return [" ".join(each.split()) for each in (shown, document.given_name, document.title) if each]
