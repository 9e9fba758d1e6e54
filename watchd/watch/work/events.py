"""The events of a watch on `done`: from the turns that it passes, and from the present pause."""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import (
    Background,
    Condition,
    Denial,
    Event,
    EventKind,
    Job,
    Outcome,
    Pause,
    TurnEnd,
    TurnStart,
    clipped,
)
from watchd.providers.base import Activity, JobEnd
from watchd.providers.turns import Evidence
from watchd.watch import events
from watchd.watch.cursor import NEVER, SessionTarget, Watch, Work, token, unpack_id
from watchd.watch.state import SessionState
from watchd.watch.work.effects import effects_of, with_earlier
from watchd.watch.work.own_waits import SessionWaits
from watchd.watch.work.rules import (
    BACKGROUND_SECONDS,
    Facts,
    Verdict,
    at_start,
    closed,
    has_lost_job,
    jobs_of,
    judge,
    opened,
    with_evidence,
)

MAX_LISTED = 50
_LISTED_CHARACTERS = 300
_KEPT_ENDS = 256
_OPENING_SECONDS = 10.0


class Progress(NamedTuple):
    """A step of the work, which need not give an event."""

    after: SessionTarget
    event: Event | None = None
    #: Seconds until the step is due, if nothing changes.
    wait: float = 0.0


class Present(NamedTuple):
    verdict: Verdict
    facts: Facts
    wait: float


def once_opened() -> int:
    """As ``Work.gone_from``, for a closed session that a process may be about to open."""
    return round(time.time() + _OPENING_SECONDS)


def present(work: Work, standing: SessionState, watch: Watch) -> Present | None:
    """The verdict to which the open work is heading; None while a turn is running."""
    if standing.pausing is None or standing.pausing.pause.end is None:
        return None
    pause, wait = standing.pausing
    jobs = jobs_of(work, pause, ignore_background=watch.ignore_background)
    has_lost = has_lost_job(work, pause, ignore_background=watch.ignore_background)
    facts = Facts(pause, jobs, True, standing.says_busy, standing.presence.one_shot, has_lost)
    if (verdict := judge(facts)) is Verdict.BACKGROUND:
        paused_at = min(pause.since or standing.written_at, standing.written_at)
        wait = max(wait, paused_at + BACKGROUND_SECONDS - standing.now)
    return Present(verdict, facts, max(wait, standing.leaving_for))


