"""Where a new watch begins in each session, and how the session then stands."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound
from watchd.model import STATE_CONDITIONS, Condition, Event, EventKind
from watchd.providers.base import Activity, TurnPosition
from watchd.providers.turns import Evidence
from watchd.tail.marks import Gap
from watchd.util.result_size import result_bytes
from watchd.watch import caveats, events, truncate
from watchd.watch.cursor import NEVER, SessionTarget, Target, Watch, Work, token
from watchd.watch.locate.locator import Held, SessionLocator, sessions_among
from watchd.watch.scope import ProviderScope
from watchd.watch.shared_reader import SessionObserver
from watchd.watch.sources.expected import expected_view
from watchd.watch.sources.session import unreadable, view_of
from watchd.watch.state import HOLD_SECONDS, SILENCE_SECONDS, SessionState
from watchd.watch.truncate import Json
from watchd.watch.work.events import once_opened
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.process_ends import with_holder
from watchd.watch.work.start import latest_work, work_at_arming

_MOST_LOOKS = 3
_LAST_TURN_FIELDS = (
    "turn_id",
    "outcome",
    "at",
    "inferred",
    "reason",
    "failure",
    "excerpt",
    "truncated",
    "masked",
)


class Order(NamedTuple):
    """What is to be armed, but for the targets."""

    watch: Watch
    since: str
    waits_now: bool = False
    waits: Mapping[SessionRef, SessionWaits] = {}
    masks: bool = True


class Armed(NamedTuple):
    targets: list[Target]
    views: list[Json]
    warnings: list[str]


class _Start:
    """One session as it stands at arming."""

    def __init__(self, session: SessionRef, order: Order, as_of: float) -> None:
        self.session, self._order = session, order
        watch, since = self._watch, self._since = order.watch, order.since
        self._waits = order.waits.get(session, SessionWaits())
        caveats.check_support(session, watch)
        reader = session.provider.reader(session.id)
        self.lookout = SessionObserver(session, reader)
        self.lookout.begin()
        self._is_unwritten = session.id not in session.provider.files and session.id in (
            session.provider.claimed(as_of)
        )
        openings: list[TurnPosition] = []
        if not self._is_unwritten:
            with _reading(session):
                openings = reader.seek_turn_starts(math.inf) if since == "prompt" else []
                if not openings:
                    with_jobs = any(map(watch.wants, (*STATE_CONDITIONS, Condition.DONE)))
                    reader.seek_end(with_jobs=with_jobs)
        self._tip = reader.position
        self._opening = openings[-1] if openings else TurnPosition(self._tip, None, None)
        self.lookout.observe(as_of, ask_prompts=watch.wants_blocked)
        self._work = Work()
        if watch.wants(Condition.DONE):
            with _reading(session):
                self._begin_work(has_turn=bool(openings))

    @property
    def standing(self) -> SessionState:
        return self._waits.applied_to(self.lookout.standing)

    def _begin_work(self, *, has_turn: bool) -> None:
        if self._since in ("now", "next"):
            self._confirm_pause()
            self._work = work_at_arming(self.session, self.standing, self._watch)
        elif has_turn and (found := latest_work(self.session, self.standing, self._watch)):
            self._opening = found.opening

    def _confirm_pause(self) -> None:
        """Evidence against the transcript's jobs or queue must be of the same moment as it."""
        lookout, reader = self.lookout, self.lookout.reader
        for _ in range(_MOST_LOOKS):
            pausing = self.standing.pausing
            if not (pausing and pausing.wait > 0 and (reader.turns.jobs or reader.turns.queued)):
                return
            lookout.observe(time.monotonic(), ask_prompts=self._watch.wants_blocked)
            reader.read(())
            if reader.position == self._tip:
                return
            self._tip, self._opening = reader.position, TurnPosition(reader.position, None, None)
            lookout.observe(time.monotonic(), ask_prompts=self._watch.wants_blocked)

    @property
    def seems_over(self) -> bool:
        """Whether a turn with no end record may have ended before the watch began."""
        standing = self.lookout.standing
        wants_end = self._watch.wants(Condition.TURN_END) or self._watch.wants(Condition.DONE)
        skips_end = self._since in ("now", "next") and wants_end
        if not (skips_end or (self._since == "next" and self._watch.wants(Condition.IDLE))):
            return False
        if standing.ending and standing.ending.evidence is Evidence.SILENCE:
            return standing.now - standing.written_at > SILENCE_SECONDS
        return standing.ending is not None

    @property
    def _is_over(self) -> bool:
        """Whether the evidence of such an end has held."""
        ending = self.lookout.standing.ending
        return ending is not None and ending.wait <= 0

    @property
    def is_doubtful(self) -> bool:
        return self.seems_over and not self._is_over

    def look_again(self) -> None:
        self.lookout.begin()
        with _reading(self.session):
            self.lookout.reader.read(())
        self.lookout.observe(time.monotonic(), ask_prompts=False)

    @property
    def _is_closed(self) -> bool:
        return self.standing.activity is Activity.GONE

    def target(self, places: ProviderScope) -> SessionTarget:
        position, _, previous_end_id = self._opening
        if self._since == "start":
            position, previous_end_id = b"", None
        target = places.target_of(self.session, position, previous_end_id)
        target, standing = replace(target, unwritten=self._is_unwritten), self.standing
        if self._watch.wants(Condition.DONE):
            work = self._work
            if self._is_closed:
                work = replace(work, gone_from=once_opened() if self._order.waits_now else NEVER)
            target = with_holder(replace(target, work=work), standing.presence)
        if self.lookout.reader.position != self._tip:
            return target  # It has gone on meanwhile, so whatever happened is news.
        if self.seems_over and self._is_over and standing.ending:
            target = replace(target, ended=token(standing.ending.end.id))
        for found in events.findings(self.session, standing, self._watch, self._tip):
            doubtful = found.event.kind is EventKind.IDLE and standing.ending and found.wait > 0
            if not (found.event.kind.is_state and found.imminent):
                continue
            if self._since != "next":
                target = replace(target, already=(*target.already, found.key))
            elif not doubtful:
                target = target.with_cause(found.event.kind, found.cause)
        return target

    def view(self) -> Json:
        standing = self.standing
        view = view_of(self.session, standing.state)
        if end := standing.last_end if self._is_over else standing.turns.last:
            event = events.end_event(self.session, end)
            view["last_turn"] = last_turn_of(event, masks=self._order.masks)
        return view

    def warnings(self) -> Iterator[str]:
        standing = self.standing
        over = self.seems_over and self._is_over
        finished = over or (standing.turns.last and not standing.turns.running)
        unchanged = self.lookout.reader.position == self._tip and self._since in ("now", "next")
        if finished and unchanged and self._watch.wants(Condition.TURN_END):
            yield caveats.ALREADY_ENDED
        elif unchanged and self._watch.wants(Condition.DONE):
            if self._is_closed:
                yield caveats.CLOSED_WAITING if self._order.waits_now else caveats.CLOSED
            elif self._work.is_told:
                yield caveats.ONLY_BACKGROUND
            elif finished and self._order.waits_now and not self._work.is_open:
                yield caveats.NO_WORK
        provider, session_id = self.session
        unsupported = provider.unsupported(session_id)
        is_told = Condition.EXIT not in unsupported
        yield from caveats.blind_spots(standing, self._watch, is_told=is_told)
        yield from provider.caveats(session_id, self._watch.until)
        yield from caveats.unseen_in(unsupported, self._watch)


