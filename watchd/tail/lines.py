"""Whole lines of a blob. Memory follows the longest line, not the file.

Only LF ends a line. What follows the last one is unfinished, and is not returned.
"""

from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from watchd.tail.blobs import Blob

MAX_LINE_BYTES = 256 << 20
_CHUNK_BYTES = 256 << 10


class Line(NamedTuple):
    start: int
    end: int
    #: None for a line over the limit.
    data: bytes | None


def lines_between(blob: Blob, start: int, end: int, *, closed: bool = False) -> Iterator[Line]:
    """``closed`` says that nothing will follow ``end``, so the last line needs no LF."""
    while start < end:
        chunk = blob.read(start, min(_CHUNK_BYTES, end - start))
        if whole := chunk.rfind(b"\n") + 1:
            for data in BytesIO(chunk[:whole]):
                yield Line(start, start + len(data), data)
                start += len(data)
        elif stop := _after_next_newline(blob, start + len(chunk), end) or (closed and end):
            yield _long_line(blob, start, stop)
            start = stop
        else:
            return


def lines_within(blob: Blob, floor: int, end: int, *, closed: bool = False) -> Iterator[Line]:
    """As ``lines_between``, from the first line that starts at ``floor`` or later."""
    start = _after_next_newline(blob, floor - 1, end) if floor > 0 else 0
    return iter(()) if start is None else lines_between(blob, start, end, closed=closed)


def _after_next_newline(blob: Blob, offset: int, end: int) -> int | None:
    for at in range(offset, end, _CHUNK_BYTES):
        if found := blob.read(at, min(_CHUNK_BYTES, end - at)).find(b"\n") + 1:
            return at + found
    return None


def _long_line(blob: Blob, start: int, end: int) -> Line:
    fits = end - start <= MAX_LINE_BYTES + len(b"\r\n")
    return Line(start, end, blob.read(start, end - start) if fits else None)
