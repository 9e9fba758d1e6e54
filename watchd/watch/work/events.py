"""The events of a watch on `done`: from the turns that it passes, and from the present pause."""

import math
import time
from collections import deque
from typing import NamedTuple

from msgspec.structs import asdict, replace

from watchd import model
from watchd.discovery.registry import SessionRef
from watchd.model import Condition, Event, EventKind, Outcome, Pause, TurnEnd, TurnStart
from watchd.providers.presence import Activity
from watchd.providers.turns import Evidence
from watchd.util.text import clip
from watchd.watch import events
from watchd.watch.cursor import NEVER, SessionTarget, Watch, Work, token, unpack_id
from watchd.watch.state import SessionState
from watchd.watch.work import rules
from watchd.watch.work.effects import effects_of
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.rules import BACKGROUND_SECONDS, PauseFacts, Verdict

MAX_LISTED = 50
_LISTED_CHARACTERS = 300
_KEPT_ENDS = 256
_OPENING_SECONDS = 10.0


class CutShortEvent(Event, frozen=True):
    """A `done` of the verdict `cut_short`, which a hub keeps from waiters that had `background`."""


class WorkStep(NamedTuple):
    """A step of the work, which need not give an event."""

    after: SessionTarget
    event: Event | None = None
    #: Seconds until the step is due, if nothing changes.
    due_in: float = 0.0


class PresentVerdict(NamedTuple):
    """The verdict on the pause at the end of the transcript, and the seconds until it counts."""

    verdict: Verdict
    facts: PauseFacts
    due_in: float


def opening_deadline() -> int:
    """The ``Work.gone_from`` of a closed session that a process may be about to open."""
    return round(time.time() + _OPENING_SECONDS)


def judge_present(work: Work, state: SessionState, watch: Watch) -> PresentVerdict | None:
    """The verdict to which the open work is heading; None while a turn is running."""
    if state.present_pause is None or state.present_pause.pause.end is None:
        return None
    pause, due_in = state.present_pause
    jobs, lost = rules.own_jobs(pause.jobs, work, watch), rules.own_jobs(pause.lost, work, watch)
    is_long = True  # The time that it takes to become so goes into ``due_in``.
    facts = PauseFacts(pause, jobs, lost, is_long, state.says_busy, state.presence.one_shot)
    if (verdict := rules.judge(facts)) is Verdict.BACKGROUND:
        paused_at = min(pause.since or state.written_at, state.written_at)
        due_in = max(due_in, paused_at + BACKGROUND_SECONDS - state.now)
    return PresentVerdict(verdict, facts, max(due_in, state.leaving_for))