def last_turn_of(end: Event, *, masks: bool = True) -> Json:
    event = truncate.event_json(end, "", truncate.EXCERPT_BYTES, masks=masks)
    return {key: event[key] for key in _LAST_TURN_FIELDS if key in event}


def arm(
    wanted: Sequence[SessionRef | Held | SessionLocator],
    order: Order,
    places: ProviderScope,
    as_of: float,
) -> Armed:
    """Blocks: for half a second if some evidence has to be seen twice."""
    starts = {each: _Start(each, order, as_of) for each in sessions_among(wanted)}
    if doubtful := [start for start in starts.values() if start.is_doubtful]:
        time.sleep(HOLD_SECONDS)
        for start in doubtful:
            start.look_again()
    armed, warned = Armed([], [], []), defaultdict(list)
    for each in wanted:
        if not isinstance(each, SessionLocator):
            session, process = each if isinstance(each, Held) else (each, None)
            armed.targets.append(replace(starts[session].target(places), process=process))
            armed.views.append(starts[session].view())
            for warning in starts[session].warnings():
                warned[warning].append(session.id)
        elif found := each.found:
            armed.targets.append(found)
            armed.views.append(
                _Start(places.session_of(found, as_of), order._replace(since="start"), as_of).view()
            )
        else:
            armed.targets.append(each.target)
            armed.views.append(expected_view(each.target, delay := each.delay(as_of)))
            if delay.warning:
                warned[delay.warning.removesuffix(".")].append(each.target.name)
    armed.warnings.extend(caveats.gathered(warned))
    return armed


@contextmanager
def _reading(session: SessionRef) -> Iterator[None]:
    try:
        yield
    except Gap:
        raise NotFound(f"The transcript of {session.id} has just gone. Try again.") from None
    except OSError as error:
        raise unreadable(error) from error


def fit_last_turns(armed: Armed) -> None:
    views = [view for view in armed.views if "last_turn" in view]
    turns = [view.pop("last_turn") for view in views]
    beside = [armed.views, armed.warnings, ["last_turn"] * len(views)]
    for view, turn in zip(
        views, truncate.truncate_to_fit(turns, "", beside, result_bytes()), strict=True
    ):
        view["last_turn"] = turn
