"""One log and one status of a session, from the three watches that its machine keeps on it.

One gives messages, turn ends and states. `done` takes two more, because a watch that ignores
background work draws other boundaries between works.
"""

import time
from contextlib import ExitStack
from typing import Any, NamedTuple

from msgspec.structs import replace

from watchd.hub.db.listener import HEARTBEAT_SECONDS
from watchd.hub.payloads import SentEvent, SentStatus
from watchd.hub.send import redaction
from watchd.hub.send.own_watch import EventWatch, LogEntry, OwnWatch, WatchInputs, WorkWatch
from watchd.model import Condition
from watchd.providers.presence import Activity
from watchd.watch.caveats import blind_spots
from watchd.watch.cursor import SessionTarget, Watch, bits_of, token
from watchd.watch.overview.ended import final_end, last_sign_of_life
from watchd.watch.overview.live import may_be_live
from watchd.watch.overview.rows import Shorten, ended_summary, summary_row
from watchd.watch.state import QUIET_SECONDS, SessionState

#: In the order of ``SentStatus.works``.
_WORK_WATCHES = tuple(
    Watch(b"", bits_of({Condition.DONE}), (), ignore_background=each) for each in (False, True)
)
_BATCH_CHARACTERS = 1 << 20
#: How long a work's end waits for its turn's, and how often that is looked for meanwhile.
_TURN_END_SECONDS, _LOOK_SECONDS = 3.0, 0.1


class OwnTargets(NamedTuple):
    """The positions of a session's three watches."""

    events: SessionTarget
    #: Empty if the watches on `done` have yet to begin.
    works: tuple[SessionTarget, ...] = ()


class LogBatch(NamedTuple):
    """The result of one read, before it is masked."""

    entries: list[LogEntry]
    targets: OwnTargets
    status: SentStatus
    is_live: bool = False
    has_more: bool = False
    #: No process holds the session, and it has been quiet, so its sender may stop.
    is_dormant: bool = False
    #: The watches on `done` have yet to read as far.
    is_early: bool = False