class DoneEvents:
    """For one waiter. All that must outlast the wait is in the target's ``work``."""

    def __init__(self, session: SessionRef, watch: Watch) -> None:
        self._session, self._watch = session, watch
        self._ends: deque[TurnEnd] = deque(maxlen=_KEPT_ENDS)
        self._waits = SessionWaits()
        self._job_ends: Mapping[Job, JobEnd] = {}
        self._other_jobs: tuple[Job, ...] = ()

    def take_evidence(self, waits: SessionWaits, standing: SessionState) -> None:
        """For the reading that is about to be made."""
        self._waits, self._job_ends = waits, standing.job_ends
        self._other_jobs = standing.presence.other_jobs

    def at_end(self, target: SessionTarget, end: TurnEnd) -> SessionTarget:
        self._ends.append(end)
        return _with_turn(target, end.id, end.started_at)

    async def at_start(self, target: SessionTarget, start: TurnStart) -> Progress:
        """After an event, the target has yet to take in the start."""
        work, ignore = target.work or Work(), self._watch.ignore_background
        if not work.is_open:
            return Progress(replace(target, work=opened(work, start.at)))
        others = (job for job in self._other_jobs if (job.at or 0) <= (start.at or 0))
        jobs = (*others, *self._waits.wakes_at(start.at or 0))
        start = with_evidence(start, jobs, self._job_ends)
        verdict, following = at_start(work, start, ignore_background=ignore)
        if verdict is Verdict.GOES_ON or _is_unreported(verdict, work):
            return Progress(replace(target, work=following))
        event = await self._event(verdict, target, start.before, start.at, ())
        return Progress(replace(target, work=closed(work, start.before.since)), event)

    def at_tip(self, target: SessionTarget, standing: SessionState) -> SessionTarget:
        turn = standing.turns.running
        return _with_turn(target, turn.anchor, turn.started_at) if turn else target

    async def at_present(self, target: SessionTarget, standing: SessionState) -> Progress | None:
        work = target.work or Work()
        found = present(work, standing, self._watch) if work.is_open else None
        if found is None or found.verdict is Verdict.GOES_ON:
            return None
        verdict, pause, wait = found.verdict, found.facts.pause, found.wait
        if verdict is Verdict.BACKGROUND and work.is_told:
            return None
        if wait > 0:
            return Progress(target, wait=wait)
        if verdict is Verdict.BACKGROUND:
            following = replace(work, has_lingered=True, is_told=True)
        else:
            following = closed(work, pause.since)
        if standing.ending and not following.is_open:
            target = replace(target, ended=token(standing.ending.end.id))
        if _is_unreported(verdict, work):
            return Progress(replace(target, work=following))
        event = await self._event(verdict, target, pause, math.inf, standing.turns.recent)
        if pause.left and (pause.headless or event.reason == Evidence.AGENT_GONE):
            following = replace(following, gone_from=NEVER)  # The event has told of that end.
        return Progress(replace(target, work=following), event)

    def gone(self, target: SessionTarget, standing: SessionState) -> Progress | None:
        work = target.work or Work()
        if work.is_open or standing.activity is not Activity.GONE or work.gone_from == NEVER:
            return None
        event = events.new_event(
            self._session,
            EventKind.DONE,
            (Outcome.GONE, target.position, work.holder and work.holder.pid),
            standing.now - standing.steady_for,
            outcome=Outcome.GONE,
            reason="closed" if work.gone_from else None,
        )
        after = replace(target, work=Work(work.since, gone_from=NEVER))
        return Progress(after, event, max(standing.hold, work.gone_from - standing.now))

    async def _event(
        self,
        verdict: Verdict,
        target: SessionTarget,
        pause: Pause,
        until: float | None,
        recent: Sequence[TurnEnd],
    ) -> Event:
        """``until`` is when the next work began."""
        work, end = target.work or Work(), pause.end
        assert end is not None
        is_cut = verdict is Verdict.CUT_SHORT
        if end.outcome is Outcome.COMPLETED and (is_cut or self._waits.has_failed_after(end)):
            reason = Evidence.AGENT_GONE if is_cut else "wake_failed"
            end = replace(end, outcome=Outcome.INTERRUPTED, text="", reason=reason)
        fields = events.outcome_of(end) | {"matched": (Condition.DONE,)}
        if verdict is Verdict.BACKGROUND:
            jobs = jobs_of(work, pause, ignore_background=False)[:MAX_LISTED]
            left = tuple(Background(x.kind, _short(x.description), _short(x.command)) for x in jobs)
            fields["background"] = left
            return events.new_event(self._session, EventKind.BACKGROUND, end.id, end.at, **fields)
        until = until or pause.since or 0.0
        did = await effects_of(self._session, work.since, until, end, (*recent, *self._ends))
        if target.predecessor:  # The work may have begun there.
            earlier = SessionRef(self._session.provider, unpack_id(target.predecessor))
            did = await with_earlier(did, earlier, work.since, until)
        fields["files_changed"] = did.edited[:MAX_LISTED]
        fields["denied"] = tuple(Denial(x.tool, _short(x.summary)) for x in did.denied[:MAX_LISTED])
        return events.new_event(self._session, EventKind.DONE, end.id, pause.since, **fields)


def _with_turn(target: SessionTarget, end_id: str, started_at: float | None) -> SessionTarget:
    """A turn that goes on after its end was inferred has no second start, and is work again."""
    work = target.work or Work()
    if work.is_open or token(end_id) == target.ended:
        return target
    return replace(target, work=opened(work, started_at))


def _is_unreported(verdict: Verdict, work: Work) -> bool:
    """`background` gave the answer. That its commands are then left or killed adds nothing."""
    return work.is_told and verdict in (Verdict.BACKGROUND, Verdict.CUT_SHORT)


def _short(text: str) -> str:
    return clipped(text, _LISTED_CHARACTERS)
