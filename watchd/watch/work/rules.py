"""Where one piece of work ends. specs/done.md has the same table. No I/O, and no clock.

Work is one turn or several. Each time that a turn has ended, the first rule that fits the pause
says whether the work goes on. The same rules judge a pause in history, where the next turn's start
shows how long it lasted, and the pause at the end of the transcript, where the clock does.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import Job, Pause, TurnStart
from watchd.providers.presence import JobEnd, Presence
from watchd.watch.cursor import Watch, Work

BACKGROUND_SECONDS = 30.0
#: A turn counts as queued only if it starts this much before a live wait stops looking out for
#: one, so that a replay finds what the live wait found.
_REPLAY_MARGIN_SECONDS = 0.05


class Verdict(Enum):
    """What a pause means for the open work."""

    GOES_ON = auto()
    BACKGROUND = auto()
    DONE = auto()
    #: The process ended with some of the work unfinished.
    CUT_SHORT = auto()


class PauseFacts(NamedTuple):
    """What the rules ask about a pause."""

    pause: Pause
    #: The jobs of this work that hold it up.
    jobs: tuple[Job, ...]
    #: The jobs of this work that died unfinished.
    lost: tuple[Job, ...]
    #: Only commands and timers have been left for ``BACKGROUND_SECONDS``.
    is_long: bool
    #: More of the work is known to come: the agent says so, or its next turn shows it.
    more_comes: bool
    #: A headless process that ends with its work is still alive.
    run_goes_on: bool = False

    @property
    def has_work_left(self) -> bool:
        return bool(self.jobs) or self.pause.queued

    @property
    def is_over(self) -> bool:
        return not (self.has_work_left or self.more_comes)


class Rule(NamedTuple):
    """One row of the table."""

    name: str
    fits: Callable[[PauseFacts], bool]
    verdict: Verdict


RULES = (
    Rule("run", lambda f: f.run_goes_on, Verdict.GOES_ON),
    Rule("unfinished", lambda f: f.pause.left and f.has_work_left, Verdict.CUT_SHORT),
    Rule("lost", lambda f: bool(f.lost) and f.is_over, Verdict.CUT_SHORT),
    Rule("left", lambda f: f.pause.left, Verdict.DONE),
    Rule("queued", lambda f: f.pause.queued, Verdict.GOES_ON),
    Rule("more", lambda f: f.more_comes, Verdict.GOES_ON),
    Rule("agents", lambda f: not all(job.may_never_end for job in f.jobs), Verdict.GOES_ON),
    Rule("nothing", lambda f: not f.jobs, Verdict.DONE),
    Rule("lingering", lambda f: f.is_long and not f.pause.headless, Verdict.BACKGROUND),
    Rule("commands", lambda f: True, Verdict.GOES_ON),
)


def judge(facts: PauseFacts) -> Verdict:
    return next(rule.verdict for rule in RULES if rule.fits(facts))


def own_jobs(jobs: Iterable[Job], work: Work, watch: Watch) -> tuple[Job, ...]:
    """The jobs that count for that work. Earlier work's never do, and undated ones do."""
    own = (job for job in jobs if job.at is None or job.at >= work.since)
    return tuple(job for job in own if not (watch.ignore_background and job.may_never_end))


def open_work(work: Work, at: float | None) -> Work:
    return Work(at or 0.0, is_open=True, holder=work.holder)


def close_work(work: Work, at: float | None) -> Work:
    return Work(at or work.since, holder=work.holder)


def with_evidence(start: TurnStart, others: Iterable[Job], ends: Mapping[Job, JobEnd]) -> TurnStart:
    """A pause in history, with what is known of its jobs from outside the transcript."""
    pause, at = start.before, start.at or 0
    ended = {job: ends[job] for job in pause.jobs if job in ends and ends[job].at <= at}
    jobs = (*(job for job in pause.jobs if job not in ended), *others)
    lost = tuple(job for job, end in ended.items() if end.is_lost)
    return replace(start, before=replace(pause, jobs=jobs, lost=lost))


def for_a_message(work: Work, start: TurnStart) -> tuple[Work, TurnStart]:
    """What to judge, so that the answer to another's prompt is not taken for a message's.

    A queued prompt does not prolong the work, and any prompt ends a wait for its commands.
    """
    pause = replace(start.before, queued=False, records_queue=True)
    is_over = work.background_due or start.trigger is None
    return replace(work, background_due=is_over), replace(start, before=pause)


def within_run(start: TurnStart, span: tuple[float, float] | None) -> TurnStart:
    """Between two turns of one headless run, the second counts as queued."""
    earlier = start.before.end and start.before.end.started_at
    if span and earlier and start.at and span[0] <= earlier <= start.at <= span[1]:
        return replace(start, before=replace(start.before, queued=True))
    return start


def as_taken(start: TurnStart, presence: Presence) -> TurnStart:
    """A turn counts as queued by when the agent took its prompt, however late that was written."""
    pause, earlier = start.before, bisect_right(presence.prompts_taken_at, start.at or 0.0)
    taken_at = presence.prompts_taken_at[earlier - 1] if earlier else 0.0
    if not (pause.since and pause.since < taken_at):
        return start
    if taken_at - pause.since <= _queued_within(pause) or presence.was_busy_at(taken_at):
        return replace(start, before=replace(pause, queued=True))
    return start


def _queued_within(pause: Pause) -> float:
    return pause.next_turn_seconds - _REPLAY_MARGIN_SECONDS


def judge_start(work: Work, start: TurnStart, watch: Watch) -> tuple[Verdict, Work]:
    """What the pause before a turn meant for the open work, and the work that has that turn."""
    pause, cause = start.before, start.trigger
    lasted = start.at - pause.since if start.at and pause.since else None
    is_long = lasted is not None and lasted >= BACKGROUND_SECONDS
    # A pause far below zero shows that the clock was put back, and says nothing of a queue.
    is_brief = lasted is not None and abs(lasted) <= _queued_within(pause)
    was_queued = is_brief and not pause.records_queue
    is_set_off = cause is not None and bool(own_jobs([cause], work, watch))
    if work.background_reported:
        pause = replace(pause, headless=False)
    jobs, lost = own_jobs(pause.jobs, work, watch), own_jobs(pause.lost, work, watch)
    facts = PauseFacts(pause, jobs, lost, is_long or work.background_due, was_queued or is_set_off)
    if pause.end and (verdict := judge(facts)) is not Verdict.GOES_ON:
        return verdict, open_work(work, start.at)
    lingered = judge(facts._replace(more_comes=False)) is Verdict.BACKGROUND
    since = min(work.since, start.at or work.since)  # The clock may have been put back.
    following = replace(work, since=since, background_due=work.background_due or lingered)
    return Verdict.GOES_ON, following
