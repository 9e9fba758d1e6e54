"""Reading a session for one waiter, and then the one in which its turn or terminal goes on."""

import time
from contextlib import ExitStack, suppress

import anyio
from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Outcome
from watchd.providers.presence import Activity
from watchd.providers.reading import TurnPosition, end_position
from watchd.tail.cues import Cue
from watchd.tail.marks import Gap
from watchd.tail.notify import Callback
from watchd.watch.cursor import SessionTarget, Watch, Work
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.base import PendingEvent, ReadResult
from watchd.watch.sources.session import SessionSource
from watchd.watch.subscriptions import Subscriptions
from watchd.watch.work.events import opening_deadline
from watchd.watch.work.process_ends import is_alive

# Transcripts that name each other as their continuation must not keep a wait going round.
_MOST_MOVES = 20


class FollowingSource(ExitStack):
    """A ``SessionSource`` that is exchanged for another when the watch has to follow."""

    def __init__(
        self,
        session: SessionRef,
        watch: Watch,
        scope: ProviderScope,
        subscriptions: Subscriptions,
        on_change: Callback,
    ) -> None:
        super().__init__()
        self._watch, self._scope = watch, scope
        self._subscriptions, self._on_change = subscriptions, on_change
        self._folders = subscriptions.folders(session.provider)
        self._session, self._source = session, self._open(session)
        self._moves = 0
        self._subagents: set[str] = set()
        self._is_listening = False
        self._own_cues = subscriptions.notifier.subscribe(on_change)
        self.callback(self._stop_listening)

    async def read(self, target: SessionTarget, as_of: float) -> ReadResult:
        result = await self._source.read(target, as_of)
        while self._moves < _MOST_MOVES and (moved := await self._move(result)):
            self._source.close()
            self._session = SessionRef(self._session.provider, moved.name)
            self._source, self._moves = self._open(self._session), self._moves + 1
            result = await self._source.read(moved, time.monotonic())
            result.found = moved
        if result.events and (name := self._scope.workers.name_of(self._session.id)):
            result.events = [PendingEvent(replace(x, name=name), to) for x, to in result.events]
        return result

    async def read_in_place(
        self, target: SessionTarget, as_of: float
    ) -> tuple[ReadResult, SessionTarget | None]:
        """Stays with the session, and gives the target to which ``read`` would have moved."""
        result = await self._source.read(target, as_of)
        return result, await self._move(result)

    def _open(self, session: SessionRef) -> SessionSource:
        return self.enter_context(
            SessionSource(session, self._watch, self._subscriptions, self._on_change)
        )

    async def _move(self, result: ReadResult) -> SessionTarget | None:
        """The target in the session to go on with; None to stay."""
        target, state = result.start, result.state
        assert isinstance(target, SessionTarget)
        has_news = any(item.event.outcome is not Outcome.GONE for item in result.events)
        if state is None or has_news:
            return None
        if moved_to := result.moved_to:
            return await anyio.to_thread.run_sync(self._continuation, target, moved_to)
        work, is_left = target.work or Work(), not state.presence.is_live
        # A process that reports its activity has only one session.
        may_have_others = is_left or state.activity is Activity.HELD
        awaits_work = self._watch.wants(Condition.DONE) and not work.is_open
        if not (awaits_work and may_have_others and work.holder and is_alive(work.holder)):
            self._stop_listening()
            return None
        moved, cues = await anyio.to_thread.run_sync(self._successor, target, work, is_left)
        if not moved:
            self._listen(cues)
        return moved

    def _continuation(self, target: SessionTarget, session_id: str) -> SessionTarget:
        """The new session's start. What its transcript has copied gives no events."""
        if work := target.work:
            moved_from = (*work.moved_from, target.packed_id) if work.is_open else ()
            work = replace(work, holder=None, gone_from=opening_deadline(), moved_from=moved_from)
        return replace(self._target_in(session_id, target, None), work=work, process=None)

    def _successor(
        self, target: SessionTarget, work: Work, is_left: bool
    ) -> tuple[SessionTarget | None, frozenset[Cue]]:
        """The session that the very same process has taken up, or what may come to show one."""
        provider, as_of = self._session.provider, time.monotonic()
        assert work.holder is not None
        if provider.liveness.holds_for_others(work.holder.pid):
            return None, frozenset()
        provider.refresh(as_of)
        held = {each for pid, each in provider.liveness.holders(as_of) if pid == work.holder.pid}
        ends: dict[str, TurnPosition | None] = {}
        begun: dict[str, TurnPosition] = {}
        for session_id in held - {target.name} - self._subagents:
            reader, turn_starts = provider.reader(session_id), []
            with suppress(Gap):
                turn_starts = reader.seek_turn_starts(work.since)
            if reader.details.parent_id:
                self._subagents.add(session_id)
                continue
            ends[session_id] = end_position(reader)
            if new := [each for each in turn_starts if (each.at or 0) >= work.since]:
                begun[session_id] = new[0]
        if begun:
            first = min(begun, key=lambda each: begun[each].at or 0)
            return self._target_in(first, target, begun[first]), frozenset()
        if is_left and len(ends) == 1:
            [(session_id, end)] = ends.items()
            return self._target_in(session_id, target, end), frozenset()
        paths = (path for each in ends for path in provider.files.get(each, ()))
        return None, frozenset([provider.liveness.folder, *paths])

    def _target_in(
        self, session_id: str, target: SessionTarget, turn_start: TurnPosition | None
    ) -> SessionTarget:
        position, _, ended = turn_start or TurnPosition(b"", None, None)
        session = SessionRef(self._session.provider, session_id)
        return replace(
            self._scope.target_of(session, position, ended),
            work=target.work,
            process=target.process,
            unwritten=not position,
            predecessor=target.predecessor or target.packed_id,
            message=target.message,
            message_taken=target.message_taken,
        )

    def _listen(self, cues: frozenset[Cue]) -> None:
        if cues and not self._is_listening:
            self._is_listening = True
            self._folders.listen(self._notify, self._session.id)
        if self._own_cues.follow(cues):
            self._on_change()

    def _stop_listening(self) -> None:
        self._own_cues.close()
        if self._is_listening:
            self._is_listening = False
            self._folders.leave(self._notify)

    def _notify(self) -> None:
        """Listeners are keyed by callback, so this one must differ from ``on_change``."""
        self._on_change()