class SessionLog(ExitStack):
    """Reads the three watches, and merges their entries in order."""

    def __init__(
        self,
        sources: WatchInputs,
        targets: OwnTargets,
        base: SentStatus,
        shorten: Shorten,
    ) -> None:
        super().__init__()
        self._base_status, self._shorten = base, shorten
        self._events = EventWatch(sources, targets.events)
        self.enter_context(self._events.source)
        start = SessionTarget(sources.session.provider.name, targets.events.packed_id)
        self._works = []
        for watch, target in zip(_WORK_WATCHES, targets.works or (start, start), strict=True):
            self._works.append(work := WorkWatch(sources, target, watch))
            self.enter_context(work.source)
        self._watches: list[OwnWatch] = [self._events, *self._works]
        self._was_early = False
        self._awaited_until: float | None = None
        self._sources = sources
        #: Whether a process held it at the last status, and when that was last known to be so.
        self._was_held, self._held_at = False, 0.0

    @property
    def is_settling(self) -> bool:
        """A `done` that is a moment away does not count, since the status tells of it."""
        return self._events.result.is_due_soon or self._awaited_until is not None

    @property
    def awaits_successor(self) -> bool:
        return any(each.awaits_successor for each in self._watches)

    @property
    def look_again(self) -> float | None:
        times = [each.result.look_again_at for each in self._watches]
        soon = time.monotonic() + HEARTBEAT_SECONDS if self.awaits_successor else None
        soon = time.monotonic() + _LOOK_SECONDS if self._awaited_until else soon
        return min(filter(None, (*times, soon)), default=None)

    async def read(self, as_of: float) -> LogBatch:
        early = None if self._was_early else await self._read_early(as_of)
        self._was_early = early is not None
        if early:
            return early
        # In this order, no `done` is read before the turn end that it follows.
        is_read_last = not self._events.unsent
        for watch in reversed(self._watches):
            await watch.read(as_of)
        if is_read_last and self._events.unsent:
            # A turn that has begun meanwhile may show a work's end, which goes before its events.
            tip = self._events.result.state
            for work in self._works:
                work.has_more |= tip is None or tip.turns.started != work.started
        entries, targets, base_status = self._merge(), self._targets, self._base_status
        has_more = any(each.has_more or each.unsent for each in self._watches)
        is_settling = any(each.result.is_due_soon for each in self._watches)
        if self._awaited_until:
            return LogBatch(entries, targets, base_status, has_more=self._events.has_more)
        if has_more or (state := self._events.result.state) is None:
            is_gone = not (has_more or is_settling)
            return LogBatch(entries, targets, base_status, has_more=has_more, is_dormant=is_gone)
        status, is_live = self._status(state), may_be_live(state.presence)
        is_quiet = abs(state.now - state.written_at) > QUIET_SECONDS
        status = replace(status, move=await self._events.move())
        has_terminal = self.awaits_successor and not state.turns.moved_to
        is_dormant = is_quiet and not (is_live or is_settling or has_terminal)
        return LogBatch(entries, targets, status, is_live, is_dormant=is_dormant)

    async def _read_early(self, as_of: float) -> LogBatch | None:
        """No work ends within a turn, so a known turn's events need not wait for the others."""
        events, started = self._events, self._works[0].started
        if not all(x.is_in_turn and x.started == started and not x.unsent for x in self._works):
            return None
        await events.read(as_of)
        state = None if events.has_more or events.result.moved_to else events.result.state
        if not (events.unsent and state and state.turns.started == started):
            return None
        if sum(len(x.event.excerpt or "") for x in events.result.events) > _BATCH_CHARACTERS:
            return None
        entries = [events.take() for _ in range(len(events.unsent))]
        status, is_live = self._status(state), may_be_live(state.presence)
        return LogBatch(entries, self._targets, status, is_live, is_early=True)

    @property
    def _targets(self) -> OwnTargets:
        return OwnTargets(self._events.target, tuple(each.target for each in self._works))

    def _awaits_turn_end(self) -> bool:
        """Each watch infers an end by itself, so a work's may be ready before its turn's."""
        if not any(self._events.owes_end_of(x.unsent[0].entry) for x in self._works if x.unsent):
            self._awaited_until = None
            return False
        self._awaited_until = self._awaited_until or time.monotonic() + _TURN_END_SECONDS
        if not self._events.result.is_due_soon and time.monotonic() > self._awaited_until:
            self._awaited_until = None
        return self._awaited_until is not None

    def _merge(self) -> list[LogEntry]:
        """In order, up to where one watch may have more. What two agree on is logged once."""
        entries: list[LogEntry] = []
        size = 0
        while size <= _BATCH_CHARACTERS and (ready := [x for x in self._watches if x.unsent]):
            if any((x.has_more or x.is_at_gap) and not x.unsent for x in self._watches):
                break
            if self._awaits_turn_end():
                break
            if not (before_gap := [x for x in ready if not x.unsent[0].is_gap]):
                # All have come to the gap, which is logged once: as the watch on events saw it.
                gaps = {each: each.take() for each in ready}
                entries += [gaps[self._events]] if self._events in gaps else []
                continue
            entry = self._first_of(before_gap).take()
            if isinstance(entry, SentEvent):
                twin = replace(entry, ignore_background=False)
                if entry.ignore_background and entries[-1:] == [twin]:
                    entries[-1] = replace(entry, ignore_background=None)
                    continue
                size += len(entry.excerpt or "")
            entries.append(entry)
        return entries

    def _first_of(self, ready: list[OwnWatch]) -> OwnWatch:
        """A work's end follows its last turn's. Times decide the rest, as a clock can go back."""
        works = (each for each in ready if each is not self._events)
        passed = {each: self._events.has_passed(each.unsent[0].entry) for each in works}
        due = [x for x in ready if passed.get(x)] or [x for x in ready if passed.get(x) is None]
        return min(due or ready, key=lambda each: each.unsent[0].at)

    def _status(self, state: SessionState) -> SentStatus:
        base_status = self._base_status
        turn, sees_exit = state.turns.running, Condition.EXIT not in base_status.unsupported
        unseen = blind_spots(state, _WORK_WATCHES[0], announces_processes=sees_exit)
        caveats = [*map(redaction.redact, unseen), *base_status.caveats.get(Condition.DONE, ())]
        summary, ended_at = self._summary(state)
        return replace(
            base_status,
            state=state.summary,
            summary=summary,
            ended_at=ended_at,
            active_states=self._events.active_states,
            mid_turn=turn is not None and token(turn.last_entry_id) != self._events.target.ended,
            caveats=base_status.caveats | ({Condition.DONE.value: caveats} if caveats else {}),
            works=[each.status for each in self._works],
        )

    def _summary(self, state: SessionState) -> tuple[dict[str, Any], float | None]:
        """What `ps` shows of it, and when its process ended if it has."""
        if self._was_held:
            self._held_at = state.now
        self._was_held, ended_at = state.presence.is_live, None
        # Until the hold is over, its last words may be still unread.
        is_over = state.activity is Activity.GONE and (state.idle_in or 0) <= 0
        if is_over and not state.turns.moved_to and (end := final_end(state)):
            ended_at = last_sign_of_life(state, self._held_at)
            summary = ended_summary(end, state.turns.said, ended_at, self._shorten)
        else:
            summary = summary_row(state, self._shorten)
        name = self._sources.scope.workers.name_of(self._sources.session.id) or state.presence.name
        return {**summary, **({"name": name} if name else {})}, ended_at
