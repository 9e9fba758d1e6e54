"""Where a new watch begins in each session, and what state the session is in then."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from watchd.api.events import TargetInfo, TurnInfo
from watchd.api.waits import Since
from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound
from watchd.model import Condition, Event, EventKind
from watchd.providers.presence import Activity
from watchd.providers.reading import TurnPosition
from watchd.providers.turns import Evidence
from watchd.tail.marks import Gap
from watchd.util.result_size import result_bytes
from watchd.watch import caveats, events, truncate
from watchd.watch.cursor import NEVER, SessionTarget, Target, Watch, Work, token
from watchd.watch.locate.locator import HeldSession, SessionLocator, sessions_among
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import SessionObserver
from watchd.watch.sources.expected import expected_status
from watchd.watch.sources.session import session_status, unreadable
from watchd.watch.state import HOLD_SECONDS, SILENCE_SECONDS, SessionState
from watchd.watch.work.events import opening_deadline
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import with_holder
from watchd.watch.work.start import latest_work, work_at_arming

_MOST_LOOKS = 3


class ArmOptions(NamedTuple):
    """All that arming needs, apart from the targets."""

    watch: Watch
    since: Since
    waits_now: bool = False
    waits: Mapping[SessionRef, SessionWaits] = {}
    masks: bool = True


class ArmedTargets(NamedTuple):
    """The targets of a new watch, with each one's entry in the result."""

    targets: list[Target]
    statuses: list[TargetInfo]
    warnings: list[str]


class _SessionAtArming:
    """One session as it is at arming."""

    def __init__(self, session: SessionRef, options: ArmOptions, as_of: float) -> None:
        self.session, self._options = session, options
        watch, since = self._watch, self._since = options.watch, options.since
        self._waits = options.waits.get(session, SessionWaits())
        caveats.check_reasons(session.id, session.provider.waiting.unsupported(session.id), watch)
        self.observer = SessionObserver(session)
        reader = self.observer.reader
        self.observer.begin()
        self._is_unwritten = session.id not in session.provider.files and session.id in (
            session.provider.liveness.live_session_ids(as_of)
        )
        turn_starts: list[TurnPosition] = []
        if not self._is_unwritten:
            with _translate_errors(session):
                turn_starts = reader.seek_turn_starts(math.inf) if since == "prompt" else []
                if not turn_starts:
                    reader.seek_end(with_jobs=watch.needs_jobs)
        self._tip = reader.position
        self._turn_start = turn_starts[-1] if turn_starts else TurnPosition(self._tip, None, None)
        self.observer.observe(as_of, ask_prompts=watch.wants_blocked)
        self._work = Work()
        if watch.wants(Condition.DONE):
            with _translate_errors(session):
                if since in ("now", "next"):
                    self._confirm_pause()
                    self._work = work_at_arming(session, self.state, watch)
                elif turn_starts and (found := latest_work(session, self.state, watch)):
                    self._turn_start = found.turn_start

    @property
    def state(self) -> SessionState:
        return self._waits.apply_to(self.observer.state)

    def _confirm_pause(self) -> None:
        """Read again while the agent contradicts the jobs or queue, since either may be older."""
        observer, reader = self.observer, self.observer.reader
        for _ in range(_MOST_LOOKS):
            pause = self.state.present_pause
            if not (pause and pause.due_in > 0 and (reader.turns.jobs or reader.turns.queued)):
                return
            observer.observe(time.monotonic(), ask_prompts=self._watch.wants_blocked)
            reader.read(())
            if reader.position == self._tip:
                return
            self._tip, self._turn_start = reader.position, TurnPosition(reader.position, None, None)
            observer.observe(time.monotonic(), ask_prompts=self._watch.wants_blocked)

    @property
    def seems_over(self) -> bool:
        """Whether a turn with no end record may have ended before the watch began."""
        state = self.observer.state
        wants_end = self._watch.wants(Condition.TURN_END) or self._watch.wants(Condition.DONE)
        skips_end = self._since in ("now", "next") and wants_end
        if not (skips_end or (self._since == "next" and self._watch.wants(Condition.IDLE))):
            return False
        if state.inferred_end and state.inferred_end.evidence is Evidence.SILENCE:
            return state.now - state.written_at > SILENCE_SECONDS
        return state.inferred_end is not None

    @property
    def is_over(self) -> bool:
        """Whether the evidence of such an end has held."""
        inferred_end = self.observer.state.inferred_end
        return inferred_end is not None and inferred_end.due_in <= 0

    def look_again(self) -> None:
        self.observer.begin()
        with _translate_errors(self.session):
            self.observer.reader.read(())
        self.observer.observe(time.monotonic(), ask_prompts=False)

    def target(self, scope: ProviderScope) -> SessionTarget:
        position, _, previous_end_id = self._turn_start
        if self._since == "start":
            position, previous_end_id = b"", None
        target = scope.target_of(self.session, position, previous_end_id)
        target, state = replace(target, unwritten=self._is_unwritten), self.state
        if self._watch.wants(Condition.DONE):
            is_closed = state.activity is Activity.GONE
            gone_from = opening_deadline() if self._options.waits_now else NEVER
            work = replace(self._work, gone_from=gone_from) if is_closed else self._work
            target = with_holder(replace(target, work=work), state.presence)
        if self.observer.reader.position != self._tip:
            return target  # It has been written to since, and the wait reports all of that.
        if self.seems_over and self.is_over and state.inferred_end:
            target = replace(target, ended=token(state.inferred_end.end.id))
        for found in events.state_events(self.session, state, self._watch, self._tip):
            if not (found.event.kind.is_state and found.imminent):
                continue
            is_inferred_idle = found.event.kind is EventKind.IDLE and state.inferred_end
            if self._since != "next":
                target = replace(target, already=(*target.already, found.key))
            elif not (is_inferred_idle and found.due_in > 0):
                target = target.with_cause(found.event.kind, found.cause)
        return target

    def status(self) -> TargetInfo:
        state = self.state
        status = session_status(self.session, state.summary)
        if end := state.last_end if self.is_over else state.turns.last:
            event = events.end_event(self.session, end)
            status["last_turn"] = last_turn_of(event, masks=self._options.masks)
        return status

    def warnings(self) -> Iterator[str]:
        state = self.state
        over = self.seems_over and self.is_over
        finished = over or (state.turns.last and not state.turns.running)
        unchanged = self.observer.reader.position == self._tip and self._since in ("now", "next")
        if finished and unchanged and self._watch.wants(Condition.TURN_END):
            yield caveats.ALREADY_ENDED
        elif unchanged and self._watch.wants(Condition.DONE):
            if state.activity is Activity.GONE:
                yield caveats.CLOSED_WAITING if self._options.waits_now else caveats.CLOSED
            elif self._work.background_reported:
                yield caveats.ONLY_BACKGROUND
            elif finished and self._options.waits_now and not self._work.is_open:
                yield caveats.NO_WORK
        provider, session_id = self.session
        unsupported = provider.waiting.unsupported(session_id)
        announces = Condition.EXIT not in unsupported
        yield from caveats.blind_spots(state, self._watch, announces_processes=announces)
        yield from provider.waiting.caveats(session_id, self._watch.until)
        unseen = list(caveats.unseen_in(unsupported, self._watch))
        yield from unseen
        if unseen and (because := provider.liveness.unseen_because(session_id)):
            yield because


