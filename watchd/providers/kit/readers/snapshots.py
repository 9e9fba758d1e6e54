"""Reading a session that is not a log: rows changed in place, or a document that is written anew.

Its source lists the items that are settled, in an order that only grows at its end. A position
counts items, and holds short hashes of the first key and of the last that was consumed.
"""

import errno
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple
from zlib import crc32

import msgspec

from watchd.errors import CursorInvalid
from watchd.model import Damage, Details, Entry, GapReason
from watchd.providers.kit.decoding import Decoder, R, unwrap_asides, with_sidecar
from watchd.providers.reading import Located, Step, TurnPosition, WithJobs
from watchd.providers.turns import Turn, Turns
from watchd.tail.cues import Cue
from watchd.tail.marks import Gap

_BATCH_ITEMS = 2000
_RETRY_PAUSES_SECONDS = (0.005, 0.02, 0.1, 0.3, 0.0)


class Item(NamedTuple, Generic[R]):
    """One record in a snapshot."""

    #: Differs from that of any other record that could take its place.
    key: str
    #: None if it cannot be read.
    record: R | None
    #: In normal use it can vanish from the end for a moment, and come back under the same key.
    provisional: bool = False


class Snapshot(NamedTuple, Generic[R]):
    """All of a session's settled records at one moment."""

    items: Sequence[Item[R]]
    #: When anything was last written for this session, settled or not.
    written_at: float
    cues: frozenset[Cue]
    #: It was caught half-written, so ``items`` says nothing of what is missing from it.
    half_written: bool = False


class SnapshotPosition(msgspec.Struct, frozen=True, array_like=True):
    """Cursors hold this, so fields are only ever added."""

    count: int = 0
    #: How many at its end are provisional. The last hash is of the one before them.
    provisional: int = 0
    first_crc: int = 0
    last_crc: int = 0

    @classmethod
    def after(cls, items: Sequence[Item[Any]], count: int) -> "SnapshotPosition":
        firm = count
        while firm and items[firm - 1].provisional:
            firm -= 1
        hashes = (crc_of(items[0]), crc_of(items[firm - 1])) if firm else ()
        return cls(count, count - firm, *hashes)

    @classmethod
    def unpack(cls, position: bytes) -> "SnapshotPosition":
        try:
            place = msgspec.msgpack.decode(position, type=cls) if position else cls()
        except msgspec.DecodeError:
            place = None
        if place is None or not 0 <= place.provisional <= place.count:
            raise CursorInvalid("This cursor was not made by ccwatch. Arm a new one.")
        return place

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self) if self.count else b""

    def check(self, items: Sequence[Item[Any]]) -> None:
        if not (firm := self.count - self.provisional):
            return
        if items and crc_of(items[0]) != self.first_crc:
            raise Gap(GapReason.REPLACED)
        if len(items) < firm:
            raise Gap(GapReason.TRUNCATED, len(items))
        if crc_of(items[firm - 1]) != self.last_crc:
            raise Gap(GapReason.REWRITTEN)


