"""Following every session at once, new ones included. Only those that change are read."""

import time
from collections.abc import Awaitable, Callable, Collection, ItemsView
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NoReturn

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec.structs import replace

from watchd.api.events import TailEvent
from watchd.api.waits import WaitResult
from watchd.discovery.changes import ChangeWatcher
from watchd.discovery.registry import SessionRef
from watchd.errors import Unavailable, WatchError
from watchd.model import Condition, Message, State, TurnEnd
from watchd.providers.base import Provider
from watchd.providers.reading import SizeAndTime, read_steps
from watchd.system import processes
from watchd.tail.marks import Gap
from watchd.util.projects import ProjectFilter, project_of
from watchd.watch import arming
from watchd.watch.cursor import SessionTarget, Watch
from watchd.watch.overview.held import HeldSessions
from watchd.watch.overview.live import claimed_sessions
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.session import SessionSource
from watchd.watch.state import FILE_TIME_LAG_SECONDS, QUIET_SECONDS
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.waiting import WaitLoop, time_left
from watchd.watch.work.own_waits import SIGNAL

_MID_TURN_SECONDS = 3600.0  # A session silent for longer is taken to go on with a new turn.
_LOOK_SECONDS = 2.0  # How often processes are looked at.
_DORMANT = (State.EXITED, State.UNKNOWN)

Targets = dict[SessionRef, SessionTarget]


