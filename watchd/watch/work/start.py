"""Finding where the work that has a session's latest turn began. It blocks."""

import math
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.model import TurnStart
from watchd.providers.reading import TurnPosition, read_entries
from watchd.watch.cursor import Watch, Work
from watchd.watch.state import SessionState
from watchd.watch.work.events import judge_present
from watchd.watch.work.rules import Verdict, as_taken, judge_start, open_work, with_evidence

_EVERY_JOB = Work(is_open=True)
# Each look reaches at least twice as far back. Work that is longer still is taken to begin there.
_MOST_LOOKS = 8
_Turn = TypeVar("_Turn", TurnPosition, TurnStart)


class WorkStart(NamedTuple):
    """A piece of work, and the position before its first turn."""

    work: Work
    turn_start: TurnPosition


def work_at_arming(session: SessionRef, state: SessionState, watch: Watch) -> Work:
    """The work that is running or queued. Any other would give an answer from before the watch."""
    start, pause = state.turns.started, state.present_pause and state.present_pause.pause
    none_open = Work(state.now)
    if pause and (pause.left or not (pause.jobs or pause.queued)):
        return none_open
    start = start and as_taken(start, state.presence)
    if start and start.before.end and _begins_work(start, watch):
        work = open_work(none_open, start.at)
    elif found := latest_work(session, state, watch):
        work = found.work
    else:
        return none_open
    if (now := judge_present(work, state, watch)) is None:
        return work
    if now.verdict is Verdict.BACKGROUND and now.due_in <= 0:
        return replace(work, background_due=True, background_reported=True)
    return work if now.facts.has_work_left else none_open


def _begins_work(start: TurnStart, watch: Watch) -> bool:
    """Whether that turn begins work, whichever work the jobs before it belong to."""
    verdict, _ = judge_start(_EVERY_JOB, start, watch)
    return start.before.end is None or verdict is not Verdict.GOES_ON


def _up_to(latest: TurnStart | None, turns: list[_Turn]) -> list[_Turn]:
    """The turns up to ``latest``; all of them if it is not among them."""
    counts = (count for count, turn in enumerate(turns, 1) if latest and turn.at == latest.at)
    return turns[: max(counts, default=len(turns))]


def latest_work(session: SessionRef, state: SessionState, watch: Watch) -> WorkStart | None:
    """Goes back to a turn that surely began work, and applies the rules from there.

    The transcript may have grown since ``state`` was taken. Those later turns do not count.
    """
    latest = state.turns.started
    reader, since = session.provider.reader(session.id), math.inf
    not_before = state.presence.held_since or 0.0
    for _ in range(_MOST_LOOKS):
        if not (turn_starts := reader.seek_turn_starts(since)):
            return None
        first_at, last_at = turn_starts[0].at or 0.0, turn_starts[-1].at or 0.0
        is_whole = len(turn_starts) == 1 or since <= first_at
        if not is_whole:
            del turn_starts[0]  # A reader that began at this turn does not know its position.
        reader.seek(turn_starts[0].position)
        starts = [with_evidence(x, (), state.job_ends) for x in read_entries(reader, TurnStart)]
        starts = [as_taken(each, state.presence) for each in starts]
        has_latest = latest is None or any(each.at == latest.at for each in starts)
        turn_starts, starts = _up_to(latest, turn_starts), _up_to(latest, starts)
        has_beginning = first_at < not_before or any(_begins_work(x, watch) for x in starts)
        if is_whole or (has_latest and has_beginning):
            break
        since = first_at - (last_at - first_at) - 1
    work = Work()
    for start in starts:
        if work.is_open and work.since >= not_before and start.before.end:
            _, work = judge_start(work, start, watch)
        else:
            work = open_work(work, start.at)
    is_last = not starts or work.since == (starts[-1].at or 0.0)
    first = next((each for each in turn_starts if (each.at or 0) >= work.since), turn_starts[-1])
    return WorkStart(work, turn_starts[-1] if is_last else first)
