"""Reading a session whose files are JSON lines that only grow.

A position holds no decoder state, so a reader rebuilds it: it decodes the head of the file,
the recent lines that bear on background work, and everything from a turn's start onward.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple

from watchd.model import Damage, Details, Entry
from watchd.providers.base import Opening, Step
from watchd.providers.decoding import Decoder, Landmark, R
from watchd.providers.turns import Turns
from watchd.tail.blobs import COMPRESSED_SUFFIX, Blob
from watchd.tail.chain import START, Chain, Part, Spot
from watchd.tail.lines import lines_between, lines_within
from watchd.tail.marks import HEAD_BYTES, Gap, Mark
from watchd.tail.notify import Cue
from watchd.tail.records import Record, records_in

BATCH_BYTES = 4 << 20
JOB_WINDOW_BYTES = 32 << 20
_QUICK_BYTES = 256 << 10
_FIRST_REACH_BYTES = 256 << 10
# How far back to look for a turn's start before making do with its latest work.
_ARMING_PATIENCE_BYTES = 4 << 20
_WAITING_PATIENCE_BYTES = 64 << 20


class _Found(NamedTuple, Generic[R]):
    part: int
    blob: Blob
    record: Record[R]

    @property
    def spot(self) -> Spot:
        return Spot(self.part, self.record.start)


class _SeenIds:
    """A set at eight bytes a member, because a transcript can hold millions."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, identity: str) -> None:
        code = hash(identity).to_bytes(8, signed=True)
        self._buckets[code[-1]] += code

    def __contains__(self, identity: str) -> bool:
        code = hash(identity).to_bytes(8, signed=True)
        return code in self._buckets[code[-1]]


class JsonlReader(Generic[R]):
    def __init__(self, decoder: Decoder[R], parts: Callable[[], Sequence[Part]]) -> None:
        self._decoder = decoder
        self._parts = parts
        self._mark = Mark()
        self._newest = 0
        self._seen = _SeenIds()
        #: Where the rebuild began, while the ids before it have not been needed.
        self._unseen_before = START
        self._horizon = 0
        self._path = ""
        self._heads: dict[Blob, bytes] = {}
        self.position = b""
        self.written_at = 0.0
        self.cues: frozenset[Cue] = frozenset()

    @property
    def turns(self) -> Turns:
        return self._decoder.turns

    @property
    def details(self) -> Details:
        return self._decoder.details

    def seek(self, position: bytes) -> None:
        mark = Mark.unpack(position)
        with Chain(self._parts()) as chain:
            if (end := chain.locate(mark)) != START:
                self._rebuild(chain, end, _WAITING_PATIENCE_BYTES, mark.newest, with_jobs=True)
            self._newest = max(self._newest, mark.newest)
            self._settle(chain, mark)
        self.position = position

    def seek_end(self, *, with_jobs: bool = False) -> None:
        with Chain(self._parts()) as chain:
            self._rebuild(chain, chain.end, _ARMING_PATIENCE_BYTES, with_jobs=with_jobs)

    def seek_openings(self, since: float) -> list[Opening]:
        with Chain(self._parts()) as chain:
            return self._rebuild(chain, chain.end, math.inf, since=since)

    def is_quick(self) -> bool:
        parts = self._parts()
        if not parts or parts[-1].paths != (self._path,) or self._path.endswith(COMPRESSED_SUFFIX):
            return False
        if self._decoder.repeats and self._unseen_before > Spot(0, 4 * _QUICK_BYTES):
            return False
        try:
            unread = os.stat(self._path).st_size - self._mark.offset
        except OSError:
            return False
        return parts[-1].key == self._mark.part and unread + self._mark.last_length < _QUICK_BYTES

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        steps, budget = [], BATCH_BYTES
        with Chain(self._parts()) as chain:
            start = chain.locate(self._mark)
            previous: tuple[_Found[R], int] | None = None
            for found in self._records(chain, start, chain.end):
                entries = [e for e in self._feed(chain, found) if isinstance(e, wanted)]
                if entries:
                    before = self._mark_after(chain, *previous).pack() if previous else self.position
                    after = self._mark_after(chain, found, self._newest).pack()
                    steps.append(Step(before, after, entries))
                previous = found, self._newest
                if (budget := budget - (found.record.end - found.record.start)) <= 0:
                    break
            if previous and (reason := self._mark.mismatch(chain.blob(start.part))):
                if self._mark.offset:  # The file changed under the read.
                    raise Gap(reason)
            self._settle(chain, self._mark_after(chain, *previous) if previous else self._mark)
        return steps, budget <= 0

    def _rebuild(
        self,
        chain: Chain,
        end: Spot,
        patience: float,
        newest: int = 0,
        since: float = math.inf,
        *,
        with_jobs: bool = False,
    ) -> list[Opening]:
        head_end = self._feed_head(chain, Spot(0, chain.blob(0).size), until=end)
        start = self._turn_start(chain, head_end, end, patience, newest, since)
        if start.part > 0:
            head_end = self._feed_head(chain, start, until=start)
        if start > head_end:
            if with_jobs:
                self._feed_jobs(chain, max(head_end, chain.back_from(start, JOB_WINDOW_BYTES)), start)
            self.turns.forget()
        raise NotImplementedError