@dataclass
class AllSessionsFollower:
    """Emits every session's events from ``since`` on, by the conditions of ``watch``.

    Each session that changes gets a task that waits on it. Once the session has ended, the task
    parks its target, from which a later change goes on.
    """

    #: Any event older than this has been given.
    OVERLAP_SECONDS = 5.0

    watch: Watch
    scope: ProviderScope
    subscriptions: Subscriptions
    project: ProjectFilter | None
    since: float
    #: The ids of the sessions that were at work at ``since``, as far as that is known.
    were_working: Collection[str]
    #: Is given events, if there are any, and what a later follower needs as ``were_working``.
    emit: Callable[[list[TailEvent], list[str]], Awaitable[None]]
    masks: bool

    def __post_init__(self) -> None:
        self._extents: dict[SessionRef, SizeAndTime] = {}
        self._followed: set[SessionRef] = set()
        self._parked: Targets = {}
        self._hints: dict[Provider, set[str] | None] = {}
        self._tokens: dict[Provider, object] = {}
        self._reported: set[Provider] = set()
        self._hinted = anyio.Event()
        self._held = HeldSessions(self.were_working, time.monotonic(), self.OVERLAP_SECONDS)
        self._told_working = self._held.working
        self._directories: dict[SessionRef, tuple[str, str, str | None]] = {}

    async def run(self) -> NoReturn:
        async with anyio.create_task_group() as tasks:
            initial = await anyio.to_thread.run_sync(self.scope.ask, self._initial_targets)
            self._begin(tasks, dict(pair for _, pair in initial))
            for provider in self.scope.providers:
                hint = partial(self._hint, provider)
                watcher = ChangeWatcher(provider, self.subscriptions.notifier, hint, eager=True)
                tasks.start_soon(watcher.run)
            look_at = 0.0
            while True:
                if time.monotonic() >= look_at:
                    self._begin(tasks, await anyio.to_thread.run_sync(self._blocked_targets))
                    look_at = time.monotonic() + _LOOK_SECONDS
                    if self._held.working != self._told_working:
                        await self._emit([])
                await self._report_errors()
                with anyio.move_on_after(look_at - time.monotonic()):
                    await self._hinted.wait()
                if self._hinted.is_set():
                    hints, self._hints, self._hinted = self._hints, {}, anyio.Event()
                    self._begin(tasks, await anyio.to_thread.run_sync(self._changed_targets, hints))
        raise AssertionError("Only cancellation ends the loop")

    async def _emit(self, events: list[TailEvent]) -> None:
        self._told_working = self._held.working
        await self.emit(events, self._told_working)

    def _hint(self, provider: Provider, ids: set[str] | None) -> None:
        known = self._hints.get(provider, set())
        self._hints[provider] = None if ids is None or known is None else known | ids
        self._hinted.set()

    def _begin(self, tasks: TaskGroup, targets: Targets) -> None:
        self._followed.update(targets)
        for session, target in targets.items():
            tasks.start_soon(self._follow, session, target)

    def _initial_targets(self, provider: Provider) -> ItemsView[SessionRef, SessionTarget]:
        as_of, targets = time.monotonic(), {}
        provider.refresh_all(as_of)
        extents = {SessionRef(provider, x): provider.extent(x) for x in provider.files}
        self._extents |= extents
        for session in claimed_sessions([provider], as_of):
            with suppress(WatchError):
                targets[session] = self._target_now(session, as_of)
                extents[session] = self._extents[session] = provider.extent(session.id)
        mid_turn_since = self.since - _MID_TURN_SECONDS
        for session, extent in extents.items():
            if extent.written_at >= self.since - FILE_TIME_LAG_SECONDS:  # While this was starting.
                with suppress(Gap, OSError):
                    targets[session] = self._target_by_time(session)
            elif session.id in self.were_working and not _is_held(session, as_of):
                with suppress(Gap, OSError):  # Its turn's end is inferred, and so is still to come.
                    (reader := provider.reader(session.id)).seek_end()
                    targets[session] = self.scope.target_of(session, reader.position)
            elif not provider.has_exact_times and extent.written_at >= mid_turn_since:
                with suppress(Gap, OSError):
                    self._parked[session] = self._target_at_end(session)
        return targets.items()

    def _blocked_targets(self) -> Targets:
        """A session can be blocked before it writes anything, so no change would tell of it."""
        as_of, targets = time.monotonic(), {}
        self._held.look(self.scope, as_of)
        for session in (each for each in self._held.blocked if each not in self._followed):
            provider = session.provider
            with self.scope.errors.of(provider), suppress(Gap, OSError):
                provider.refresh(as_of, session.id)
                if session.id in provider.files:
                    targets[session] = self._parked.get(session) or self._first_target(session)
                else:
                    targets[session] = replace(self.scope.target_of(session, b""), unwritten=True)
        return targets

    def _changed_targets(self, hints: dict[Provider, set[str] | None]) -> Targets:
        as_of, targets = time.monotonic(), {}
        for provider, hinted in hints.items():
            with self.scope.errors.of(provider):
                for session in self._resting(provider, hinted, as_of):
                    with self.scope.errors.of(provider), suppress(Gap, OSError):
                        if (extent := provider.extent(session.id)) != self._extents.get(session):
                            parked = self._parked.get(session)
                            targets[session] = parked or self._first_target(session)
                            self._extents[session] = extent
        return targets

    def _resting(
        self, provider: Provider, ids: Collection[str] | None, as_of: float
    ) -> list[SessionRef]:
        """The sessions that may have changed, and that no task follows."""
        if ids is None:
            self._tokens[provider], ids = provider.changes_since(self._tokens.get(provider))
        if ids is None:
            provider.refresh_all(as_of)
        elif any(SessionRef(provider, each) not in self._followed for each in ids):
            provider.refresh_listing(as_of)
        files = provider.files
        ids = files if ids is None else {*ids, *chain(*map(provider.embedded_subagents, ids))}
        resting = (x for x in map(partial(SessionRef, provider), ids) if x not in self._followed)
        # A file beside the transcript can change for a session that has none yet, which is no gap.
        return [x for x in resting if x.id in files or x in self._extents]

    async def _report_errors(self) -> None:
        for provider, message in tuple(self.scope.errors.messages.items()):
            if provider not in self._reported:
                self._reported.add(provider)
                await self._emit([_error_notice(provider, None, Unavailable(message))])

    def _first_target(self, session: SessionRef) -> SessionTarget:
        if (extent := self._extents.get(session)) is None:
            return self.scope.target_of(session, b"")
        if not extent.seekable:
            return self._target_by_time(session)
        reader = session.provider.reader(session.id)
        reader.seek_end(size=extent.size)
        # A turn that died long ago is closed by the next prompt, and that is no news.
        turn = reader.turns.running
        over_after = turn.proposal.hold if turn and turn.proposal else QUIET_SECONDS
        dead = turn if extent.written_at < self.since - over_after else None
        return self.scope.target_of(session, reader.position, dead.last_entry_id if dead else None)

    def _target_by_time(self, session: SessionRef) -> SessionTarget:
        reader = session.provider.reader(session.id)
        turn_starts = reader.seek_turn_starts(self.since)
        if not session.provider.has_exact_times:
            new = [each for each in turn_starts if (each.at or 0) >= self.since]
            if session.provider.written_at(session.id) >= self.since - FILE_TIME_LAG_SECONDS:
                new += [each for each in turn_starts[-1:] if each.at is None]
            if not new:
                return self._target_at_end(session)
            return self.scope.target_of(session, new[0].position, new[0].previous_end_id)
        earlier = [each.position for each in turn_starts if (each.at or 0) < self.since]
        reader.seek(earlier[-1] if earlier else b"")
        for step in read_steps(reader, Message, TurnEnd):
            if any((getattr(entry, "at", 0) or 0) >= self.since for entry in step.entries):
                return self.scope.target_of(session, step.before)
        return self.scope.target_of(session, reader.position)

    def _target_at_end(self, session: SessionRef) -> SessionTarget:
        reader = session.provider.reader(session.id)
        reader.seek_end()
        turn, is_quiet = reader.turns.running, reader.written_at < self.since - QUIET_SECONDS
        ended = turn.last_entry_id if turn and (turn.proposal or is_quiet) else None
        return self.scope.target_of(session, reader.position, ended)

    def _target_now(self, session: SessionRef, as_of: float) -> SessionTarget:
        """A target at the present. Of states already true, it reports only blocks and stalls."""
        options = arming.ArmOptions(self.watch, "next")
        [target] = arming.arm([session], options, self.scope, as_of).targets
        assert isinstance(target, SessionTarget)
        return target.with_cause(Condition.BLOCKED, None).with_cause(Condition.STALLED, None)

    async def _follow(self, session: SessionRef, target: SessionTarget) -> None:
        try:
            with self.scope.errors.of(session.provider):
                while True:
                    result, target = await self._next(session, target)
                    if result["status"] != "waiting":
                        await self._report(session, result)
                    elif result["targets"][0]["state"] in _DORMANT:
                        quiet_for = time.time() - session.provider.written_at(session.id)
                        if quiet_for >= self.watch.stalled:  # No stall is still to come.
                            break
        except WatchError as error:
            await self._emit([_error_notice(*session, error)])
        await self._report_errors()
        self._parked[session] = target
        self._followed.discard(session)

    async def _next(
        self, session: SessionRef, target: SessionTarget
    ) -> tuple[WaitResult, SessionTarget]:
        watch = replace(self.watch, targets=(target,))
        result, after = await WaitLoop(watch, full=False, masks=self.masks).run(
            lambda _, on_change: SessionSource(session, watch, self.subscriptions, on_change),
            self.subscriptions.notifier,
            time.monotonic(),
            time_left(time.time() + QUIET_SECONDS, QUIET_SECONDS),
        )
        [moved] = after.targets
        assert isinstance(moved, SessionTarget)
        return result, moved

    async def _report(self, session: SessionRef, result: WaitResult) -> None:
        directory, project, parent_id = await anyio.to_thread.run_sync(self._context_of, session)
        if self.project and not self.project.admits(directory, project):
            return
        events = [msgspec.convert(event, TailEvent) for event in result["events"]]
        if not events:
            events = [_notice("gap", *session) | {"gap_reason": result["gap_reason"]}]
        # These concern whoever gave the session its work, and nobody who follows them all.
        events = [x for x in events if x.get("reason") != SIGNAL and x.get("outcome") != "gone"]
        for event in events:
            if project:
                event["project"] = project
            if parent_id:
                event["parent_id"] = parent_id
        if events:
            await self._emit(events)

    def _context_of(self, session: SessionRef) -> tuple[str | None, str | None, str | None]:
        """Its directory, its project and its parent."""
        if session not in self._directories:
            details = session.provider.details(session.id)
            if not details.cwd:
                directory = _directory_of_holder(session)
                return directory, directory and project_of(directory), details.parent_id
            self._directories[session] = details.cwd, project_of(details.cwd), details.parent_id
        return self._directories[session]


def _is_held(session: SessionRef, as_of: float) -> bool:
    return session.provider.liveness.presence(session.id, as_of).is_live


def _directory_of_holder(session: SessionRef) -> str | None:
    pid = session.provider.liveness.presence(session.id, time.monotonic()).pid
    process = processes.glimpse(pid) if pid else None
    return process.cwd if process else None


def _notice(kind: str, provider: Provider, session_id: str | None) -> TailEvent:
    return {"kind": kind, "session_id": session_id, "provider": provider.name}


def _error_notice(provider: Provider, session_id: str | None, error: WatchError) -> TailEvent:
    return _notice("error", provider, session_id) | {"error": error.code, "message": str(error)}