class DoneEvents:
    """One waiter's events for `done`. All that must outlast the wait is in ``target.work``."""

    def __init__(self, session: SessionRef, watch: Watch) -> None:
        self._session, self._watch = session, watch
        self._ends: deque[TurnEnd] = deque(maxlen=_KEPT_ENDS)

    def at_end(self, target: SessionTarget, end: TurnEnd) -> SessionTarget:
        self._ends.append(end)
        return _with_turn(target, end.id, end.started_at)

    async def at_start(
        self, target: SessionTarget, start: TurnStart, state: SessionState, waits: SessionWaits
    ) -> WorkStep:
        """Judge the pause before a turn. If that gives an event, call this again for the turn."""
        work = target.work or Work()
        if not work.is_open:
            return WorkStep(replace(target, work=rules.open_work(work, start.at)))
        others = (job for job in state.presence.other_jobs if (job.at or 0) <= (start.at or 0))
        jobs = (*others, *waits.wakes_at(start.at or 0))
        start = rules.with_evidence(start, jobs, state.job_ends)
        start = rules.within_run(start, state.presence.headless_span)
        start = rules.as_taken(start, state.presence)
        if target.message:
            work, start = rules.for_a_message(work, start)
        verdict, following = rules.judge_start(work, start, self._watch)
        if verdict is Verdict.GOES_ON or _is_unreported(verdict, work):
            return WorkStep(replace(target, work=following))
        event = await self._event(
            verdict, work, start.before, start.at, None, waits, target.position
        )
        return WorkStep(replace(target, work=rules.close_work(work, start.before.since)), event)

    def at_tip(self, target: SessionTarget, state: SessionState) -> SessionTarget:
        turn = state.turns.running
        return _with_turn(target, turn.last_entry_id, turn.started_at) if turn else target

    async def at_present(
        self, target: SessionTarget, state: SessionState, waits: SessionWaits
    ) -> WorkStep | None:
        work = target.work or Work()
        found = judge_present(work, state, self._watch) if work.is_open else None
        if found is None or found.verdict is Verdict.GOES_ON:
            return None
        verdict, pause, due_in = found.verdict, found.facts.pause, found.due_in
        if verdict is Verdict.BACKGROUND and work.background_reported:
            return None
        if due_in > 0:
            return WorkStep(target, due_in=due_in)
        if verdict is Verdict.BACKGROUND:
            following = replace(work, background_due=True, background_reported=True)
        else:
            following = rules.close_work(work, pause.since)
        if state.inferred_end and not following.is_open:
            target = replace(target, ended=token(state.inferred_end.end.id))
        if _is_unreported(verdict, work):
            return WorkStep(replace(target, work=following))
        event = await self._event(verdict, work, pause, math.inf, state, waits)
        if pause.left and (pause.headless or event.reason == Evidence.AGENT_GONE):
            following = replace(following, gone_from=NEVER)  # The event has told of that end.
        return WorkStep(replace(target, work=following), event)

    def gone(self, target: SessionTarget, state: SessionState) -> WorkStep | None:
        """The `gone` of a session whose process has ended with no work open."""
        work = target.work or Work()
        if work.is_open or state.activity is not Activity.GONE or work.gone_from == NEVER:
            return None
        event = events.new_event(
            self._session,
            EventKind.DONE,
            (Outcome.GONE, target.position, work.holder and work.holder.pid),
            state.now - state.steady_for,
            outcome=Outcome.GONE,
            reason="closed" if work.gone_from else None,
        )
        after = replace(target, work=Work(work.since, gone_from=NEVER))
        return WorkStep(after, event, max(state.hold, work.gone_from - state.now))

    async def _event(
        self,
        verdict: Verdict,
        work: Work,
        pause: Pause,
        until: float | None,
        present: SessionState | None,
        waits: SessionWaits,
        position: bytes = b"",
    ) -> Event:
        """``until`` is when the next work began. ``present`` is None for a pause in history,
        which ends at ``position``.
        """
        end = pause.end
        assert end is not None
        is_cut = verdict is Verdict.CUT_SHORT
        if end.outcome is Outcome.COMPLETED and (is_cut or waits.has_failed_after(end)):
            reason = Evidence.AGENT_GONE if is_cut else "wake_failed"
            end = replace(end, outcome=Outcome.INTERRUPTED, text="", reason=reason)
        fields = events.outcome_of(end) | {"matched": (Condition.DONE,)}
        if verdict is Verdict.BACKGROUND:
            jobs = rules.own_jobs(pause.jobs, work, self._watch)
            left = [
                model.Background(x.kind, _short(x.description), _short(x.command)) for x in jobs
            ]
            fields["background"] = tuple(left[:MAX_LISTED])
            return events.new_event(self._session, EventKind.BACKGROUND, end.id, end.at, **fields)
        until = until or pause.since or 0.0
        recent = present.turns.recent if present else ()
        begun = (x for x in (*recent, *self._ends) if work.since <= (x.started_at or -1))
        known = [x for x in begun if (x.at or 0) <= until]
        # The turn before an inherited pause is read with the rest of its own session.
        known += [] if present and present.inherited else [end]
        earlier = (SessionRef(self._session.provider, unpack_id(x)) for x in work.moved_from)
        did = await effects_of([*earlier, self._session], work.since, until, known, position)
        fields["files_changed"] = did.edited[:MAX_LISTED]
        denied = did.denied[:MAX_LISTED]
        fields["denied"] = tuple(replace(x, summary=_short(x.summary)) for x in denied)
        event = events.new_event(self._session, EventKind.DONE, end.id, pause.since, **fields)
        return CutShortEvent(**asdict(event)) if is_cut else event


def _with_turn(target: SessionTarget, end_id: str, started_at: float | None) -> SessionTarget:
    """Open work for a turn that goes on after its inferred end, and so has no new start."""
    work = target.work or Work()
    if work.is_open or token(end_id) == target.ended:
        return target
    return replace(target, work=rules.open_work(work, started_at))


def _is_unreported(verdict: Verdict, work: Work) -> bool:
    """Whether `background` has given the work's answer, to which this verdict adds nothing."""
    return work.background_reported and verdict in (Verdict.BACKGROUND, Verdict.CUT_SHORT)


def _short(text: str) -> str:
    return clip(text, _LISTED_CHARACTERS)
