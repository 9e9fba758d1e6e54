"""Reading a session through to its end. It blocks."""

from collections.abc import Iterator
from typing import TypeVar

from watchd.providers.reading import Reader, Step, TurnPosition

T = TypeVar("T")


def read_steps(reader: Reader, *kinds: type) -> Iterator[Step]:
    """Every step from the reader's position on that has an entry of one of those kinds."""
    has_more = True
    while has_more:
        steps, has_more = reader.read(kinds)
        yield from steps


def end_position(reader: Reader) -> TurnPosition:
    """Where the reader is, for a watch that is not to report the end of a turn left open there."""
    turn = reader.turns.running
    return TurnPosition(reader.position, None, turn.last_entry_id if turn else None)


def read_entries(reader: Reader, kind: type[T]) -> Iterator[T]:
    """Every entry of that kind from the reader's position on."""
    return (x for step in read_steps(reader, kind) for x in step.entries if isinstance(x, kind))
