"""Every passage's vector in memory, one byte to a number, and an exact search through them."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from watchd.index.semantic.encoder import Vector
from watchd.index.semantic.process import Nearest
from watchd.index.storage.schema import SEQUENCE_BITS, Db, Role
from watchd.index.storage.vectors import VectorState

_SCALE = 127  # Rounding moves a cosine by about 0.002.
_ROWS_IN_CACHE = 256
_ROWS_READ = 10_000
_ROLES = {role.value: number for number, role in enumerate(Role)}
_FACTS = np.dtype([("id", "i8"), ("key", "i8"), ("role", "i1"), ("at", "f8"), ("is_there", "?")])
_READ = f"""SELECT p.id, key, role, at, bytes FROM passages AS p CROSS JOIN vectors AS v
            ON v.id = vector WHERE p.id > ? ORDER BY p.id LIMIT {_ROWS_READ}"""


def quantize(vector: Vector) -> bytes:
    return np.rint(vector * _SCALE).astype(np.int8).tobytes()


class Matrix:
    """The vectors, with each one's key, role and time to filter by."""

    def __init__(self, state: VectorState) -> None:
        self.epoch = state.epoch
        self._removals = state.removals
        self._facts = np.empty(0, _FACTS)
        self._last_id = 0
        self._bytes = bytearray()  # Unlike an array, it grows without being copied.
        self._last: tuple[Vector, NDArray[np.float32]] | None = None

    def follow(self, db: Db, state: VectorState) -> None:
        """Ids only grow, so what is new lies above the last."""
        if state.removals != self._removals:
            ids = msgspec.json.decode(db.execute("SELECT json_group_array(id) FROM passages").get)
            self._facts["is_there"] = np.isin(self._facts["id"], ids)
            self._removals = state.removals
        while rows := list(db.execute(_READ, (self._last_id,))):
            facts = [(number, key, _ROLES[role], at, True) for number, key, role, at, _ in rows]
            self._last_id = rows[-1][0]
            self._bytes += b"".join([row[-1] for row in rows])
            self._facts = np.concatenate([self._facts, np.array(facts, _FACTS)])

    def _similarities(self, query: Vector) -> NDArray[np.float32]:
        """The last query's are kept, for the requests after ``Prepare`` and for later pages."""
        known = self._last[1] if self._last and self._last[0] is query else np.empty(0, np.float32)
        rows, scaled = np.frombuffer(self._bytes, np.int8).reshape(-1, len(query)), query / _SCALE
        added = [
            rows[at : at + _ROWS_IN_CACHE].astype(np.float32) @ scaled
            for at in range(len(known), len(rows), _ROWS_IN_CACHE)
        ]
        self._last = query, np.concatenate([known, *added])
        return self._last[1]

    def nearest(self, query: Vector, request: Nearest) -> dict[int, float]:
        similarities, best = self._similarities(query), np.flatnonzero(self._admitted(request))
        if len(best) > request.count:
            best = best[np.argpartition(similarities[best], -request.count)[-request.count :]]
        return self._by_id(similarities, best)

    def compare(self, query: Vector, ids: list[int]) -> dict[int, float]:
        places = np.searchsorted(self._facts["id"], ids)
        return self._by_id(self._similarities(query), places[places < len(self._facts)])

    def _by_id(self, similarities: Vector, places: NDArray[np.intp]) -> dict[int, float]:
        ids = self._facts["id"][places].tolist()
        return dict(zip(ids, similarities[places].tolist(), strict=True))

    def _admitted(self, request: Nearest) -> NDArray[np.bool_]:
        facts, (first, last) = self._facts, request.keys
        passes: NDArray[np.bool_] = facts["is_there"] & (facts["key"] >= first)
        passes &= facts["key"] <= last
        if request.documents is not None:
            passes &= np.isin(facts["key"] >> SEQUENCE_BITS, request.documents)
        if request.role is not None:
            passes &= facts["role"] == _ROLES[request.role]
        if request.after is not None:
            passes &= facts["at"] >= request.after
        if request.before is not None:
            passes &= facts["at"] < request.before
        return passes
