"""What a long call reports before its result is ready."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypedDict, final

from watchd.api.events import TailEvent

if TYPE_CHECKING:
    from watchd.api.workers import RunResult


@final
class IndexProgress(TypedDict):
    """How much of the transcripts the index has read."""

    read_bytes: int
    total_bytes: int


@final
class EmbedProgress(TypedDict):
    """How much prose is still to be embedded."""

    messages_left: int
    characters_left: int
    seconds_left: int


@final
class HubProgress(TypedDict):
    """How many sessions the hub still lacks, if that is known yet."""

    unsent: int | None


class TailResume(TypedDict):
    """The fields with which a client repeats `tail` to another daemon."""

    since: float
    working: list[str]


@final
class TailProgress(TypedDict):
    """The next events of `tail`."""

    events: list[TailEvent]
    resume: TailResume


@final
class RunProgress(TypedDict):
    """A worker that has been started and is watched, but may have no session yet."""

    started: "RunResult"


Progress = IndexProgress | EmbedProgress | HubProgress | TailProgress | RunProgress
OnProgress = Callable[[Progress], None]
#: The same, for a caller on an event loop.
Report = Callable[[Progress], Awaitable[None]]
