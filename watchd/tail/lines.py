"""Whole lines of a blob. Memory follows the longest line, not the file.

Only LF ends a line. What follows the last one is unfinished, and is not returned.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from io import BytesIO

from msgspec import Struct

from watchd.tail.blobs import Blob

MAX_LINE_BYTES = 256 << 20
_CHUNK_BYTES = 256 << 10
_SAMPLE_BYTES = 4096


class Line(Struct, gc=False):
    """One line with its line end, and its offsets in the file."""

    start: int
    end: int
    #: None for a line over the limit.
    data: bytes | None


class Unfinished:
    """A long line that is still being written, so that each look searches only what is new."""

    def __init__(self) -> None:
        self._start = self._searched = 0
        #: The last bytes searched. Others in their place mean that the file was rewritten.
        self._sample = b""

    def fills(self, blob: Blob, start: int) -> bool:
        """Whether all from ``start`` on is one such line."""
        if blob.size - start <= _CHUNK_BYTES:
            return False
        is_known = start == self._start and self._sample == _sample_before(blob, self._searched)
        sample = _sample_before(blob, blob.size)
        if _after_next_newline(blob, self._searched if is_known else start, blob.size):
            return False
        self._start, self._searched, self._sample = start, blob.size, sample
        return True


def lines_between(
    blob: Blob, start: int, end: int, *, closed: bool = False, holding: Sequence[bytes] = ()
) -> Iterator[Line]:
    """``closed`` says that nothing will follow ``end``, so the last line needs no LF.

    With ``holding``, only the lines that hold one of those come out, and much faster.
    """
    while start < end:
        chunk = blob.read(start, min(_CHUNK_BYTES, end - start))
        if whole := chunk.rfind(b"\n") + 1:
            if holding:
                yield from _lines_holding(chunk[:whole], start, holding)
            else:
                at = start
                for data in BytesIO(chunk[:whole]):
                    yield Line(at, at := at + len(data), data)
            start += whole
        elif stop := _after_next_newline(blob, start + len(chunk), end) or (closed and end):
            line = _long_line(blob, start, stop)
            if not holding or _searcher(tuple(holding))(line.data or b""):
                yield line
            start = stop
        else:
            return


def prepare_search(needles: Sequence[bytes]) -> None:
    """Load the library now. Days into a wait, an upgrade may have removed it."""
    _searcher(tuple(needles))(b"\n")


def next_line_start(blob: Blob, floor: int, end: int) -> int:
    """Where the first line that starts at ``floor`` or later does; ``end`` if none does."""
    return (_after_next_newline(blob, floor - 1, end) or end) if floor > 0 else 0


def _sample_before(blob: Blob, end: int) -> bytes:
    return blob.read(max(0, end - _SAMPLE_BYTES), min(end, _SAMPLE_BYTES))


def _lines_holding(lines: bytes, offset: int, needles: Sequence[bytes]) -> Iterator[Line]:
    end = 0
    for found in _searcher(tuple(needles))(lines):
        if found > end:
            start, end = lines.rfind(b"\n", 0, found) + 1, lines.index(b"\n", found) + 1
            yield Line(offset + start, offset + end, lines[start:end])


@lru_cache(maxsize=32)
def _searcher(needles: tuple[bytes, ...]) -> Callable[[bytes], list[int]]:
    """A function that finds all of them in one pass, and gives the offset just after each."""
    import hyperscan  # Most commands search no transcript.

    database = hyperscan.Database()
    # Escapes keep every byte literal, also a NUL.
    database.compile([b"".join(b"\\x%02x" % byte for byte in needle) for needle in needles])

    def ends_in(data: bytes) -> list[int]:
        ends: list[int] = []
        scratch = hyperscan.Scratch(database)  # Threads must not share one.
        database.scan(data, lambda _id, _start, end, *_: ends.append(end), scratch=scratch)
        return sorted(ends)

    return ends_in


def _after_next_newline(blob: Blob, offset: int, end: int) -> int | None:
    for at in range(offset, end, _CHUNK_BYTES):
        if found := blob.read(at, min(_CHUNK_BYTES, end - at)).find(b"\n") + 1:
            return at + found
    return None


def _long_line(blob: Blob, start: int, end: int) -> Line:
    fits = end - start <= MAX_LINE_BYTES + len(b"\r\n")
    return Line(start, end, blob.read(start, end - start) if fits else None)
