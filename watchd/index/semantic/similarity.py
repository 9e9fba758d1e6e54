"""How near the rows of one view are to a question."""

from collections.abc import Collection
from typing import Any, NamedTuple

from watchd.errors import Unavailable, WatchError
from watchd.index.query.filters import Filters
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic import tables
from watchd.index.semantic.embedding import Embedding
from watchd.index.semantic.messages import Compare, Nearest, Prepare
from watchd.index.semantic.model import Model, check_extra, is_on, roughly
from watchd.index.semantic.tables import Backlog
from watchd.index.storage.schema import Table, among
from watchd.index.storage.tokens import Span

_NEAREST_PASSAGES = 100


class Similarity(NamedTuple):
    """That of a row's nearest passage."""

    similarity: float
    span: Span


class SemanticQuery:
    """``is_required`` makes an error of what is otherwise a warning, and an answer by words."""

    def __init__(
        self, view: IndexSnapshot, embedding: Embedding, *, is_required: bool = False
    ) -> None:
        self._view, self._embedding, self._is_required = view, embedding, is_required
        self._stamp: str | None = None
        home = embedding.files.home
        try:
            if is_on(home):
                self._stamp = Model.of(home).checked_stamp()
            elif is_required:
                check_extra()
                raise Unavailable(
                    "Search by meaning is off. `ccwatch sync --embed` turns it on, and downloads "
                    "a model if there is none. Until then, use `recall` or another mode."
                )
        except WatchError as error:
            self._do_without(error)

    def prepare(self, text: str) -> None:
        """The worker begins, while this thread scores the words."""
        if self._is_usable:
            self._embedding.finder.tell(Prepare(text))

    def nearest(self, text: str, filters: Filters) -> dict[int, Similarity]:
        """By key: the nearest of the rows that the filters admit."""
        if self._stamp is None:
            return {}
        db, failure = self._view.db, self._embedding.failure
        left = tables.backlog_of(db, self._stamp, filters.keys)
        if failure and not left.is_current:
            self._do_without(failure)
            return {}
        if left.messages:
            self._view.incomplete.append(_lack(left, failure))
        order = Nearest(
            text,
            _NEAREST_PASSAGES,
            sources=None if filters.admits_all else [row[0] for row in filters.admitted(db)],
            keys=filters.keys,
            role=filters.role,
            after=filters.after,
            before=filters.before,
        )
        return self._likenesses(order)

    def compared(self, text: str, keys: Collection[int]) -> dict[int, Similarity]:
        sql = "SELECT id FROM main.passages WHERE key IN carray(?)"
        rows = self._view.db.execute(sql, (among(list(keys)),))
        return self._likenesses(Compare(text, [number for (number,) in rows]))

    @property
    def _is_usable(self) -> bool:
        state = tables.state_of(self._view.db)
        return state is not None and state.stamp == self._stamp

    def _likenesses(self, order: Nearest | Compare) -> dict[int, Similarity]:
        if not self._is_usable:
            return {}
        try:
            similarities = self._embedding.finder.ask(order).similarities
        except WatchError as error:
            self._do_without(error)
            return {}
        # The worker may have seen a later state of the file, so the view has the last word.
        sql = f"""SELECT id, key, first, last FROM main.passages
                  WHERE id IN carray(?) AND {self._view.db.shown("main", Table.PROSE)}"""
        rows: list[Any] = self._view.db.execute(sql, (among(list(similarities)),)).fetchall()
        rows.sort(key=lambda row: similarities[row[0]])
        return {key: Similarity(similarities[n], (first, last)) for n, key, first, last in rows}

    def _do_without(self, error: WatchError) -> None:
        if self._is_required:
            raise error
        self._stamp = None
        self._view.warnings.append(f"This answer goes by words only. {error}")


def _lack(left: Backlog, failure: WatchError | None) -> str:
    amount = "1 message is" if left.messages == 1 else f"{left.messages:,} messages are"
    cure = (
        failure or f"`ccwatch sync --embed` returns when that is done, in {roughly(left.seconds)}."
    )
    return f"{amount} not embedded yet, and found by words only. {cure}"
