"""A process that holds the model, and answers each ``WorkerRequest`` on its standard input.

One embeds, at low priority, and another serves searches, which therefore never queue behind it.
"""

import os
import sys
import threading
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue

import msgspec

from watchd.errors import WatchError
from watchd.index.semantic import tables
from watchd.index.semantic.encoder import Encoder, Vector
from watchd.index.semantic.matrix import Matrix, quantize
from watchd.index.semantic.messages import (
    Compare,
    Embed,
    ModelReply,
    Nearest,
    Prepare,
    SimilarityRequest,
    WorkerRequest,
)
from watchd.index.semantic.model import CHARACTERS_A_SECOND, Model, is_on
from watchd.index.semantic.passages import spans_of
from watchd.index.semantic.tables import Embedded
from watchd.index.storage.database import FAULTS, IndexDatabase, is_damage
from watchd.index.storage.entries import identity_of
from watchd.index.storage.writing import new_revision
from watchd.masking import mask
from watchd.settings.paths import Home

_MOST_ROWS = 100


@lru_cache(maxsize=1)
def _encoder(model: Model, _stamp: str) -> Encoder:
    return Encoder(model)


@lru_cache(maxsize=1)
def _query(encoder: Encoder, text: str) -> Vector:
    return encoder.encode(text)


class Worker:
    def __init__(self, home: Home) -> None:
        self._database = IndexDatabase(home)
        self._matrix: Matrix | None = None

    def answer(self, request: WorkerRequest) -> ModelReply:
        try:
            model = Model.of(self._database.home)
            stamp = model.require_stamp()
            # Before anything is dropped for a model that may not work.
            encoder = _encoder(model, stamp)
            if isinstance(request, Embed):
                self._embed(encoder, model, stamp)
            elif isinstance(request, SimilarityRequest):
                return ModelReply(self._search(_query(encoder, request.text), stamp, request))
            return ModelReply()
        except (*FAULTS, WatchError) as error:
            if is_damage(error):
                return ModelReply(damage=str(error))
            return ModelReply(failure=self._database.translate_error(error).as_json())

    def _embed(self, encoder: Encoder, model: Model, stamp: str) -> None:
        with self._database.reading() as db:
            state = tables.state_of(db)
            rows = tables.newest_unembedded(db, CHARACTERS_A_SECOND, _MOST_ROWS)
        if state is None or state.stamp != stamp:
            checksum = model.checksum()
            with self._database.writing() as db:
                if is_on(self._database.home):
                    tables.adopt(db, stamp, checksum, new_revision())
            return
        done = [(row, self._passages(encoder, row.text)) for row in rows]
        with self._database.writing() as db:
            if (now := tables.state_of(db)) and now.epoch == state.epoch:
                for row, passages in done:
                    tables.store(db, row, passages)

    def _passages(self, encoder: Encoder, text: str) -> list[Embedded]:
        """Masked, since much of a text can be worked out from its vector."""
        passages = []
        for first, last in spans_of(text):
            passage = mask(text, first, last).strip()
            if any(map(str.isalnum, passage)):  # One with no word is near every short query.
                digest = identity_of("vector", passage)
                with self._database.reading() as db:
                    vector = tables.known_vector(db, digest)
                vector = vector or quantize(encoder.encode(passage))
                passages.append(Embedded(first, last, digest, vector))
        return passages

    def _search(self, query: Vector, stamp: str, request: SimilarityRequest) -> dict[int, float]:
        with self._database.reading() as db:
            if (state := tables.state_of(db)) is None or state.stamp != stamp:
                return {}
            if self._matrix is None or self._matrix.epoch != state.epoch:
                self._matrix = Matrix(state)
            self._matrix.follow(db, state)
        if isinstance(request, Nearest):
            return self._matrix.nearest(query, request)
        return self._matrix.compare(query, request.passages if isinstance(request, Compare) else [])


def main() -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    worker, decoder = Worker(Home(Path(sys.argv[1]))), msgspec.json.Decoder(WorkerRequest)
    # Native libraries may print, and that must not pass for a reply.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        while True:
            reply = worker.answer(request := decoder.decode(requests.get()))
            if not isinstance(request, Prepare):
                replies.write(msgspec.json.encode(reply) + b"\n")
                replies.flush()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """Ends the process with its parent, even in the middle of an order."""
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
        for line in lines:
            requests.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
