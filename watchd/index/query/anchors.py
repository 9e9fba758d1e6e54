"""Finding the sessions that hold an anchor, and what a session needs after a compaction."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from watchd.api import anchors as api
from watchd.api.anchors import AnchoredSession, AnchorInfo, AnchorList, AnchorListResult
from watchd.api.history import DocumentInfo, Titled
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound, quoted
from watchd.index.query.filters import Filters
from watchd.index.query.queries import Exact, validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.recall import RecallQuery
from watchd.index.query.results import Presenter, titled
from watchd.index.query.similarity import SemanticQuery
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage import schema
from watchd.index.storage.schema import BETWEEN, ORDER, ORDER_OF, Document, Role, Row, Table
from watchd.store.anchors import Anchor
from watchd.util.paging import byte_limit, fit_to_bytes, list_bytes
from watchd.util.times import format_time
from watchd.util.wire import size_of

_MOST_MENTIONS = 1000
_SESSIONS_LISTED = 5
_SEEN_WITHIN_SECONDS = 3600.0
_ANY_SESSION = Filters(memory=False)
_MOST_ANCHORS = 20
_ON_TOPIC = 12
_MESSAGE_CHARACTERS = 1500
_LATEST = 8
_MOST_ROWS = 200


def list_anchors(
    presenter: Presenter, request: AnchorList, filters: Filters, anchors: Sequence[Anchor]
) -> AnchorListResult:
    snapshot, session = presenter.snapshot, filters.session
    if request.is_narrowed:
        admitted = {number for number, *_ in filters.for_reading(snapshot).admitted(snapshot.db)}
        anchors = [
            anchor
            for anchor in anchors
            if (session and anchor.session_id == session.id)
            or any(each.id in admitted for each in _documents_of(snapshot, anchor))
        ]
    infos = (_describe(presenter, each) for each in anchors[request.offset :][: request.limit])
    page = fit_to_bytes(infos, byte_limit(request.bounded))
    end = request.offset + len(page)
    return {"anchors": page, "next_offset": end if end < len(anchors) else None, **snapshot.caveats}


def documents_meant(
    snapshot: IndexSnapshot, text: str, filters: Filters = _ANY_SESSION
) -> list[Document]:
    """Those that said the text, or else the first whose tools saw it.

    Whoever looks for an anchor comes to hold it too, but later, and only in a tool's text.
    """
    said, seen = _mentions(snapshot, text, filters)
    return said or seen[:1]


def _belongs_to(snapshot: IndexSnapshot, anchor: Anchor, session: SessionRef) -> bool:
    if anchor.session_id:
        return anchor.session_id == session.id
    return any(each.name == session.id for each in documents_meant(snapshot, anchor.phrase))


def documents_to_search(
    snapshot: IndexSnapshot, text: str, saved: Anchor | None, given: Filters
) -> list[Document]:
    """Where a search within an anchor looks. A text that is no saved anchor must be recent."""
    if saved and saved.provider and saved.session_id:
        return _documents_of(snapshot, saved)
    filters = Filters(memory=False, passed_over=given.passed_over)
    if not saved:
        is_dated = given.after is not None or given.before is not None
        after = given.after if is_dated else time.time() - _SEEN_WITHIN_SECONDS
        filters = replace(filters, after=after, before=given.before)
    if found := documents_meant(snapshot, text, filters):
        return found
    if saved:
        raise NotFound(f"No transcript holds the anchor {saved.phrase} yet. Have it said in one.")
    raise NotFound(
        f"{quoted(text)} is no saved anchor, and no session has held it in the time searched "
        "(the last hour, unless dates are given). Give an earlier `after` date, or leave it out."
    )


def _mentions(snapshot: IndexSnapshot, text: str, filters: Filters) -> Iterator[list[Document]]:
    """Those whose prose has it, and then the others whose tool text does. The earliest first."""
    ranker = Ranker(snapshot, Exact(validate_query(text, "anchor")), filters, None)
    times: dict[int, float] = {}
    for table in Table:
        hits, _ = ranker.best(table, _MOST_MENTIONS, without=times.keys())
        for number, keys in hits.items():
            [(times[number],)] = snapshot.db.select("coalesce(at, 0)", table, "key = ?", min(keys))
        yield sorted(snapshot.documents(hits).values(), key=lambda x: (times[x.id], x.name))


def _documents_of(snapshot: IndexSnapshot, anchor: Anchor) -> list[Document]:
    if anchor.provider and anchor.session_id:
        return list(filter(None, [snapshot.db.document(anchor.provider, anchor.session_id)]))
    return list(chain(*_mentions(snapshot, anchor.phrase, _ANY_SESSION)))


def _describe(presenter: Presenter, anchor: Anchor) -> AnchorInfo:
    documents = _documents_of(presenter.snapshot, anchor)
    sessions: list[DocumentInfo | AnchoredSession] = [
        {**presenter.document(each), "resume_command": presenter.resume_command(each)}
        for each in documents[:_SESSIONS_LISTED]
    ]
    if anchor.session_id and not sessions:  # It has no transcript yet.
        sessions = [AnchoredSession(session_id=anchor.session_id, provider=anchor.provider)]
    return {
        "anchor": anchor.phrase,
        "label": anchor.label,
        "created_at": format_time(anchor.created_at) or "",
        "bound": anchor.session_id is not None,
        "session_id": sessions[0]["session_id"] if sessions else None,
        "sessions": sessions,
        "session_count": max(len(documents), len(sessions)),
        "sessions_truncated": len(documents) > len(sessions),
    }


def recover(
    presenter: Presenter,
    session: SessionRef,
    topic: str | None,
    anchors: Sequence[Anchor],
    watches: api.OwnWatches,
    embedding: Embedding,
) -> api.RecoverResult:
    snapshot, masks = presenter.snapshot, presenter.masks
    document = snapshot.document_of(session)
    own = [each for each in anchors if _belongs_to(snapshot, each, session)][:_MOST_ANCHORS]
    called = titled(snapshot, document, masks=masks) if document else Titled(title=None)
    result: api.RecoverResult = {
        "session_id": session.id,
        "provider": session.provider.name,
        "project": document.project if document else None,
        "title": called["title"],
        "anchors": [{"anchor": each.phrase, "label": each.label} for each in own],
        "watches": watches["watches"],
        "watch_count": watches["watch_count"],
        "messages": [],
    }
    if "task" in called:
        result["task"] = called["task"]
    if document:
        past = _past(presenter, document, topic, list_bytes() - size_of(result), embedding)
        result = {**result, **past}
    return {**result, **snapshot.caveats}


def _past(
    presenter: Presenter, document: Document, topic: str | None, room: int, embedding: Embedding
) -> api.PastMessages:
    """With no compaction, the whole session is the past. ``room`` is in bytes."""
    snapshot = presenter.snapshot
    compaction = snapshot.db.prose(
        "key = ?", document.key(document.compacted or schema.LAST_SEQUENCE)
    )
    end = compaction[0].order if compaction else document.compacted or schema.LAST_SEQUENCE
    orders = {key: order for order, key in snapshot.orders(Table.PROSE, *document.keys())}
    if topic is None:
        rows = _outline(snapshot.db, document, end)
        found = (presenter.message(row, _MESSAGE_CHARACTERS) for row in rows)
    else:
        query = RecallQuery(snapshot, topic, SemanticQuery(snapshot, embedding))
        last = max((key for key, order in orders.items() if order < end), default=document.key(0))
        past = Filters(only=frozenset({document.id}), below=last + 1)
        best = [each for each in query.passages(past) if each.row.order < end]
        found = (query.message(each, presenter) for each in best[:_ON_TOPIC])
    messages = fit_to_bytes(found, room)
    return {
        "compacted": document.compacted is not None,
        "compacted_at": format_time(compaction[0].at) if compaction else None,
        "messages": sorted(messages, key=lambda each: orders[document.key(each["sequence"])]),
    }


def _outline(db: schema.Db, document: Document, end: float) -> list[Row]:
    """The most useful first: the task, how things last stood, what the user said, and the rest."""

    def rows(condition: str, order: str, limit: int) -> list[Row]:
        sql = f"""{BETWEEN} AND {ORDER} < ? AND text != '' AND {condition}
                  ORDER BY {ORDER} {order} LIMIT {limit}"""
        return sorted(db.prose(sql, *document.keys(1), end), key=ORDER_OF, reverse=order == "DESC")

    by_user, latest = f"role = '{Role.USER}'", rows("1", "DESC", _MOST_ROWS)
    task, prompts = rows(by_user, "ASC", 1), rows(by_user, "DESC", _MOST_ROWS)
    return list(dict.fromkeys([*task, *latest[:_LATEST], *prompts, *latest]))
