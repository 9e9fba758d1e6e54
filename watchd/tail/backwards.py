"""Finding the newest records of some kind without reading a whole transcript."""

import os
from collections.abc import Generator

_CHUNK_BYTES = 256 << 10


def lines_from_end(path: str) -> Generator[bytes, None, None]:
    """The lines of a plain file, newest first. The first is what follows the last line end.

    Raises OSError.
    """
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        end, rest = os.fstat(file.fileno()).st_size, b""
        while end:
            # The step grows with a long line, so that it is not copied over and over.
            start = max(0, end - max(_CHUNK_BYTES, len(rest)))
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from reversed(lines)
            end = start
        yield rest