class SnapshotReader(Generic[R]):
    """A ``Reader`` that takes a new snapshot from ``source`` at each call.

    ``source`` may raise Gap or OSError. It is this reader's own, so it can keep what it has read.
    The decoder is given each item's index as its offset.
    """

    def __init__(
        self,
        decoder: Callable[[], Decoder[R]],
        source: Callable[[], Snapshot[R]],
        sidecar: Callable[[], Details] = Details,
    ) -> None:
        self._new_decoder = decoder
        self._source = source
        self._sidecar_details = sidecar
        self._decoder = decoder()
        self._place = SnapshotPosition()
        self._fed = 0
        self._half_written = False
        self.position = b""
        self.written_at = 0.0
        self.cues: frozenset[Cue] = frozenset()

    @property
    def turns(self) -> Turns:
        return self._decoder.turns

    @property
    def details(self) -> Details:
        return with_sidecar(self._decoder.details, self._sidecar_details())

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        place = SnapshotPosition.unpack(position)
        self._replay(self._items(place), place.count)
        self._place, self.position = place, position

    def seek_end(self, *, with_jobs: bool = False, size: int | None = None) -> None:
        """``size`` is not used: such a session's extent is not seekable."""
        self.seek_turn_starts(0)

    def seek_turn_starts(self, since: float, enough: bytes = b"") -> list[TurnPosition]:
        items = self._all_items()
        turn_starts = self._replay(items, len(items))
        self._settle(items, len(items))
        return turn_starts

    def verify(self, position: bytes) -> None:
        self._items(SnapshotPosition.unpack(position))

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        steps, start, position = [], self._place.count, self.position
        items = self._items(self._place)
        for index, fed in self._next_batch(items):
            if entries := [entry for entry in fed if isinstance(entry, wanted)]:
                before = position if index == start else SnapshotPosition.after(items, index).pack()
                steps.append(Step(before, SnapshotPosition.after(items, index + 1).pack(), entries))
        return steps, self._place.count < len(items)

    def scan(self) -> tuple[list[Located], bool]:
        items = self._items(self._place)
        located = []
        for index, fed in self._next_batch(items):
            record_id = items[index].key if items[index].record else ""
            located.append(Located(str(index).encode(), unwrap_asides(fed), record_id))
        return located, self._place.count < len(items)

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        items, decoder = self._all_items(), self._new_decoder()
        fed: list[Sequence[Entry]] = []
        for index in map(int, locators):
            while len(fed) <= index < len(items):  # A record may mean little without those before.
                fed.append(_feed(decoder, items, len(fed)))
            yield unwrap_asides(fed[index]) if index < len(fed) else ()

    def _items(self, place: SnapshotPosition) -> Sequence[Item[R]]:
        items, self.written_at, self.cues, self._half_written = self._source()
        if not self._half_written:
            place.check(items)
        return items

    def _all_items(self) -> Sequence[Item[R]]:
        """Waits out a half-written document, whose early end would make old turns seem new."""
        for pause in _RETRY_PAUSES_SECONDS:
            items = self._items(SnapshotPosition())
            if not self._half_written:
                return items
            time.sleep(pause)
        raise OSError(errno.EAGAIN, "it is only half written", min(map(str, self.cues), default=""))

    def _next_batch(self, items: Sequence[Item[R]]) -> Iterator[tuple[int, Sequence[Entry]]]:
        start = self._place.count
        if (end := min(len(items), start + _BATCH_ITEMS)) <= start:
            return
        for index in range(self._fed, start):  # They were away when this reader began.
            _feed(self._decoder, items, index)
        for index in range(start, end):
            yield index, _feed(self._decoder, items, index)
        self._fed = end
        self._settle(items, end)

    def _settle(self, items: Sequence[Item[R]], count: int) -> None:
        self._place = SnapshotPosition.after(items, count)
        self.position = self._place.pack()

    def _replay(self, items: Sequence[Item[R]], count: int) -> list[TurnPosition]:
        self._decoder, self._fed = self._new_decoder(), min(count, len(items))
        opened: list[tuple[Turn, int, str | None]] = []
        for index in range(self._fed):
            before = self.turns.current
            _feed(self._decoder, items, index)
            if (turn := self.turns.current) and turn is not before:
                opened.append((turn, index, self.turns.last.id if self.turns.last else None))
        return [
            TurnPosition(SnapshotPosition.after(items, index).pack(), turn.started_at, last_id)
            for turn, index, last_id in opened
            if turn.counts
        ]


def _feed(decoder: Decoder[R], items: Sequence[Item[R]], index: int) -> Sequence[Entry]:
    if (record := items[index].record) is None:
        return (Damage(),)
    return decoder.feed(record, decoder.time_of(record), 0, index)


def crc_of(item: Item[Any]) -> int:
    return crc32(item.key.encode(errors="replace"))