def last_turn_of(end: Event, *, masks: bool = True) -> TurnInfo:
    event = truncate.event_info(end, "", truncate.EXCERPT_BYTES, masks=masks)
    return msgspec.convert(event, TurnInfo)  # That drops the fields of an event.


def arm(
    wanted: Sequence[SessionRef | HeldSession | SessionLocator],
    options: ArmOptions,
    scope: ProviderScope,
    as_of: float,
) -> ArmedTargets:
    """Arm each target. It blocks, for half a second if some evidence has to be seen twice."""
    starts = {each: _SessionAtArming(each, options, as_of) for each in sessions_among(wanted)}
    if doubtful := [x for x in starts.values() if x.seems_over and not x.is_over]:
        time.sleep(HOLD_SECONDS)
        for start in doubtful:
            start.look_again()
    armed, warned = ArmedTargets([], [], []), defaultdict(list)
    for each in wanted:
        if not isinstance(each, SessionLocator):
            session, process = each if isinstance(each, HeldSession) else (each, None)
            armed.targets.append(replace(starts[session].target(scope), process=process))
            armed.statuses.append(starts[session].status())
            for warning in starts[session].warnings():
                warned[warning].append(session.id)
        elif found := each.found:
            armed.targets.append(found)
            session, whole = scope.session_of(found, as_of), options._replace(since="start")
            armed.statuses.append(_SessionAtArming(session, whole, as_of).status())
        else:
            armed.targets.append(each.target)
            armed.statuses.append(expected_status(each.target, delay := each.delay(as_of)))
            if delay.warning:
                warned[delay.warning.removesuffix(".")].append(each.target.name)
    armed.warnings.extend(caveats.group_warnings(warned))
    return armed


@contextmanager
def _translate_errors(session: SessionRef) -> Iterator[None]:
    try:
        yield
    except Gap:
        raise NotFound(f"The transcript of {session.id} has just gone. Try again.") from None
    except OSError as error:
        raise unreadable(error) from error


def fit_last_turns(armed: ArmedTargets) -> None:
    """Cut the texts of the last turns until the result fits."""
    statuses = [status for status in armed.statuses if "last_turn" in status]
    turns = [status.pop("last_turn") for status in statuses]
    beside = [armed.statuses, armed.warnings, ["last_turn"] * len(statuses)]
    turns = truncate.truncate_to_fit(turns, TurnInfo, "", beside, result_bytes())
    for status, turn in zip(statuses, turns, strict=True):
        status["last_turn"] = turn
