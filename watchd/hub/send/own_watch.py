"""A watch that a machine keeps on its own session, on behalf of every waiter elsewhere."""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.hub.payloads import GAP, ActiveState, SentEvent, SessionMove, WorkStatus
from watchd.model import Condition, EventKind, Outcome, TurnStart
from watchd.tail.notify import Callback
from watchd.watch.cursor import MAX_EVENTS, NEVER, SessionTarget, Watch, Work, bits_of, token
from watchd.watch.events import new_event
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.base import Loss, PendingEvent, ReadResult
from watchd.watch.sources.following import FollowingSource
from watchd.watch.sources.session import SessionSource
from watchd.watch.state import SessionState
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.events import CutShortEvent, DoneEvents, judge_present

LogEntry = SentEvent | SessionMove | dict[str, Any]

_OF_OTHER_WATCHES = {Condition.SIGNAL, Condition.PHRASE, Condition.STALLED, Condition.DONE}
_EVENT_WATCH = Watch(b"", bits_of(set(Condition) - _OF_OTHER_WATCHES), ())
_LATER = "~"  # It sorts after every character of a time.


class WatchInputs(NamedTuple):
    """What the watches on one session read it with."""

    session: SessionRef
    scope: ProviderScope
    subscriptions: Subscriptions
    #: Whether a session is shared; None while that cannot be told.
    shares: Callable[[SessionRef], Awaitable[bool | None]]
    on_change: Callback


class UnsentEntry(NamedTuple):
    """An entry of the log, with the time that orders it and the watch's position after it."""

    at: str
    entry: LogEntry
    after: SessionTarget

    @property
    def is_gap(self) -> bool:
        return isinstance(self.entry, dict)


class OwnWatch:
    """One of a session's three watches. Its entries stay in ``unsent`` until they are merged."""

    def __init__(self, sources: WatchInputs, target: SessionTarget) -> None:
        #: The position after the last entry that was taken.
        self.target = target
        self.unsent: deque[UnsentEntry] = deque()
        self.result = ReadResult({}, target)
        self.has_more = False
        #: It goes on in a session that has written too little to be sent.
        self.awaits_successor = False
        self._session, self._shares = sources.session, sources.shares
        # Subscribers are told apart by their callbacks, so each watch has a copy.
        self._on_change = partial(sources.on_change)

    @property
    def is_at_gap(self) -> bool:
        """Whether it has seen a gap that is not certain yet."""
        return self.result.state is None and self.result.is_due_soon

    async def read(self, as_of: float) -> None:
        if self.unsent:
            self.has_more = True
            return
        self.awaits_successor = False
        end = await self._read(as_of)
        if self.unsent:
            self.unsent[-1] = self.unsent[-1]._replace(after=end)
        else:
            self.target = end

    def take(self) -> LogEntry:
        _, entry, self.target = self.unsent.popleft()
        return entry

    async def _read(self, as_of: float) -> SessionTarget:
        """Fills ``unsent``, and gives the target that follows it."""
        raise NotImplementedError

    def _add_gap(self, loss: Loss) -> SessionTarget:
        after = _local(loss.after)
        self.unsent.append(UnsentEntry(_LATER, {"kind": GAP, "gap_reason": loss.reason}, after))
        return after

    async def _move_to(self, session_id: str) -> SessionMove | None:
        is_shared = await self._shares(SessionRef(self._session.provider, session_id))
        self.awaits_successor = is_shared is None
        if is_shared is None:
            return None
        return SessionMove(successor_id=session_id if is_shared else None)


class EventWatch(OwnWatch):
    """The watch on messages, turn ends, gaps and states."""

    def __init__(self, sources: WatchInputs, target: SessionTarget) -> None:
        super().__init__(sources, target)
        subscriptions = sources.subscriptions
        self.source = SessionSource(self._session, _EVENT_WATCH, subscriptions, self._on_change)
        self.active_states: list[ActiveState] = []
        self._latest_at = ""
        self._ended_turn: str | None = None
        #: The latest turns that had ended at its last reading, if that reached the end.
        self._read_turns: set[str | None] = set()

    def take(self) -> LogEntry:
        entry = super().take()
        if isinstance(entry, SentEvent) and entry.kind is EventKind.TURN_END:
            self._ended_turn = entry.turn_id
        return entry

    def owes_end_of(self, entry: LogEntry) -> bool:
        """Whether that entry's turn still runs, as far as this watch has told."""
        return not self.unsent and self._is_running(_turn_of(entry))

    def _is_running(self, turn_id: str | None) -> bool:
        turn = self.result.state.turns.running if self.result.state else None
        if turn is None:
            return False
        return turn.id == turn_id and token(turn.last_entry_id) != self.target.ended

    def has_passed(self, entry: LogEntry) -> bool | None:
        """Whether all of that entry's turn has been taken. None if only times can tell."""
        if (turn := _turn_of(entry)) is None:
            return None
        if turn == self._ended_turn:
            return True
        if any(_turn_of(each.entry) == turn for each in self.unsent):
            return False
        if self.unsent and self._is_running(turn):  # They are of earlier turns.
            return False
        return None if self.has_more and turn not in self._read_turns else True

    async def move(self) -> SessionMove | None:
        return await self._move_to(self.result.moved_to) if self.result.moved_to else None

    async def _read(self, as_of: float) -> SessionTarget:
        result = self.result = await self.source.read(self.target, as_of)
        self._read_turns = {x.turn_id for x in result.state.turns.recent} if result.state else set()
        self.active_states, end = [], _local(result.start)
        for event, after in result.events:
            if event.kind.is_state:
                cause = _local(after).cause(event.kind) or b""
                self.active_states.append(ActiveState(SentEvent.of(event), cause))
            else:
                end, self._latest_at = _local(after), event.at or self._latest_at
                self.unsent.append(UnsentEntry(self._latest_at, SentEvent.of(event), end))
        self.has_more = result.behind or bool(result.loss) or len(self.unsent) >= MAX_EVENTS
        if loss := result.loss:
            end = self._add_gap(loss)
        return replace(end, causes={})


