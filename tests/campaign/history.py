"""What a campaign saw, as plain values. Times are on the monotonic clock, which no fault moves."""

from typing import NamedTuple

import msgspec


class Fact(NamedTuple):
    """Something that a waiter should be told. No two in one campaign are equal."""

    target: str
    #: An event's kind, a turn's outcome, or a gap's reason.
    kind: str
    text: str


class Record(msgspec.Struct, frozen=True, tag=True):
    began: float
    ended: float


class Posted(Record):
    """A record was appended to a transcript, or a signal was sent."""

    fact: Fact
    #: A send that failed may have been stored, or not.
    acknowledged: bool = True
    signal_id: str | None = None
    duplicate: bool = False


class Armed(Record):
    waiter: str
    targets: tuple[str, ...]
    #: It took another's first cursor after the last lull.
    is_replay: bool = False


class Answered(Record):
    """One result. Each waiter goes on from the cursor of its last."""

    waiter: str
    cursor: str
    #: Each with its event's id. A gap has none. Empty for ``waiting``.
    told: tuple[tuple[Fact, str | None], ...]


class Failed(Record):
    actor: str
    action: str
    code: str
    message: str


class Fault(Record):
    name: str


class Lull(Record):
    """Nothing was posted, until every waiter had caught up or patience had run out."""


class Audited(Record):
    """A transcript at the end: digests of what was written and what is there, and the index."""

    target: str
    written: str
    found: str
    indexed: tuple[str, ...]


_ANY = Posted | Armed | Answered | Failed | Fault | Lull | Audited


def save(history, path):
    path.write_bytes(msgspec.json.Encoder().encode_lines(history))


def load(path):
    return msgspec.json.Decoder(_ANY).decode_lines(path.read_bytes())
