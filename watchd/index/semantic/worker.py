"""The worker that holds the model.

One embeds, at low priority, and another serves searches, which therefore never queue behind it.
"""

from contextlib import suppress
from functools import lru_cache

from watchd.errors import WatchError
from watchd.index.semantic import process
from watchd.index.semantic.encoder import Encoder, Vector
from watchd.index.semantic.matrix import Matrix, quantize
from watchd.index.semantic.model import Model, is_on
from watchd.index.semantic.process import Compare, Embed, Nearest, Prepare
from watchd.index.storage import vectors
from watchd.index.storage.database import FAULTS
from watchd.index.storage.entries import identity_of
from watchd.index.storage.vectors import CHARACTERS_A_SECOND, Embedded, spans_of
from watchd.index.storage.writing import new_revision
from watchd.index.subprocesses import Worker
from watchd.masking import mask

_MOST_ROWS = 100


@lru_cache(maxsize=1)
def _encoder(model: Model, _stamp: str) -> Encoder:
    return Encoder(model)


@lru_cache(maxsize=1)
def _query(encoder: Encoder, text: str) -> Vector:
    return encoder.encode(text)


class ModelWorker(Worker):
    """Embeds the index's prose, or compares a query with its vectors."""

    _matrix: Matrix | None = None

    def handle(self, request: process.WorkerRequest) -> None:
        if isinstance(request, Prepare):
            with suppress(*FAULTS, WatchError):  # The request that follows meets it again.
                self._answer(request)
        else:
            self.reply(self._answer(request))

    def _answer(self, request: process.WorkerRequest) -> dict[int, float]:
        model = Model.of(self.database.home)
        stamp = model.require_stamp()
        encoder = _encoder(model, stamp)  # Before vectors are dropped for a model that may fail.
        if isinstance(request, Embed):
            self._embed(encoder, model, stamp)
        elif isinstance(request, process.SimilarityRequest):
            return self._search(_query(encoder, request.text), stamp, request)
        return {}

    def _embed(self, encoder: Encoder, model: Model, stamp: str) -> None:
        with self.database.reading() as db:
            state = vectors.state_of(db)
            rows = vectors.newest_unembedded(db, CHARACTERS_A_SECOND, _MOST_ROWS)
        if state is None or state.stamp != stamp:
            checksum = model.checksum()
            with self.database.writing() as db:
                if is_on(self.database.home):
                    vectors.adopt(db, stamp, checksum, new_revision())
            return
        done = [(row, self._passages(encoder, row.text)) for row in rows]
        with self.database.writing() as db:
            if (now := vectors.state_of(db)) and now.epoch == state.epoch:
                for row, passages in done:
                    vectors.store(db, row, passages)

    def _passages(self, encoder: Encoder, text: str) -> list[Embedded]:
        """Masked, since much of a text can be worked out from its vector."""
        passages = []
        for first, last in spans_of(text):
            passage = mask(text, first, last).strip()
            if any(map(str.isalnum, passage)):  # One with no word is near every short query.
                digest = identity_of("vector", passage)
                with self.database.reading() as db:
                    vector = vectors.known_vector(db, digest)
                vector = vector or quantize(encoder.encode(passage))
                passages.append(Embedded(first, last, digest, vector))
        return passages

    def _search(
        self, query: Vector, stamp: str, request: process.SimilarityRequest
    ) -> dict[int, float]:
        with self.database.reading() as db:
            if (state := vectors.state_of(db)) is None or state.stamp != stamp:
                return {}
            if self._matrix is None or self._matrix.epoch != state.epoch:
                self._matrix = Matrix(state)
            self._matrix.follow(db, state)
        if isinstance(request, Nearest):
            return self._matrix.nearest(query, request)
        return self._matrix.compare(query, request.passages if isinstance(request, Compare) else [])


if __name__ == "__main__":
    ModelWorker().serve(process.WorkerRequest, ModelWorker.handle)
