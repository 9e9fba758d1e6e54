"""Finding a session that is known only by its future id, its process or its directory."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

import anyio

from watchd.errors import Ambiguous, NotFound
from watchd.model import State
from watchd.providers import processes
from watchd.providers.base import Activity, Opening
from watchd.providers.roster import Session
from watchd.tail.marks import Gap
from watchd.tail.notify import Callback, Cue
from watchd.watch.cursor import ExpectedTarget, SessionTarget
from watchd.watch.feeds import Feeds
from watchd.watch.places import Places
from watchd.watch.source import Reading, Source

_POLL_SECONDS = 0.5  # An old session that is resumed changes no folder.
_CLOCK_SLACK_SECONDS = 0.02
_START_SLACK_SECONDS = 1.0
# A process this young may not have taken its session yet, so a finished one is a sibling's.
_START_UP_SECONDS = 10.0


class _Begun(NamedTuple):
    session: Session
    opening: Opening
    is_new: bool
    directory: str | None


class Expectation:
    """``locate`` blocks. It remembers what it has ruled out, and what the process has held."""

    def __init__(self, target: ExpectedTarget, places: Places) -> None:
        self._target = target
        self._places = places
        self._since = target.since - _CLOCK_SLACK_SECONDS
        self._directory = os.path.realpath(os.fsdecode(target.value))
        self._held: dict[Session, None] = {}
        self._ruled_out: set[Session] = set()
        #: Files that are about to say whether they are the one.
        self.undecided: set[Cue] = set()

    def locate(self, as_of: float) -> SessionTarget | None:
        self.undecided = set()
        if self._target.kind == "id":
            session = self._places.find(self._target.name, as_of)
            return session and self._places.target_of(session, b"")
        if self._target.kind == "cwd":
            new = [begun for begun in self._begun_here(as_of) if begun.is_new]
            first = min(new, key=lambda begun: begun.opening.at or 0, default=None)
            return first and self._places.target_of(first.session, b"")
        if not (begun := self._of_process(as_of)):
            return None
        position, _, previous_end_id = begun.opening
        return self._places.target_of(begun.session, position, previous_end_id)

    def _of_process(self, as_of: float) -> _Begun | None:
        pid, started_at = self._target.pid, self._target.since
        # Asked first: once it has ended, all that it wrote is there for the search below.
        alive = processes.is_alive(pid, started_at + _START_SLACK_SECONDS)
        as_of = as_of if alive else time.monotonic()
        for provider in self._places.providers if alive else ():
            for holder, session_id in provider.holders(as_of):
                if pid in processes.lineage(holder):
                    self._held[Session(provider, session_id)] = None
        if self._held:
            found = [begun for session in self._held if (begun := self._begun(session, as_of))]
            found = sorted(found, key=lambda begun: begun.opening.at or 0)[:1]
        else:
            found = [
                b for b in self._begun_here(as_of) if self._may_be_its(b.session, as_of, alive)
            ]
        if len(found) == 1:
            return found[0]
        if alive:
            return None
        if found:
            raise Ambiguous(
                f"Process {pid} has ended, and several sessions have begun a turn in its "
                "directory since it started. Wait on one of the candidates with `--since prompt`.",
                candidates=[{"session_id": b.session.id} for b in found],
            )
        raise NotFound(
            f"Process {pid} has ended, and no turn of its was found in {self._directory}. Look at "
            "its output. If it finished before this wait began, name its session, with "
            "`--since prompt`."
        )

    def _may_be_its(self, session: Session, as_of: float, alive: bool) -> bool:
        presence = session.provider.presence(session.id, as_of)
        if presence.is_live:
            return presence.shared
        starting = alive and time.time() - self._target.since < _START_UP_SECONDS
        return not (starting and presence.activity is not Activity.UNKNOWN)

    def _begun_here(self, as_of: float) -> Iterator[_Begun]:
        only_new = self._target.kind == "cwd"
        for provider in self._places.providers:
            provider.refresh(as_of)
            for session in {Session(provider, each) for each in provider.files} - self._ruled_out:
                recent = provider.written_at(session.id) >= self._since - _START_SLACK_SECONDS
                begun = self._begun(session, as_of) if recent else None
                here = begun and os.path.realpath(begun.directory or "/") == self._directory
                if begun and here:
                    yield begun
                elif begun or (only_new and not recent):
                    self._ruled_out.add(session)

    def _begun(self, session: Session, as_of: float) -> _Begun | None:
        """Its first turn since the time in question. A subagent is nobody's worker."""
        session.provider.refresh(as_of, session.id)
        reader = session.provider.reader(session.id)
        with suppress(Gap, OSError):
            openings = reader.seek_openings(self._since)
            if reader.details.parent_id:
                self._ruled_out.add(session)
                return None
            for index, opening in enumerate(openings):
                if (opening.at or 0) >= self._since:
                    return _Begun(session, opening, index == 0, reader.details.cwd)
            if openings and self._target.kind == "cwd":
                self._ruled_out.add(session)
            elif session in self._held or not openings:
                self.undecided |= reader.cues
        return None


class ExpectedSource(ExitStack):
    def __init__(
        self,
        target: ExpectedTarget,
        places: Places,
        feeds: Feeds,
        bell: Callback,
        open_source: Callable[[Session], Source],
    ) -> None:
        super().__init__()
        self._expectation = Expectation(target, places)
        self._places = places
        self._open_source = open_source
        self._source: Source | None = None
        self._bell = bell
        self._search = self.enter_context(ExitStack())
        self._subscription = feeds.notifier.subscribe(bell)
        self._search.callback(self._subscription.close)
        self._cues: set[Cue] = set()
        if target.kind == "pid":
            self._cues = {target.pid, *(provider.live_folder for provider in places.providers)}
        for provider in places.providers:
            feeds.layout(provider).listen(bell, target.name)
            self._search.callback(feeds.layout(provider).leave, bell)

    async def read(self, target: ExpectedTarget | SessionTarget, as_of: float) -> Reading:
        if self._source:
            return await self._source.read(target, as_of)
        now = time.monotonic()
        found = await anyio.to_thread.run_sync(self._expectation.locate, now)
        if found is None:
            if self._subscription.follow(frozenset(self._cues | self._expectation.undecided)):
                self._bell()
            poll = now + _POLL_SECONDS if self._cues else None
            return Reading(expected_view(target), target, look_again=poll)
        self._search.close()
        session = await anyio.to_thread.run_sync(self._places.session_of, found, now)
        self._source = self._open_source(session)
        self.callback(self._source.close)
        reading = await self._source.read(found, as_of)
        reading.found = found
        return reading


def expected_view(target: ExpectedTarget | SessionTarget) -> dict[str, object]:
    by_id = isinstance(target, SessionTarget) or target.kind == "id"
    return {"session_id" if by_id else "expecting": target.name, "state": State.EXPECTED}
