"""Finding a session that is known only by its future id, its process or its directory."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from watchd.api.waits import Arm
from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.model import Condition, Glimpse
from watchd.providers.reading import TurnPosition
from watchd.store.state import StateStore
from watchd.system import kernel
from watchd.tail.cues import Cue
from watchd.tail.marks import Gap
from watchd.util.digest import digest
from watchd.util.log import log
from watchd.watch.cursor import ExpectedTarget, Process, SessionTarget, Watch
from watchd.watch.locate import process_search
from watchd.watch.locate.author_search import SeenHolders
from watchd.watch.locate.authors import CLOCK_SLACK_SECONDS
from watchd.watch.locate.process_search import EndedWithoutSession, ProcessSearch, ProcessSession
from watchd.watch.locate.recent import RecentSessions, open_at
from watchd.watch.locate.runs import SeenRuns
from watchd.watch.scope import ProviderScope

_PATIENCE_SECONDS = 30.0
_LOOK_SECONDS = 0.2
T = TypeVar("T")
#: The searches that go on between arming and the first wait, by the key of their runs.
_OBSERVING: dict[bytes, ProcessSearch] = {}


class HeldSession(NamedTuple):
    """A session that was named by its process, and is armed as if it had been named by its id."""

    session: SessionRef
    process: Process


def sessions_among(named: Iterable[object]) -> list[SessionRef]:
    sessions = (each.session if isinstance(each, HeldSession) else each for each in named)
    return [each for each in sessions if isinstance(each, SessionRef)]


class SessionLocator:
    """Finds the session of one expected target. Its methods block."""

    def __init__(
        self,
        target: ExpectedTarget,
        scope: ProviderScope,
        watch: Watch,
        search: ProcessSearch | None,
    ) -> None:
        self.target, self.search = target, search
        #: What ``at_arming`` found.
        self.found: SessionTarget | None = None
        self._scope = scope
        self._on_done = watch.wants(Condition.DONE)
        self._recent = RecentSessions(scope, target.since - CLOCK_SLACK_SECONDS)

    @property
    def cues(self) -> set[Cue]:
        """The files and processes whose next change may show the session."""
        return self.search.cues if self.search else self._recent.undecided

    def locate(self, as_of: float) -> SessionTarget | None:
        if self.search:
            found = self.search.find(as_of, needs_turn=not self._on_done)
            return found and self._target_of(found)
        if self.target.kind == "id":
            session = self._scope.find(self.target.name, as_of)
            return session and self._scope.target_of(session, b"")
        self._recent.undecided = set()
        directory = kernel.real_path(os.fsdecode(self.target.value))
        here = (each for each in self._recent.all(as_of) if each.lies_in({directory}))
        first = min((each for each in here if each.is_new), key=lambda x: x.at, default=None)
        return first and self._scope.target_of(first.session, b"")

    def delay(self, as_of: float) -> process_search.Delay:
        """Why ``locate`` has found nothing."""
        return self.search.delay(as_of) if self.search else process_search.Delay()

    def at_arming(
        self, since: str, as_of: float, *, is_alone: bool
    ) -> "HeldSession | SessionLocator":
        if not (self.search and self._on_done):
            self.found = self.locate(as_of)
            return self
        try:
            found = self.search.find(as_of, needs_turn=False, latest=since in ("prompt", "start"))
        except EndedWithoutSession:
            if is_alone:
                raise
            return self  # The wait reports it.
        if found is None:
            return self
        has_just_started = not self.target.armed_at and since in ("now", "next")
        is_first_prompt = has_just_started and len(found.turn_starts) == 1
        if since != "prompt" and (found.is_headless or is_first_prompt):
            self.found = self._target_of(found)
            return self
        return HeldSession(found.session, found.process)

    def _target_of(self, found: ProcessSession) -> SessionTarget:
        session, armed_at = found.session, self.target.armed_at
        unwritten = session.id not in session.provider.files
        turn_start = TurnPosition(b"", None, None)
        if unwritten or self.target.from_start:
            pass
        elif found.turn_starts and (found.is_headless or not armed_at):
            turn_start = found.turn_starts[0]
        else:
            with suppress(Gap, OSError):  # The wait reports that.
                turn_start = open_at(session, armed_at or self.target.since, found.turn_starts)
        target = self._scope.target_of(session, turn_start.position, turn_start.previous_end_id)
        return replace(target, process=found.process, unwritten=unwritten)


class SessionLocators:
    """The locators of one watch.

    A process that has ended leaves no sign of what it held. So what was seen is stored, beside the
    long cursors, and the same cursor finds the same session in a later wait or another daemon.
    """

    def __init__(
        self, store: StateStore, scope: ProviderScope, watch: Watch, others: Iterable[SessionRef]
    ) -> None:
        self.scope, self.watch, self._store = scope, watch, store
        self._taken = {session.id for session in others}
        self._each: dict[ExpectedTarget, SessionLocator] = {}
        self._stored: dict[bytes, object] = {}

    def __getitem__(self, target: ExpectedTarget) -> SessionLocator:
        return self._each[target]

    async def load(self, targets: Iterable[object], glimpses: Mapping[int, Glimpse]) -> None:
        for target in (each for each in targets if isinstance(each, ExpectedTarget)):
            search = None
            if target.kind == "pid":
                observing = _OBSERVING.get(self._key_of("runs", target))
                seen_holders = await self._load(self._key_of("sightings", target), SeenHolders)
                seen_runs = await self._load(self._key_of("runs", target), SeenRuns)
                earlier = seen_holders or {}, seen_runs
                search = ProcessSearch(target, self.scope, self._taken, glimpses, earlier)
                if observing:
                    search.take_over_from(observing)
            self._each[target] = SessionLocator(target, self.scope, self.watch, search)

    def at_arming(
        self, named: Iterable[SessionRef | HeldSession | ExpectedTarget], request: Arm, as_of: float
    ) -> list[SessionRef | HeldSession | SessionLocator]:
        """Each target, as far as it can be found now. It blocks."""
        is_alone = len({*request.sessions}) + len(request.channels) + request.mint_channel == 1
        return [
            self._each[each].at_arming(request.since, as_of, is_alone=is_alone)
            if isinstance(each, ExpectedTarget)
            else each
            for each in named
        ]

    async def observe_start(self, target: ExpectedTarget, is_awaited: Callable[[], bool]) -> None:
        """See which session a worker takes, since its first wait may come only after its end."""
        if search := self[target].search:
            _OBSERVING[self._key_of("runs", target)] = search
        # An error is for the wait to report, and any other would end the daemon.
        try:
            with anyio.move_on_after(_PATIENCE_SECONDS), suppress(WatchError):
                found = None
                while not (found or is_awaited()):
                    found = await anyio.to_thread.run_sync(self[target].locate, time.monotonic())
                    await self.save(target)
                    await anyio.sleep(_LOOK_SECONDS)
        except Exception:
            log.exception("Cannot look for the session of a process")
        finally:
            _OBSERVING.pop(self._key_of("runs", target), None)

    async def save(self, *targets: ExpectedTarget) -> None:
        """Store what has been seen for those targets, or for all."""
        for target in targets or self._each:
            if search := self._each[target].search:
                await self._save(self._key_of("sightings", target), dict(search.seen_holders))
                await self._save(self._key_of("runs", target), search.runs.seen)

    async def _save(self, key: bytes, value: object) -> None:
        if value and value != self._stored.get(key):
            self._stored[key] = value
            with suppress(WatchError):  # A wait must work where nothing can be written.
                await self._store.put_handle(key, msgspec.msgpack.encode(value))

    async def _load(self, key: bytes, kind: type[T]) -> T | None:
        with suppress(WatchError, msgspec.DecodeError):
            if stored := await self._store.handle(key):
                value = self._stored[key] = msgspec.msgpack.decode(stored[0], type=kind)
                return value
        return None

    def _key_of(self, kind: str, target: ExpectedTarget) -> bytes:
        """A terminal has one session after another, so each watch on `done` has its own."""
        owner = [self.watch.id] if self.watch.wants(Condition.DONE) else []
        return digest(kind, target.pid, target.since, *owner)
