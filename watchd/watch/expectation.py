"""Finding a session that is known only by its future id, its process or its directory."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from watchd.errors import Ambiguous, NotFound, WatchError
from watchd.model import digest
from watchd.providers import processes
from watchd.providers.base import Activity, Opening, Provider
from watchd.providers.roster import Session
from watchd.store.state import StateStore
from watchd.tail.marks import Gap
from watchd.tail.notify import Cue
from watchd.watch.cursor import ExpectedTarget, SessionTarget
from watchd.watch.places import Places

_CLOCK_SLACK_SECONDS = 0.02
_START_SLACK_SECONDS = 1.0
# A process this young may not have taken its session yet, so a finished one is a sibling's.
_START_UP_SECONDS = 10.0

#: For each session that was seen held while a process lived, whether it was that process's.
Sightings = dict[str, bool]


class _Begun(NamedTuple):
    session: Session
    opening: Opening
    is_new: bool
    directory: str | None

    @property
    def at(self) -> float:
        return self.opening.at or 0.0


class Expectation:
    """``locate`` blocks. ``taken`` holds the sessions that the watch's other targets stand for."""

    def __init__(
        self, target: ExpectedTarget, places: Places, sightings: Sightings, taken: set[str]
    ) -> None:
        self.target = target
        self.sightings = sightings
        #: Files that are about to say whether they are the one.
        self.undecided: set[Cue] = set()
        self._places = places
        self._taken = taken
        self._since = target.since - _CLOCK_SLACK_SECONDS
        self._directory = os.path.realpath(os.fsdecode(target.value))
        self._ruled_out: set[Session] = set()

    def locate(self, as_of: float) -> SessionTarget | None:
        self.undecided = set()
        if self.target.kind == "id":
            session = self._places.find(self.target.name, as_of)
            return session and self._places.target_of(session, b"")
        if self.target.kind == "cwd":
            first = _earliest(begun for begun in self._begun_here(as_of) if begun.is_new)
            return first and self._places.target_of(first.session, b"")
        if not (begun := self._of_process(as_of)):
            return None
        self.sightings[begun.session.id] = True
        self._taken.add(begun.session.id)
        position, _, previous_end_id = begun.opening
        return self._places.target_of(begun.session, position, previous_end_id)

    def _of_process(self, as_of: float) -> _Begun | None:
        # Asked first: once it has ended, all that it wrote is there for the search below.
        alive = processes.is_alive(self.target.pid, self.target.since + _START_SLACK_SECONDS)
        if alive:
            self._note_holders(as_of)
        else:
            as_of = time.monotonic()
        if own := [session_id for session_id, is_its in self.sightings.items() if is_its]:
            sessions = filter(None, (self._places.find(each, as_of) for each in own))
            found = _earliest(filter(None, (self._begun(each, as_of) for each in sessions)))
        else:
            found = self._by_directory(as_of, alive=alive)
        if found or alive:
            return found
        raise NotFound(
            f"Process {self.target.pid} has ended, and no turn of its was found in "
            f"{self._directory}. Look at its output. If it finished before this wait began, find "
            "its session in `ccwatch list`, and wait on that with `--since prompt`."
        )

    def _note_holders(self, as_of: float) -> None:
        for provider, (holder, session_id) in self._places.ask(lambda each: each.holders(as_of)):
            is_its = self.target.pid in processes.lineage(holder)
            if self.sightings.get(session_id) in (True, is_its):
                continue
            # A server's threads can be anybody's, and a dead holder has lost its ancestors.
            shared = holder != self.target.pid and provider.holds_for_others(holder)
            if not shared and (is_its or processes.is_alive(holder)):
                self.sightings[session_id] = is_its

    def _by_directory(self, as_of: float, *, alive: bool) -> _Begun | None:
        found = [each for each in self._begun_here(as_of) if self._may_be_its(each, as_of, alive)]
        if len(found) == 1 and found[0].session.id not in self._taken:
            return found[0]
        if alive or not found:
            return None
        ids = [each.session.id for each in found]
        raise Ambiguous(
            f"Process {self.target.pid} ended before it was seen to hold a session, and what has "
            f"begun in its directory since may be another's: {', '.join(ids)}. "
            "Wait on the right one with `--since prompt`.",
            candidates=[{"session_id": each} for each in ids],
        )

    def _may_be_its(self, begun: _Begun, as_of: float, alive: bool) -> bool:
        if begun.session.id in self.sightings:
            return False
        presence = begun.session.provider.presence(begun.session.id, as_of)
        starting = alive and time.time() - self.target.since < _START_UP_SECONDS
        if presence.is_live:
            shared = presence.pid and begun.session.provider.holds_for_others(presence.pid)
            return bool(shared) and (begun.is_new or (alive and not starting))
        return not starting or presence.activity is Activity.UNKNOWN

    def _begun_here(self, as_of: float) -> list[_Begun]:
        return [begun for _, begun in self._places.ask(lambda each: self._begun_in(each, as_of))]

    def _begun_in(self, provider: Provider, as_of: float) -> Iterator[_Begun]:
        only_new = self.target.kind == "cwd"
        provider.refresh(as_of)
        for session in {Session(provider, each) for each in provider.files} - self._ruled_out:
            recent = provider.written_at(session.id) >= self._since - _START_SLACK_SECONDS
            begun = self._begun(session, as_of) if recent else None
            if begun and os.path.realpath(begun.directory or "/") == self._directory:
                yield begun
            elif (begun and begun.directory) or (only_new and not recent):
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
                    if not (directory := reader.details.cwd):  # Some agents tell it only later.
                        self.undecided |= reader.cues
                    return _Begun(session, opening, index == 0, directory)
            if openings and self.target.kind == "cwd":
                self._ruled_out.add(session)
            elif self.sightings.get(session.id) or not openings:
                self.undecided |= reader.cues
        return None


def _earliest(candidates: Iterable[_Begun]) -> _Begun | None:
    return min(candidates, key=lambda begun: begun.at, default=None)


class Expectations:
    """Those of one watch.

    A process that has ended leaves no sign of what it held. So sightings are stored, beside the
    long cursors, and the same cursor finds the same session in a later wait or another daemon.
    """

    def __init__(self, state: StateStore, places: Places, others: Iterable[Session]) -> None:
        self.places = places
        self._state = state
        self._taken = {session.id for session in others}
        self._each: dict[ExpectedTarget, Expectation] = {}
        self._stored: dict[ExpectedTarget, Sightings] = {}

    def __getitem__(self, target: ExpectedTarget) -> Expectation:
        return self._each[target]

    async def recall(self, targets: Iterable[object]) -> None:
        for target in targets:
            if isinstance(target, ExpectedTarget):
                stored = self._stored[target] = await self._load(target)
                self._each[target] = Expectation(target, self.places, dict(stored), self._taken)

    async def keep(self) -> None:
        for target, expectation in self._each.items():
            if expectation.sightings != self._stored[target]:
                seen = self._stored[target] = dict(expectation.sightings)
                with suppress(WatchError):  # A wait must work where nothing can be written.
                    await self._state.put_handle(_key_of(target), msgspec.msgpack.encode(seen))

    async def _load(self, target: ExpectedTarget) -> Sightings:
        with suppress(WatchError):
            if target.kind == "pid" and (stored := await self._state.handle(_key_of(target))):
                return msgspec.msgpack.decode(stored[0], type=Sightings)
        return {}


def _key_of(target: ExpectedTarget) -> bytes:
    return digest("sightings", target.pid, target.since)
