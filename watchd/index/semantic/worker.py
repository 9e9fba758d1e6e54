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
from watchd.index.semantic.matrix import Matrix, packed
from watchd.index.semantic.messages import (
    Compare,
    Embed,
    Nearest,
    Prepare,
    Query,
    Reply,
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
        self._files = IndexDatabase(home)
        self._matrix: Matrix | None = None

    def answer(self, order: WorkerRequest) -> Reply:
        try:
            model = Model.of(self._files.home)
            stamp = model.checked_stamp()
            # Before anything is dropped for a model that may not work.
            encoder = _encoder(model, stamp)
            if isinstance(order, Embed):
                self._embed(encoder, model, stamp)
            elif isinstance(order, Query):
                return Reply(self._search(_query(encoder, order.text), stamp, order))
            return Reply()
        except (*FAULTS, WatchError) as error:
            if is_damage(error):
                return Reply(damage=str(error))
            return Reply(failure=self._files.explained(error).as_json())

    def _embed(self, encoder: Encoder, model: Model, stamp: str) -> None:
        with self._files.reading() as db:
            state = tables.state_of(db)
            rows = tables.newest_unembedded(db, CHARACTERS_A_SECOND, _MOST_ROWS)
        if state is None or state.stamp != stamp:
            checksum = model.checksum()
            with self._files.writing() as db:
                if is_on(self._files.home):
                    tables.adopt(db, stamp, checksum, new_revision())
            return
        done = [(row, self._passages(encoder, row.text)) for row in rows]
        with self._files.writing() as db:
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
                with self._files.reading() as db:
                    vector = tables.known_vector(db, digest)
                vector = vector or packed(encoder.encode(passage))
                passages.append(Embedded(first, last, digest, vector))
        return passages

    def _search(self, query: Vector, stamp: str, order: Query) -> dict[int, float]:
        with self._files.reading() as db:
            if (state := tables.state_of(db)) is None or state.stamp != stamp:
                return {}
            if self._matrix is None or self._matrix.epoch != state.epoch:
                self._matrix = Matrix(state)
            self._matrix.follow(db, state)
        if isinstance(order, Nearest):
            return self._matrix.nearest(query, order)
        return self._matrix.compared(query, order.passages if isinstance(order, Compare) else [])


def main() -> None:
    orders: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    worker, decoder = Worker(Home(Path(sys.argv[1]))), msgspec.json.Decoder(WorkerRequest)
    # Native libraries may print, and that must not pass for a reply.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        while True:
            reply = worker.answer(order := decoder.decode(orders.get()))
            if not isinstance(order, Prepare):
                replies.write(msgspec.json.encode(reply) + b"\n")
                replies.flush()


def _listen(orders: SimpleQueue[bytes]) -> None:
    """Ends the process with its parent, even in the middle of an order."""
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
        for line in lines:
            orders.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
