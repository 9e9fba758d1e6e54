"""How near the rows of one snapshot are to a question."""

from collections.abc import Collection
from typing import Any, NamedTuple

from watchd.errors import Unavailable, WatchError
from watchd.index.query.filters import Filters
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.semantic.model import Model, check_extra, format_eta, is_on
from watchd.index.semantic.process import Compare, Nearest, Prepare
from watchd.index.storage import vectors
from watchd.index.storage.schema import Table, carray
from watchd.index.storage.vectors import EmbeddingBacklog
from watchd.util.colours import Span

_NEAREST_PASSAGES = 100


class Similarity(NamedTuple):
    """The cosine and the span of a row's nearest passage."""

    similarity: float
    span: Span


class SemanticQuery:
    """One search's use of the model. If that fails, the answer goes by words with a warning.

    With ``is_required``, the failure is an error instead.
    """

    def __init__(
        self, snapshot: IndexSnapshot, embedding: Embedding, *, is_required: bool = False
    ) -> None:
        self._snapshot, self._embedding, self._is_required = snapshot, embedding, is_required
        self._stamp: str | None = None
        home = embedding.database.home
        try:
            if is_on(home):
                self._stamp = Model.of(home).require_stamp()
            elif is_required:
                check_extra()
                raise Unavailable(
                    "Search by meaning is off. `ccwatch sync --embed` turns it on, and downloads "
                    "a model if there is none. Until then, use `recall` or another mode."
                )
        except WatchError as error:
            self._do_without(error)

    def prepare(self, text: str) -> None:
        """Let the worker begin, while this thread scores the words."""
        if self._is_usable:
            self._embedding.searcher.tell(Prepare(text))

    def nearest(self, text: str, filters: Filters) -> dict[int, Similarity]:
        """By key: the nearest of the rows that the filters admit."""
        if self._stamp is None:
            return {}
        db, failure = self._snapshot.db, self._embedding.failure
        left = vectors.backlog_of(db, self._stamp, filters.keys)
        if failure and not left.is_current:
            self._do_without(failure)
            return {}
        if left.messages:
            self._snapshot.incomplete.append(_describe_backlog(left, failure))
        documents = None if filters.admits_all else [row[0] for row in filters.admitted(db)]
        on_rows = filters.keys, filters.role, filters.after, filters.before
        return self._similarities(Nearest(text, _NEAREST_PASSAGES, documents, *on_rows))

    def compare(self, text: str, keys: Collection[int]) -> dict[int, Similarity]:
        sql = "SELECT id FROM main.passages WHERE key IN carray(?)"
        rows = self._snapshot.db.execute(sql, (carray(keys),))
        return self._similarities(Compare(text, [number for (number,) in rows]))

    @property
    def _is_usable(self) -> bool:
        state = vectors.state_of(self._snapshot.db)
        return state is not None and state.stamp == self._stamp

    def _similarities(self, request: Nearest | Compare) -> dict[int, Similarity]:
        if not self._is_usable:
            return {}
        try:
            similarities = self._embedding.searcher.ask(request)
        except WatchError as error:
            self._do_without(error)
            return {}
        # The worker may have seen a later state of the file, so the snapshot decides.
        sql = f"""SELECT id, key, first, last FROM main.passages
                  WHERE id IN carray(?) AND {self._snapshot.db.shown("main", Table.PROSE)}"""
        rows: list[Any] = self._snapshot.db.execute(sql, (carray(similarities),)).fetchall()
        rows.sort(key=lambda row: similarities[row[0]])
        return {key: Similarity(similarities[n], (first, last)) for n, key, first, last in rows}

    def _do_without(self, error: WatchError) -> None:
        if self._is_required:
            raise error
        self._stamp = None
        self._snapshot.warnings.append(f"This answer goes by words only. {error}")


def _describe_backlog(left: EmbeddingBacklog, failure: WatchError | None) -> str:
    amount = "1 message is" if left.messages == 1 else f"{left.messages:,} messages are"
    cure = f"`ccwatch sync --embed` returns when that is done, in {format_eta(left.seconds)}."
    return f"{amount} not embedded yet, and found by words only. {failure or cure}"
