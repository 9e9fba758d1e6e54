"""Reading a session whose copies agree on its messages, though not on what lies between them.

So a position is found again by the key of its last item that is not provisional, in any copy.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from watchd.model import Details, Entry, GapReason
from watchd.providers.kit.decoding import Decoder, R
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.kit.mirrored.copies import Copy, Listing, with_logs
from watchd.providers.kit.readers.snapshots import (
    Item,
    Snapshot,
    SnapshotPosition,
    SnapshotReader,
    crc_of,
)
from watchd.providers.reading import Located, Step, TurnPosition, WithJobs
from watchd.tail.marks import Gap


class MirroredReader(SnapshotReader[R]):
    """Reads the best copy that has anything, and changes to a better one when that appears."""

    def __init__(
        self,
        decoder: Callable[[], Decoder[R]],
        copies: Callable[[], Sequence[Copy[R]]],
        sidecar: Callable[[], Details],
        correct_times: Callable[[list[TurnPosition]], list[TurnPosition]],
    ) -> None:
        """``copies`` gives those that the session has at present, the best first."""
        super().__init__(decoder, self._snapshot, sidecar)
        self._find_copies = copies
        self._correct_times = correct_times
        self._listing: Listing[R] = Listing(())
        self._copy: Copy[R] | None = None
        #: The copy whose items the decoder has had.
        self._decoded: Copy[R] | None = None

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        self._decoded, self.position = None, position
        self._realign()
        self._note_position()

    def seek_turn_starts(self, since: float, enough: bytes = b"") -> list[TurnPosition]:
        self._choose(b"")
        turn_starts, self._decoded = super().seek_turn_starts(since), self._copy
        self._note_position()
        return self._correct_times(turn_starts)

    def verify(self, position: bytes) -> None:
        self._choose(position)

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        self._realign()
        batch = super().read(wanted)
        self._note_position()
        return batch

    def scan(self) -> tuple[list[Located], bool]:
        self._realign()
        located, more = super().scan()
        items = self._listing.items
        return [replace(x, locator=items[int(x.locator)].key.encode()) for x in located], more

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        self._choose(b"")
        items = self._listing.items
        indexes = {item.key.encode(): index for index, item in enumerate(items)}
        return super().fetch(b"%d" % indexes.get(key, len(items)) for key in locators)

    def _note_position(self) -> None:
        """A subclass may apply here what the listing says of the last turn, beyond its items."""

    def _snapshot(self) -> Snapshot[R]:
        return Snapshot(self._listing.items, self.written_at, self.cues)

    def _realign(self) -> None:
        place = self._choose(self.position)
        items = self._items(place)
        if place != self._place or self._copy is not self._decoded:
            self._replay(items, place.count)
            self._place, self._decoded = place, self._copy

    def _choose(self, position: bytes) -> SnapshotPosition:
        """Take the best copy that has anything, and find the position in it."""
        place, copies = SnapshotPosition.unpack(position), self._find_copies()
        watched = with_logs([copy.path for copy in copies])
        self.written_at, self.cues = newest_write(watched), watched
        filled = ((copy, listing) for copy in copies if (listing := copy.listing()).items)
        self._copy, self._listing = next(filled, (None, Listing(())))
        if found := _find_again(place, self._listing):
            return found
        for copy, other in filled:
            found = _find_again(place, other)
            if found and _is_behind(self._listing.items, read := other.items[: found.count]):
                # The better copy has only just appeared. What follows is to come from it.
                self._copy, self._listing = copy, Listing(read)
                return found
        place.check(self._listing.items)
        raise Gap(GapReason.REWRITTEN)


def _find_again(place: SnapshotPosition, listing: Listing[Any]) -> SnapshotPosition | None:
    items, firm = listing.items, place.count - place.provisional
    if firm:
        if not (items and (listing.compacted or crc_of(items[0]) == place.first_crc)):
            return None
        if firm > len(items) or crc_of(items[firm - 1]) != place.last_crc:
            counts = range(len(items), 0, -1)
            if not (firm := next((n for n in counts if crc_of(items[n - 1]) == place.last_crc), 0)):
                return None
    following = items[firm : firm + place.provisional]
    provisional = sum(1 for _ in takewhile(lambda item: item.provisional, following))
    if provisional == len(following):  # Those that are missing may yet come back.
        provisional = place.provisional
    hashes = (crc_of(items[0]), place.last_crc) if firm else ()
    return SnapshotPosition(firm + provisional, provisional, *hashes)


def _is_behind(items: Sequence[Item[Any]], read: Sequence[Item[Any]]) -> bool:
    last = next((item for item in reversed(items) if not item.provisional), None)
    return last is None or any(item.key == last.key for item in read)