class WorkWatch(OwnWatch):
    """A watch on `done`. It logs the one event that ends each work, and each move of the terminal.

    `gone`, and `background` while the work is open, depend on what a waiter has been told. So it
    never consumes them, and they are in its status for as long as they are true.
    """

    def __init__(self, sources: WatchInputs, target: SessionTarget, watch: Watch) -> None:
        super().__init__(sources, target)
        scope, subscriptions, self._watch = sources.scope, sources.subscriptions, watch
        self.source = FollowingSource(self._session, watch, scope, subscriptions, self._on_change)
        self.status = WorkStatus()
        #: The start of the latest turn at its last reading, and whether that was running.
        self.started: TurnStart | None = None
        self.is_in_turn = False

    async def _read(self, as_of: float) -> SessionTarget:
        target, self.is_in_turn = self.target, False
        while True:
            began_at = time.time()
            result, successor = await self.source.read_in_place(target, as_of)
            self.result, start = result, _local(result.start)
            target = self._consume(result, start)
            if result.loss:
                target = self._add_gap(result.loss)
            self.has_more = result.behind or bool(result.loss) or len(self.unsent) >= MAX_EVENTS
            if self.has_more or result.state is None:
                return target
            if target == start:
                break
        is_live, turns = result.state.presence.is_live, result.state.turns
        self.started, self.is_in_turn = turns.started, bool(turns.running and not result.moved_to)
        self.status = self._status_in(target, result.state)
        if result.moved_to:
            self.status = replace(self.status, move=await self._move_to(result.moved_to))
        elif successor:
            self.status = replace(self.status, gone=None)
            return await self._log_move(target, successor.name, began_at, is_live=is_live)
        return target

    def _consume(self, result: ReadResult, target: SessionTarget) -> SessionTarget:
        for item in result.events:
            event, after = item.event, _local(item.after)
            if event.kind is EventKind.BLOCKED:  # The other watch gives it.
                target = replace(target, causes=after.causes)
            elif not _is_only_in_status(item):
                work = after.work or Work()
                sent = replace(
                    SentEvent.of(event),
                    is_last=work.gone_from == NEVER,
                    ignore_background=self._watch.ignore_background,
                    is_cut_short=isinstance(event, CutShortEvent),
                )
                target = replace(after, work=replace(work, gone_from=0))
                self.unsent.append(UnsentEntry(event.at or "", sent, target))
        return target

    def _status_in(self, target: SessionTarget, state: SessionState) -> WorkStatus:
        result, work = self.result, target.work or Work()
        ended_id, is_held = self._ended_id(work, state), state.presence.is_live
        status = WorkStatus(work.is_open, ended_id, result.is_due_soon, is_held)
        for event, _ in result.events:
            active = ActiveState(SentEvent.of(event), b"")
            if event.kind is EventKind.BACKGROUND:
                status = replace(status, background=active)
            elif event.outcome is Outcome.GONE:
                unseen = replace(target, work=Work(gone_from=1))
                gone = DoneEvents(self._session, self._watch).gone(unseen, state)
                assert gone is not None and gone.event is not None
                closed = ActiveState(SentEvent.of(replace(gone.event, name=event.name)), b"")
                status = replace(status, gone=active, closed=closed)
        return status

    def _ended_id(self, work: Work, state: SessionState) -> str | None:
        if not work.is_open or state.turns.running:
            return None
        if (now := judge_present(work, state, self._watch)) is None:
            return None
        pause = now.facts.pause
        if pause.end is None or (not pause.left and (now.facts.jobs or pause.queued)):
            return None
        return new_event(self._session, EventKind.DONE, pause.end.id, None).event_id

    async def _log_move(
        self, target: SessionTarget, session_id: str, seen_at: float, *, is_live: bool
    ) -> SessionTarget:
        if (move := await self._move_to(session_id)) is None:
            return target
        work, ignore = target.work or Work(), self._watch.ignore_background
        move = replace(move, seen_at=seen_at, since=work.since, ignore_background=ignore)
        # A process that still holds this session too may leave it again, for a later waiter.
        target = replace(target, work=Work(seen_at, holder=work.holder if is_live else None))
        self.unsent.append(UnsentEntry(_LATER, move, target))
        self.has_more = True
        return target


def _turn_of(entry: LogEntry) -> str | None:
    return entry.turn_id if isinstance(entry, SentEvent) else None


def _is_only_in_status(item: PendingEvent) -> bool:
    work = _local(item.after).work or Work()
    is_background = item.event.kind is EventKind.BACKGROUND and work.is_open
    return is_background or item.event.outcome is Outcome.GONE


def _local(target: object) -> SessionTarget:
    assert isinstance(target, SessionTarget)
    return target
