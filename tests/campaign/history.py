"""What a campaign saw, as plain values. Times are on the monotonic clock, which no fault moves."""

from enum import Enum
from typing import NamedTuple

import msgspec


class Fact(NamedTuple):
    """Something that a waiter should be told. No two in one campaign are equal."""

    target: str
    #: An event's kind, or a gap's reason.
    kind: str
    #: For an end, its outcome and then its answer, or with no answer its turn's id.
    text: str


class Due(Enum):
    """By when a waiter must be told a fact."""

    #: A record or a signal says it, so any later call must.
    AT_ONCE = "at once"
    #: Evidence has to hold first. It must come before any later fact, and by the next lull.
    SOON = "soon"
    #: A state, which must be told if it lasts through a lull.
    WHILE_TRUE = "while true"
    #: A state that may be told.
    NEVER = "never"

    @property
    def is_state(self):
        return self in (Due.WHILE_TRUE, Due.NEVER)


class Record(msgspec.Struct, frozen=True, tag=True):
    began: float
    ended: float


class Posted(Record):
    """A record was appended to a transcript, a state began, or a signal was sent."""

    fact: Fact
    #: A send that failed may have been stored, or not.
    acknowledged: bool = True
    signal_id: str | None = None
    duplicate: bool = False
    due: Due = Due.AT_ONCE


class Ceased(Record):
    """A state ended."""

    fact: Fact


class Armed(Record):
    waiter: str
    targets: tuple[str, ...]
    #: Of the facts that it asked for.
    kinds: tuple[str, ...]
    #: It took another's first cursor after the last lull.
    is_replay: bool = False
    through_hub: bool = False

    def covers(self, fact):
        return fact.target in self.targets and fact.kind in self.kinds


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

    #: The waiters that a fault kept from the hub.
    exempt: tuple[str, ...] = ()


class FellDue(Record):
    """A signal was sent that a terminal's wake was waiting for."""

    terminal: str
    cursor: str


class Prompted(Record):
    terminal: str
    cursor: str


class Asked(Record):
    """A message was sent. Its text is also its key."""

    text: str
    #: None if the request failed. The message may then have been stored, or not.
    message_id: str | None


class Took(Record):
    """A receiver had a turn with a message, and answered it unless it was killed."""

    text: str
    is_answered: bool


class Settled(Record):
    """What a wait on a message's cursor gave."""

    message_id: str
    outcome: str
    #: The answer, or else the reason why there is none.
    said: str | None


class Audited(Record):
    """A transcript at the end: digests of what was written and what is there, and the index."""

    target: str
    written: str
    found: str
    indexed: tuple[str, ...]


_ANY = Posted | Ceased | Armed | Answered | Failed | Fault | Lull | FellDue | Prompted | Audited
_ANY |= Asked | Took | Settled


def save(history, path):
    path.write_bytes(msgspec.json.Encoder().encode_lines(history))


def load(path):
    return msgspec.json.Decoder(_ANY).decode_lines(path.read_bytes())
