"""How near the rows of one view are to a question."""

from collections.abc import Collection
from typing import NamedTuple

from watchd.errors import Unavailable, WatchError
from watchd.index.filters import Filters
from watchd.index.meaning import ledger
from watchd.index.meaning.embedding import Embedding
from watchd.index.meaning.ledger import Backlog
from watchd.index.meaning.model import Model, check_extra, is_on, roughly
from watchd.index.meaning.orders import Nearest, Prepare
from watchd.index.schema import Table, among
from watchd.index.view import View
from watchd.index.words import Span

_NEAREST_PASSAGES = 100


class Likeness(NamedTuple):
    """That of a row's nearest passage."""

    similarity: float
    span: Span


class Sense:
    """``is_required`` makes an error of what is otherwise a warning, and an answer by words."""

    def __init__(self, view: View, embedding: Embedding, *, is_required: bool = False) -> None:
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
        if self._stamp and ledger.state_of(self._view.db):
            self._embedding.finder.tell(Prepare(text))

    def nearest(self, text: str, filters: Filters, also: Collection[int]) -> dict[int, Likeness]:
        """By key: the nearest rows that the filters admit, and those in ``also``."""
        if self._stamp is None:
            return {}
        db, left = self._view.db, ledger.backlog_of(self._view.db, self._stamp, filters.keys)
        similarities = {}
        try:
            if left.is_current:
                similarities = self._embedding.finder.ask(
                    self._order(text, filters, also)
                ).similarities
            elif self._embedding.failure and self._is_required:
                raise self._embedding.failure
        except WatchError as error:
            self._do_without(error)
            return {}
        if left.messages:
            self._view.incomplete.append(_lack(left, self._embedding.failure))
        # The worker may have seen a later state of the file, so the view has the last word.
        sql = f"""SELECT id, key, first, last FROM main.passages
                  WHERE id IN carray(?) AND {db.shown("main", Table.PROSE)}"""
        rows = db.execute(sql, (among(list(similarities)),)).fetchall()
        rows.sort(key=lambda row: similarities[row[0]])
        return {key: Likeness(similarities[n], (first, last)) for n, key, first, last in rows}

    def _order(self, text: str, filters: Filters, also: Collection[int]) -> Nearest:
        db = self._view.db
        ids = db.execute(
            "SELECT id FROM main.passages WHERE key IN carray(?)", (among(list(also)),)
        )
        return Nearest(
            text,
            _NEAREST_PASSAGES,
            also=[number for (number,) in ids],
            sources=None if filters.admits_all else [row[0] for row in filters.admitted(db)],
            keys=filters.keys,
            role=filters.role,
            after=filters.after,
            before=filters.before,
        )

    def _do_without(self, error: WatchError) -> None:
        if self._is_required:
            raise error
        self._view.warnings.append(f"This answer goes by words only. {error}")


def _lack(left: Backlog, failure: WatchError | None) -> str:
    amount = "1 message is" if left.messages == 1 else f"{left.messages:,} messages are"
    cure = (
        failure or f"`ccwatch sync --embed` returns when that is done, in {roughly(left.seconds)}."
    )
    return f"{amount} not embedded yet, and found by words only. {cure}"
