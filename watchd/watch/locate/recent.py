"""The sessions in which a turn has begun since some time. It blocks."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar
from uuid import UUID

from watchd.discovery.registry import SessionRef
from watchd.model import Prompt, TurnEnd
from watchd.providers.base import Provider
from watchd.providers.reading import SizeAndTime, TurnPosition, end_position, read_entries
from watchd.system import kernel
from watchd.tail.cues import Cue
from watchd.tail.marks import Gap
from watchd.watch.scope import ProviderScope

_FILE_TIME_SLACK_SECONDS = 1.0
T = TypeVar("T", Prompt, TurnEnd)


class RecentSession(NamedTuple):
    """A session in which a turn has begun since some time."""

    session: SessionRef
    #: Those of its turns that began since then. There is at least one.
    turn_starts: list[TurnPosition]
    #: It had no turn before.
    is_new: bool
    directory: str | None
    #: A turn is under way, and nothing looks like its end.
    is_running: bool
    is_headless: bool
    #: Its agent says which process has it.
    is_announced: bool
    #: Something that a turn started goes on.
    has_jobs: bool

    @property
    def at(self) -> float:
        return self.turn_starts[0].at or 0.0

    @property
    def made_at(self) -> float | None:
        """When the session was made, which may be long before its first prompt."""
        return time_in(self.session.id) or (self.at if self.is_new else None)

    def lies_in(self, directories: Collection[str]) -> bool:
        return self.directory is not None and kernel.real_path(self.directory) in directories

    def since(self, at: float) -> "RecentSession | None":
        if not (later := [each for each in self.turn_starts if (each.at or 0) >= at]):
            return None
        return self._replace(turn_starts=later, is_new=self.is_new and later == self.turn_starts)


class RecentSessions:
    """The sessions with a turn since some time. Subagents are left out, as nobody's workers."""

    def __init__(self, scope: ProviderScope, since: float) -> None:
        #: Files that are about to say more.
        self.undecided: set[Cue] = set()
        #: The sessions that have been read, and proved to be subagents.
        self.subagents: set[SessionRef] = set()
        self._scope, self._since = scope, since
        self._read: dict[SessionRef, tuple[SizeAndTime, RecentSession | None]] = {}

    def all(self, as_of: float) -> list[RecentSession]:
        return [recent for _, recent in self._scope.ask(lambda x: self._of_provider(x, as_of))]

    def _of_provider(self, provider: Provider, as_of: float) -> Iterator[RecentSession | None]:
        provider.refresh(as_of)
        for session in {SessionRef(provider, each) for each in provider.files} - self.subagents:
            if provider.written_at(session.id) >= self._since - _FILE_TIME_SLACK_SECONDS:
                yield self.of(session, as_of)

    def of(self, session: SessionRef, as_of: float) -> RecentSession | None:
        session.provider.refresh(as_of, session.id)
        extent = session.provider.extent(session.id)
        if (known := self._read.get(session)) and known[0] == extent:
            return known[1]
        reader, recent = session.provider.reader(session.id), None
        with suppress(Gap, OSError):
            turn_starts = reader.seek_turn_starts(self._since)
            details, turns = reader.details, reader.turns
            if details.parent_id:
                self.subagents.add(session)
                return None
            is_running = bool(turns.running and not turns.running.proposal)
            facts = details.cwd, is_running, turns.headless, turns.announced, bool(turns.jobs)
            recent = RecentSession(session, turn_starts, True, *facts).since(self._since)
            if not turn_starts or (recent and not recent.directory):  # Some agents tell it later.
                self.undecided |= reader.cues
            else:
                self._read[session] = extent, recent
        return recent


def time_in(session_id: str) -> float | None:
    """A version 7 id begins with the time at which it was made."""
    with suppress(ValueError):
        if (uuid := UUID(session_id)).version == 7:
            return (uuid.int >> 80) / 1000
    return None


def open_at(session: SessionRef, at: float, own: Collection[TurnPosition]) -> TurnPosition:
    """Before the first turn that had not ended by then, or else the end of the transcript.

    A turn that is not among ``own`` was left open by another process.
    """
    reader = session.provider.reader(session.id)
    turn_starts = reader.seek_turn_starts(at)
    earlier = [each for each in turn_starts if (each.at or 0) < at]
    if earlier and earlier[-1].at in (each.at for each in own):
        end = first_entry(session, earlier[-1], TurnEnd)
        if end is None or (end.at or 0) >= at:
            return earlier[-1]
    return next(iter(turn_starts[len(earlier) :]), end_position(reader))


def first_entry(session: SessionRef, turn_start: TurnPosition, kind: type[T]) -> T | None:
    """The first such entry of the turn that opens there."""
    reader = session.provider.reader(session.id)
    with suppress(Gap, OSError):
        reader.seek(turn_start.position)
        entries = read_entries(reader, kind)
        return next((each for each in entries if each.id != turn_start.previous_end_id), None)
    return None
