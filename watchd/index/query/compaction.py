"""What a session needs after a compaction: its anchors, its watches and what it said before."""

from collections.abc import Sequence

from watchd.api.anchors import OwnWatches, PastMessages, RecoverResult
from watchd.discovery.registry import SessionRef
from watchd.index.query.anchors import belongs_to
from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter, title_of
from watchd.index.query.recall import RecallQuery
from watchd.index.semantic.embedding import Embedding
from watchd.index.semantic.similarity import SemanticQuery
from watchd.index.storage import schema
from watchd.index.storage.schema import BETWEEN, ORDER, ORDER_OF, Document, Role, Row, Table
from watchd.model import format_time
from watchd.store.anchors import Anchor
from watchd.util.paging import fit_to_bytes, list_bytes
from watchd.util.wire import size_of

_MOST_ANCHORS = 20
_ON_TOPIC = 12
_MESSAGE_CHARACTERS = 1500
_LATEST = 8
_MOST_ROWS = 200


def recover(
    presenter: Presenter,
    session: SessionRef,
    topic: str | None,
    anchors: Sequence[Anchor],
    watches: OwnWatches,
    embedding: Embedding,
) -> RecoverResult:
    snapshot, masks = presenter.snapshot, presenter.viewer.masks
    document = snapshot.document_of(session)
    own = [each for each in anchors if belongs_to(snapshot, each, session)][:_MOST_ANCHORS]
    result: RecoverResult = {
        "session_id": session.id,
        "provider": session.provider.name,
        "project": document.project if document else None,
        "title": title_of(snapshot, document, masks=masks) if document else None,
        "anchors": [{"anchor": each.phrase, "label": each.label} for each in own],
        "watches": watches["watches"],
        "watch_count": watches["watch_count"],
        "messages": [],
    }
    if document:
        past = _past(presenter, document, topic, list_bytes() - size_of(result), embedding)
        result = {**result, **past}
    return {**result, **snapshot.caveats}


def _past(
    presenter: Presenter, document: Document, topic: str | None, room: int, embedding: Embedding
) -> PastMessages:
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
