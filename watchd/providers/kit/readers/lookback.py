"""What a reader learns from the many megabytes before its start, kept for the next reader."""

import pickle
import re
import struct
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

from watchd.providers.kit.decoding import Decoder
from watchd.tail.blobs import Blob
from watchd.tail.chain import Chain, Spot
from watchd.tail.findings import Findings
from watchd.tail.lines import next_line_start

STAGE_BYTES = 8 << 20
_RECENT_BYTES = 32 << 20
_LINE_REACH_BYTES = 1 << 20  # No stage stops after a longer line.
BLOCK_BYTES = 128 << 10
_KEPT_CHECKPOINTS, _KEPT_BLOCKS = 4, 320
# A field that begins in a block may end in the next.
_OVERLAP_BYTES = 1024
_SPOT = struct.Struct("<IQ")


class Stage(NamedTuple):
    """Whole lines, after which a search for background work keeps a checkpoint."""

    start: Spot
    stop: Spot
    #: Which multiple of ``STAGE_BYTES`` it stops at; 0 for the last of a search.
    number: int


def recent_floor(chain: Chain, until: Spot) -> Spot:
    """It moves in steps, so that a search can go on from an earlier one."""
    part, offset = chain.back_from(until, _RECENT_BYTES)
    return Spot(part, offset - offset % STAGE_BYTES)


def stages(chain: Chain, start: Spot, until: Spot) -> Iterator[Stage]:
    first, last = (chain.size_before(spot) // STAGE_BYTES for spot in (start, until))
    for number in range(first + 1, last + 1):
        part, offset = chain.spot_at(number * STAGE_BYTES)
        blob = chain.blob(part)
        stop = Spot(part, next_line_start(blob, offset, min(blob.size, offset + _LINE_REACH_BYTES)))
        if start < stop < until and chain.starts_line(stop):
            yield Stage(start, stop, number)
            start = stop
    if start < until:
        yield Stage(start, until, 0)


class Checkpoint(NamedTuple):
    """A decoder that has had the head, and the lines on background work up to a spot."""

    until: Spot
    #: Pickled, which copies it faster than ``deepcopy`` does. It never leaves this process.
    state: bytes

    def decoder(self) -> Any:
        return pickle.loads(self.state)


class Lookback:
    """That of one session. Threads share it, and hold ``searching`` for all but ``may_hold``."""

    def __init__(self) -> None:
        #: Whoever has to wait for it is spared the same search.
        self.searching = threading.Lock()
        #: Where searches have ended, the last used last.
        self._recent: list[Checkpoint] = []
        self._by_stage: dict[int, Checkpoint] = {}
        #: The hash of each searched record's id, and where that first occurs.
        self._firsts: defaultdict[int, bytearray] = defaultdict(bytearray)
        #: By block, the CRC of each record's id in it.
        self._ids: dict[int, bytes] = {}

    def checkpoint(self, until: Spot) -> Checkpoint | None:
        """The one from which the least is left to decode."""
        usable = (x for x in (*self._recent, *self._by_stage.values()) if x.until <= until)
        if found := max(usable, key=lambda each: each.until, default=None):
            self._put_last(found)
        return found

    def keep(self, until: Spot, decoder: Decoder[Any], stage: int) -> None:
        checkpoint = Checkpoint(until, pickle.dumps(decoder))
        if not stage:
            self._put_last(checkpoint)
            return
        self._by_stage[stage] = checkpoint
        # Two stay for each power of two, so they lie further apart the older they are.
        last = max(self._by_stage)
        self._by_stage = {n: x for n, x in self._by_stage.items() if last - n < 4 * (n & -n)}

    def is_repeat(self, identity: str | None, spot: Spot) -> bool:
        """Whether a record with that id comes earlier. All before it must have been asked about."""
        if identity is None:
            return False
        code, place = hash(identity).to_bytes(8, signed=True), _SPOT.pack(*spot)
        bucket = self._firsts[code[-1]]
        if (at := bucket.find(code)) < 0:
            bucket += code + place
        return at >= 0 and not bucket.startswith(place, at + len(code))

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
        others = [each for each in self._recent if each is not checkpoint]
        self._recent = [*others, checkpoint][-_KEPT_CHECKPOINTS:]


def _ids_in(data: bytes, field: bytes) -> bytes:
    return _packed(re.findall(rb'"%s"\s*:\s*"([^"]*)' % field, data))


def _packed(ids: Iterable[bytes]) -> bytes:
    return array("I", map(crc32, ids)).tobytes()


LOOKBACKS = Findings(Lookback)
