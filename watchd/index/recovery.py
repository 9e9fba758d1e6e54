"""What a session said before its last compaction."""

from watchd.index.filters import Filters
from watchd.index.meaning.embedding import Embedding
from watchd.index.meaning.sense import Sense
from watchd.index.recall import Question
from watchd.index.schema import BETWEEN, LAST_SEQUENCE, Role, Row, Source
from watchd.index.showing import Showing, fitting
from watchd.index.view import Json
from watchd.model import format_time

_ON_TOPIC = 12
_MESSAGE_CHARACTERS = 1500
_LATEST = 8
_MOST_ROWS = 200


def past_of(
    showing: Showing, source: Source, topic: str | None, room: int, embedding: Embedding
) -> Json:
    """With no compaction, all of it is the past."""
    view, end = showing.view, source.compacted or LAST_SEQUENCE
    if topic is None:
        found = [
            showing.message(row, _MESSAGE_CHARACTERS) for row in _telling(showing, source, end)
        ]
    else:
        question = Question(view, topic, Sense(view, embedding))
        best = question.passages(Filters(only=frozenset({source.id}), below=source.key(end)))
        found = [
            showing.message(each.row._replace(text="")) | question.text_of(each, showing)
            for each in best[:_ON_TOPIC]
        ]
    compaction = view.prose("key = ?", source.key(end))
    return {
        "compacted": source.compacted is not None,
        "compacted_at": format_time(compaction[0].at) if compaction else None,
        "messages": sorted(fitting(found, room), key=lambda message: message["sequence"]),
    }


def _telling(showing: Showing, source: Source, end: int) -> list[Row]:
    """In order of worth: the task, how things last stood, what the user said, and the rest."""

    def rows(condition: str, order: str, limit: int) -> list[Row]:
        sql = f"{BETWEEN} AND text != '' AND {condition} ORDER BY key {order} LIMIT {limit}"
        return sorted(showing.view.prose(sql, *source.keys(1, end - 1)), reverse=order == "DESC")

    by_user, latest = f"role = '{Role.USER}'", rows("1", "DESC", _MOST_ROWS)
    ranked = (
        *rows(by_user, "ASC", 1),
        *latest[:_LATEST],
        *rows(by_user, "DESC", _MOST_ROWS),
        *latest,
    )
    return list(dict.fromkeys(ranked))
