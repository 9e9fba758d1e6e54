"""Which runs may have written each session, where no process announces it. No I/O, and no clock.

The strongest evidence that fits decides:

1. A run names the session's id or file on its command line, or has the file open.
2. A run has the session's prompt on its command line.
3. A run had only just started when the session was made.
4. A run of that agent was alive in that directory when the turn began.

A headless run writes one session, and any run makes one as it starts. So a run that is the only
possible author of such a session is no author of another.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from watchd.watch.locate.runs import Run

START_UP_SECONDS = 10.0
CLOCK_SLACK_SECONDS = 0.02


class SessionFacts(NamedTuple):
    """What is known of a session."""

    id: str
    agent: str
    #: Its id and the paths of its files, as words of a command line.
    names: frozenset[bytes]
    #: The same for the prompt of the turn in question.
    prompt: bytes | None
    #: When that turn began.
    at: float
    made_at: float | None


def possible_authors(
    sessions: Sequence[SessionFacts], runs: Sequence[Run], *, is_last_look: bool
) -> dict[str, list[Run]]:
    """The possible authors of each session, by its id. ``Run.program`` must name an agent."""
    found = {each.id: _possible(each, runs, is_last_look=is_last_look) for each in sessions}
    for _ in sessions:
        for session in sessions:
            others = [each for each in sessions if each is not session]
            free = [run for run in found[session.id] if not _is_busy(run, session, others, found)]
            found[session.id] = free or found[session.id]
    return found


def with_unwritten(
    sessions: Sequence[SessionFacts], unwritten: Sequence[SessionFacts], runs: Sequence[Run]
) -> list[SessionFacts]:
    """The sessions, with those unwritten ones that the runs here can have made.

    Their directory is unknown, so they count only if there is a run for every one of them.
    """
    at_start = [
        each
        for each in (*sessions, *unwritten)
        if any(run.program == each.agent and _was_starting(run, each) for run in runs)
    ]
    made, started = Counter(each.agent for each in at_start), Counter(run.program for run in runs)
    fitting = (x for x in unwritten if x in at_start and made[x.agent] <= started[x.agent])
    return [*sessions, *fitting]


def _possible(session: SessionFacts, runs: Sequence[Run], *, is_last_look: bool) -> list[Run]:
    alive = [
        run
        for run in runs
        if run.program == session.agent
        and run.started_at - CLOCK_SLACK_SECONDS <= session.at <= (run.ended_at or session.at)
    ]
    if named := [run for run in alive if run.words & session.names]:
        return named
    starting = [run for run in alive if _was_starting(run, session)]
    if prompted := [run for run in alive if session.prompt in run.words]:
        # Until it has a session of its own, a run whose prompt is unknown may have had the same.
        unknown = [run for run in starting or alive if run.hides_prompt and not is_last_look]
        return ([run for run in prompted if run in starting] or prompted) + unknown
    has_another_prompt = all(run.is_headless and run.words for run in starting)
    return alive if has_another_prompt else starting


def _was_starting(run: Run, session: SessionFacts) -> bool:
    made_after = (session.made_at or 0.0) - run.started_at
    return -CLOCK_SLACK_SECONDS <= made_after <= START_UP_SECONDS


def _is_busy(
    run: Run, session: SessionFacts, others: Sequence[SessionFacts], found: dict[str, list[Run]]
) -> bool:
    """Whether another session is the one that it wrote."""
    for other in others:
        both_at_start = _was_starting(run, session) and _was_starting(run, other)
        if not (run.is_headless or both_at_start) or run not in found[other.id]:
            continue
        has_that_prompt = other.prompt in run.words and session.prompt not in run.words
        if has_that_prompt or found[other.id] == [run]:
            return True
    return False
