"""The interface by which any session is read, and the values that it returns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from watchd.errors import Unavailable
from watchd.model import Details, Entry
from watchd.providers.turns import Turns
from watchd.tail.cues import Cue
from watchd.tail.marks import Gap

T = TypeVar("T")


class Step(NamedTuple):
    """The entries of one record, and the positions on either side of it."""

    before: bytes
    after: bytes
    entries: Sequence[Entry]


class Located(Struct):
    """The entries of one record, and a value with which ``fetch`` finds it again."""

    locator: bytes
    entries: Sequence[Entry]
    #: The id and time that a message in the record has, or would have if there were one.
    record_id: str = ""
    at: float | None = None


class TurnPosition(NamedTuple):
    """The position just before a turn, and the end of the turn before, which may follow it."""

    position: bytes
    at: float | None
    previous_end_id: str | None


class SizeAndTime(NamedTuple):
    """How much of a session there is, as cheaply as that can be told. Any write changes it."""

    size: int
    written_at: float
    #: ``size`` can be given to ``seek_end``. A compressed file's cannot.
    seekable: bool = True
    #: Tells of an edit that kept the size and the time, where the session has its own files.
    changed_at: float | None = None
    #: Stays the same when its last file is appended to, and changes when another is touched.
    stamp: int | None = None
    #: Its agent writes its files anew, so that any write may have changed any message.
    is_rewritten: bool = False


#: Finding every open job takes a search of the whole session. "recent" searches only its end.
WithJobs = bool | Literal["recent"]


class Reader(Protocol):
    """Reads one session. A position is the provider's own value; empty is the start.

    Any method may raise ``Gap``, or ``OSError`` for a file that is there but cannot be read.
    """

    position: bytes
    written_at: float
    cues: frozenset[Cue]

    @property
    def turns(self) -> Turns: ...

    @property
    def details(self) -> Details: ...

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        """Go to a position that any reader gave, with the same state of the turns."""

    def seek_end(self, *, with_jobs: bool = False, size: int | None = None) -> None:
        """Go to the end, or to where that was at ``size``. Only finding jobs reads it all."""

    def seek_turn_starts(self, since: float, enough: bytes = b"") -> list[TurnPosition]:
        """Go to the end. Returns where the last turn starts, and at least all from ``since`` on.

        It may take the position ``enough`` for the end.
        """

    def read(self, wanted: tuple[type, ...]) -> tuple[list[Step], bool]:
        """A bounded batch of the steps that hold a ``wanted`` entry, and whether more is there."""

    def scan(self) -> tuple[list[Located], bool]:
        """As ``read``, for every entry, and with no position but the last."""

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        """The tool calls and results at each locator, unless the session has been rewritten."""

    def verify(self, position: bytes) -> None:
        """Raises ``Gap`` unless what was read up to that position is still there."""


def at_end(reader: Reader) -> Reader:
    """The reader, moved to the end. It knows nothing if the session cannot be read."""
    with suppress(Gap, OSError):
        reader.seek_end()
    return reader


def entries_in(reader: Reader) -> Iterator[Entry]:
    more = True
    while more:
        try:
            located, more = reader.scan()
        except Gap as gap:
            raise Unavailable("The session changed while it was saved. Try again.") from gap
        for record in located:
            yield from record.entries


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
