"""Reading a session whose stores agree on its messages, though not on what lies between them.

So a position is found again by the key of its last firm item, wherever in a store that stands.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, Generic, NamedTuple

from watchd.model import Details, Entry, GapReason
from watchd.providers.kit.decoding import Decoder, R
from watchd.providers.kit.mirrored.copies import Copy, Listing
from watchd.providers.kit.snapshots import Item, Snapshot, SnapshotPosition, SnapshotReader, crc_of
from watchd.providers.reading import Located, Step, TurnPosition
from watchd.tail.marks import Gap
from watchd.tail.notify import Cue


class Stock(NamedTuple, Generic[R]):
    #: The best first.
    stores: Sequence[Copy[R]]
    written_at: float
    cues: frozenset[Cue]


class StoresReader(SnapshotReader[R]):
    def __init__(
        self,
        decoder: Callable[[], Decoder[R]],
        stock: Callable[[], Stock[R]],
        sidecar: Callable[[], Details],
        timed: Callable[[list[TurnPosition]], list[TurnPosition]],
    ) -> None:
        super().__init__(decoder, self._snapshot, sidecar)
        self._take_stock = stock
        self._timed = timed
        self._stock: Stock[R] = Stock((), 0.0, frozenset())
        self._listing: Listing[R] = Listing(())
        self._store: Copy[R] | None = None
        #: The store whose items the decoder has had.
        self._decoded: Copy[R] | None = None

    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        self._decoded, self.position = None, position
        self._realign()
        self._arrived()

    def seek_turn_starts(self, since: float) -> list[TurnPosition]:
        self._choose(b"")
        turn_starts, self._decoded = super().seek_turn_starts(since), self._store
        self._arrived()
        return self._timed(turn_starts)

    def verify(self, position: bytes) -> None:
        self._choose(position)

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        self._realign()
        batch = super().read(wanted)
        self._arrived()
        return batch

    def scan(self) -> tuple[list[Located], bool]:
        self._realign()
        located, more = super().scan()
        items = self._listing.items
        return [x._replace(locator=items[int(x.locator)].key.encode()) for x in located], more

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        self._choose(b"")
        items = self._listing.items
        indexes = {item.key.encode(): index for index, item in enumerate(items)}
        return super().fetch(b"%d" % indexes.get(key, len(items)) for key in locators)

    def _arrived(self) -> None:
        """For what a listing says of the last turn beyond its items."""

    def _snapshot(self) -> Snapshot[R]:
        return Snapshot(self._listing.items, self._stock.written_at, self._stock.cues)

    def _realign(self) -> None:
        place = self._choose(self.position)
        items = self._items(place)
        if place != self._place or self._store is not self._decoded:
            self._replay(items, place.count)
            self._place, self._decoded = place, self._store

    def _choose(self, position: bytes) -> SnapshotPosition:
        """Take the best store that has anything, and find the position in it."""
        place, self._stock = SnapshotPosition.unpack(position), self._take_stock()
        filled = (
            (store, listing) for store in self._stock.stores if (listing := store.listing()).items
        )
        self._store, self._listing = next(filled, (None, Listing(())))
        if found := _found_again(place, self._listing):
            return found
        for store, other in filled:
            found = _found_again(place, other)
            if found and _is_behind(self._listing.items, read := other.items[: found.count]):
                # The better store has only just appeared. What follows is to come from it.
                self._store, self._listing = store, Listing(read)
                return found
        place.check(self._listing.items)
        raise Gap(GapReason.REWRITTEN)


def _found_again(place: SnapshotPosition, listing: Listing[Any]) -> SnapshotPosition | None:
    items, firm = listing.items, place.count - place.fleeting
    if firm:
        if not (items and (listing.compacted or crc_of(items[0]) == place.first_crc)):
            return None
        if firm > len(items) or crc_of(items[firm - 1]) != place.last_crc:
            counts = range(len(items), 0, -1)
            if not (firm := next((n for n in counts if crc_of(items[n - 1]) == place.last_crc), 0)):
                return None
    following = items[firm : firm + place.fleeting]
    fleeting = sum(1 for _ in takewhile(lambda item: item.fleeting, following))
    if fleeting == len(following):  # Those that are missing may yet come back.
        fleeting = place.fleeting
    hashes = (crc_of(items[0]), place.last_crc) if firm else ()
    return SnapshotPosition(firm + fleeting, fleeting, *hashes)


def _is_behind(items: Sequence[Item[Any]], read: Sequence[Item[Any]]) -> bool:
    last = next((item for item in reversed(items) if not item.fleeting), None)
    return last is None or any(item.key == last.key for item in read)
