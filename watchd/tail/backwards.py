"""Finding the newest records of some kind without reading a whole transcript."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from watchd.tail.records import object_in

_CHUNK_BYTES = 256 << 10


def records_from_end(path: str, *words: bytes) -> Iterator[dict[str, Any]]:
    """The records of a plain JSONL file that hold one of the words, newest first."""
    for line in _lines_from_end(path):
        if any(word in line for word in words) and (record := object_in(line)):
            yield record


def _lines_from_end(path: str) -> Iterator[bytes]:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        end, rest = os.fstat(file.fileno()).st_size, b""
        while end:
            # The step grows with a long line, so that it is not copied over and over.
            start = max(0, end - max(_CHUNK_BYTES, len(rest)))
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from reversed(lines)
            end = start
        yield rest
