"""What a reader learns from the many megabytes before its start, kept for the next reader."""

import pickle
import re
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple
from zlib import crc32

from watchd.providers.kit.decoding import Decoder
from watchd.tail.blobs import Blob
from watchd.tail.chain import Spot
from watchd.tail.findings import Findings

BLOCK_BYTES = 128 << 10
_KEPT_CHECKPOINTS, _KEPT_BLOCKS = 4, 320
# A field that begins in a block may end in the next.
_OVERLAP_BYTES = 1024


class Checkpoint(NamedTuple):
    """A decoder that has had the head, and the lines on background work between two spots."""

    floor: Spot
    until: Spot
    #: Pickled, which copies it faster than ``deepcopy`` does. It never leaves this process.
    state: bytes
    #: The ids of those lines.
    seen: frozenset[str | None]

    def decoder(self) -> Any:
        return pickle.loads(self.state)


class Lookback:
    """That of one session. Its collections are replaced, never changed, so threads may share it."""

    def __init__(self) -> None:
        self._checkpoints: tuple[Checkpoint, ...] = ()
        #: By block, the CRC of each record's id in it.
        self._ids: dict[int, bytes] = {}

    def checkpoint(self, floor: Spot, until: Spot) -> Checkpoint | None:
        """The one from which the least is left to decode."""
        usable = (x for x in self._checkpoints if x.floor == floor and x.until <= until)
        if found := max(usable, key=lambda each: each.until, default=None):
            self._put_last(found)
        return found

    def keep(self, floor: Spot, until: Spot, decoder: Decoder[Any], seen: set[str | None]) -> None:
        self._put_last(Checkpoint(floor, until, pickle.dumps(decoder), frozenset(seen)))

    def may_hold(self, blob: Blob, stretch: range, field: bytes, identity: str) -> bool:
        """False if no record in those bytes of the session's one file has that id in ``field``."""
        first, last = (
            stretch.start // BLOCK_BYTES,
            max(0, stretch.stop - _OVERLAP_BYTES) // BLOCK_BYTES,
        )
        ids = self._ids.copy()
        for block in set(range(first, last)) - ids.keys():
            start = block * BLOCK_BYTES
            ids[block] = _ids_in(blob.read(start, BLOCK_BYTES + _OVERLAP_BYTES), field)
        self._ids = {block: ids[block] for block in sorted(ids)[-_KEPT_BLOCKS:]}
        rest = _ids_in(blob.read(last * BLOCK_BYTES, stretch.stop - last * BLOCK_BYTES), field)
        wanted = _packed([identity.encode()])
        is_cut = len(identity) > _OVERLAP_BYTES // 8
        return is_cut or wanted in rest or any(wanted in ids[x] for x in range(first, last))

    def _put_last(self, checkpoint: Checkpoint) -> None:
        others = [each for each in self._checkpoints if each is not checkpoint]
        self._checkpoints = (*others, checkpoint)[-_KEPT_CHECKPOINTS:]


def _ids_in(data: bytes, field: bytes) -> bytes:
    return _packed(re.findall(rb'"%s"\s*:\s*"([^"]*)' % field, data))


def _packed(ids: Iterable[bytes]) -> bytes:
    return array("I", map(crc32, ids)).tobytes()


LOOKBACKS = Findings(Lookback)
