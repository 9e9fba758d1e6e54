"""A session's files, read as one run of records."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from watchd.model import GapReason
from watchd.tail.blobs import Blob, open_blob
from watchd.tail.lines import Line, lines_between, next_line_start
from watchd.tail.marks import HEAD_BYTES, Gap, Mark


class Part(NamedTuple):
    """One file of a session, and every path where a copy of it may lie."""

    key: int
    paths: tuple[str, ...]


class Spot(NamedTuple):
    """A place in a chain. Spots compare in reading order."""

    part: int
    offset: int


START = Spot(0, 0)


class Chain(ExitStack):
    """The parts, oldest first, each opened when first needed and closed with the chain."""

    def __init__(self, parts: Sequence[Part]) -> None:
        if not parts:
            raise Gap(GapReason.DELETED)
        super().__init__()
        self.parts = parts
        self._chosen: dict[int, Blob] = {}
        self._heads: dict[int, bytes] = {}

    def locate(self, mark: Mark) -> Spot:
        """Find the marked place in whichever copy has it, or raise the Gap."""
        if not mark.offset:
            return START
        index = next((i for i, part in enumerate(self.parts) if part.key == mark.part), None)
        if index is None:
            raise Gap(GapReason.DELETED, others_remain=True)
        gaps = []
        for blob in self._copies(index):
            if not (reason := mark.mismatch(blob)):
                self._chosen[index] = blob
                return Spot(index, mark.offset)
            gaps.append(Gap(reason, blob.size))
        raise gaps[0]

    def choose_longest(self, part: int) -> bool:
        """Read the longest copy from now on. True if that is another than the one located."""
        longest, located = self._copies(part)[0], self.blob(part)
        if changes := longest.path != located.path and longest.size > located.size:
            self._chosen[part] = longest
            self._heads.pop(part, None)
        return changes

    def blob(self, part: int) -> Blob:
        if part not in self._chosen:
            self._chosen[part] = self._copies(part)[0]
        return self._chosen[part]

    def head(self, part: int) -> bytes:
        if part not in self._heads:
            self._heads[part] = self.blob(part).read(0, HEAD_BYTES)
        return self._heads[part]

    @property
    def end(self) -> Spot:
        last = len(self.parts) - 1
        return Spot(last, self.blob(last).size)

    def spot_at(self, size: int) -> Spot:
        """That many bytes from the start, or the end if it is nearer."""
        return self.back_from(self.end, max(0, self.size_before(self.end) - size))

    def size_before(self, spot: Spot) -> int:
        return sum(self.blob(part).size for part in range(spot.part)) + spot.offset

    def back_from(self, spot: Spot, distance: int) -> Spot:
        part, offset = spot
        while distance > offset and part > 0:
            distance -= offset
            part -= 1
            offset = self.blob(part).size
        return Spot(part, max(0, offset - distance))

    def starts_line(self, spot: Spot) -> bool:
        return not spot.offset or self.blob(spot.part).read(spot.offset - 1, 1) == b"\n"

    def lines(
        self,
        start: Spot,
        end: Spot,
        *,
        closed: bool = False,
        align: bool = False,
        holding: Sequence[bytes] = (),
    ) -> Iterator[tuple[int, Iterator[Line]]]:
        """Each part with its lines. ``align`` says that ``start`` may lie inside a line."""
        for part in range(start.part, end.part + 1):
            blob = self.blob(part)
            if part == end.part:
                last, finished = end.offset, closed
            else:
                last, finished = blob.size, self.blob(part + 1).size > 0
            first = start.offset if part == start.part else 0
            first = next_line_start(blob, first, last) if align else first
            yield part, lines_between(blob, first, last, closed=finished, holding=holding)

    def _copies(self, part: int) -> list[Blob]:
        """The longest first: a shorter one is a stub, or still being written."""
        blobs: list[Blob] = []
        problem: Exception = Gap(GapReason.DELETED)
        for path in self.parts[part].paths:
            try:
                blobs.append(open_blob(path))
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                problem = error
            else:
                self.callback(blobs[-1].close)
        if not blobs:
            raise problem
        return sorted(blobs, key=lambda blob: -blob.size)
