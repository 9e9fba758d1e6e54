"""What a session said before its last compaction."""

from watchd.index.query.filters import Filters
from watchd.index.query.present import Presenter
from watchd.index.query.recall import RecallQuery
from watchd.index.query.snapshot import Json
from watchd.index.semantic.embedding import Embedding
from watchd.index.semantic.similarity import SemanticQuery
from watchd.index.storage.schema import (
    BETWEEN,
    LAST_SEQUENCE,
    ORDER,
    ORDER_OF,
    Document,
    Role,
    Row,
    Table,
)
from watchd.model import format_time
from watchd.util.paging import fit_to_bytes

_ON_TOPIC = 12
_MESSAGE_CHARACTERS = 1500
_LATEST = 8
_MOST_ROWS = 200


def before_compaction(
    presenter: Presenter,
    document: Document,
    topic: str | None,
    max_bytes: int,
    embedding: Embedding,
) -> Json:
    """With no compaction, all of it is the past."""
    snapshot = presenter.snapshot
    compaction = snapshot.prose("key = ?", document.key(document.compacted or LAST_SEQUENCE))
    end = compaction[0].order if compaction else document.compacted or LAST_SEQUENCE
    orders = {key: order for order, key in snapshot.orders(Table.PROSE, *document.keys())}
    if topic is None:
        found = [
            presenter.message(row, _MESSAGE_CHARACTERS)
            for row in _telling(presenter, document, end)
        ]
    else:
        question = RecallQuery(snapshot, topic, SemanticQuery(snapshot, embedding))
        last = max((key for key, order in orders.items() if order < end), default=document.key(0))
        past = Filters(only=frozenset({document.id}), below=last + 1)
        best = [each for each in question.passages(past) if each.row.order < end]
        found = [
            presenter.message(each.row._replace(text="")) | question.text_of(each, presenter)
            for each in best[:_ON_TOPIC]
        ]
    return {
        "compacted": document.compacted is not None,
        "compacted_at": format_time(compaction[0].at) if compaction else None,
        "messages": sorted(
            fit_to_bytes(found, max_bytes), key=lambda x: orders[document.key(x["sequence"])]
        ),
    }


def _telling(presenter: Presenter, document: Document, end: float) -> list[Row]:
    """In order of worth: the task, how things last stood, what the user said, and the rest."""

    def rows(condition: str, order: str, limit: int) -> list[Row]:
        sql = f"""{BETWEEN} AND {ORDER} < ? AND text != '' AND {condition}
                  ORDER BY {ORDER} {order} LIMIT {limit}"""
        found = presenter.snapshot.prose(sql, *document.keys(1), end)
        return sorted(found, key=ORDER_OF, reverse=order == "DESC")

    by_user, latest = f"role = '{Role.USER}'", rows("1", "DESC", _MOST_ROWS)
    ranked = (
        *rows(by_user, "ASC", 1),
        *latest[:_LATEST],
        *rows(by_user, "DESC", _MOST_ROWS),
        *latest,
    )
    return list(dict.fromkeys(ranked))
