"""Finding any of many byte strings in one pass."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import hyperscan


def ends_of(needles: Sequence[bytes], data: bytes) -> list[int]:
    """The offset just after each match, in order."""
    import hyperscan  # Only a long transcript is searched.

    database, ends = _compile(tuple(needles)), []
    database.scan(
        data,
        match_event_handler=lambda _id, _start, end, _flags, _context: ends.append(end),
        scratch=hyperscan.Scratch(database),  # Threads must not share one.
    )
    return sorted(ends)


@lru_cache(maxsize=32)
def _compile(needles: tuple[bytes, ...]) -> "hyperscan.Database":
    import hyperscan

    # Escapes keep every byte literal, also a NUL.
    patterns = [b"".join(b"\\x%02x" % byte for byte in needle) for needle in needles]
    (database := hyperscan.Database()).compile(expressions=patterns)
    return database
