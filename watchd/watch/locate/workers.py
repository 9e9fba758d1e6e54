"""The session of a worker that `run` has started. It blocks."""

import time
from contextlib import suppress

from watchd.discovery.registry import SessionRef
from watchd.errors import WatchError
from watchd.providers.base import Provider
from watchd.providers.kit.programs import command_of, word_of
from watchd.providers.presence import Activity
from watchd.store.workers import Worker
from watchd.watch.cursor import ExpectedTarget, SessionTarget, pack_id
from watchd.watch.locate.authors import CLOCK_SLACK_SECONDS, START_UP_SECONDS
from watchd.watch.locate.process_search import ProcessSearch
from watchd.watch.locate.recent import time_in
from watchd.watch.locate.runs import Runs
from watchd.watch.scope import ProviderScope


def is_server(pid: int, provider: Provider) -> bool:
    """Whether the process runs sessions for others, and so is no one session's own."""
    return provider.liveness.holds_for_others(pid) or command_of(pid).is_server


def session_of(worker: Worker, scope: ProviderScope, as_of: float) -> SessionRef | None:
    """The one that was noted for it, unless its process has been seen to go on to another."""
    noted = None
    if worker.provider and worker.session_id:
        noted = scope.session_of(SessionTarget(worker.provider, pack_id(worker.session_id)), as_of)
    if not worker.is_alive or (noted and not _is_left(noted, as_of)):
        return noted
    armed_at = time.time() if noted else 0.0
    target = ExpectedTarget("pid", worker.directory, worker.started_at, worker.pid, armed_at)
    with suppress(WatchError):
        return look_for(worker, ProcessSearch(target, scope, set(), {}), scope, as_of) or noted
    return noted


def note_sessions(scope: ProviderScope, as_of: float) -> None:
    """So that a name is on its worker's present session, even if nobody waits on that."""
    for worker in scope.workers.all():
        if worker.name and worker.is_alive:
            session_of(worker, scope, as_of)


def look_for(
    worker: Worker, search: ProcessSearch, scope: ProviderScope, as_of: float
) -> SessionRef | None:
    """One look, whose result is noted. It raises what ``ProcessSearch.find`` does."""
    found = search.find(as_of, needs_turn=False)
    session = found.session if found else unprompted_session(search.runs, scope, as_of)
    if session:
        scope.workers.note_session(worker, session.provider.name, session.id)
    return session


def _is_left(session: SessionRef, as_of: float) -> bool:
    activity = session.provider.liveness.presence(session.id, as_of).activity
    return activity in (Activity.GONE, Activity.UNLISTED)


def unprompted_session(runs: Runs, scope: ProviderScope, as_of: float) -> SessionRef | None:
    """The session that a shared server has opened for a terminal which was given no prompt.

    It is the one on its command line. Or it is the only empty one made since the terminal started,
    and every other terminal that may have made it is seen to have another.
    """
    own = next(iter(runs.agents), None)
    if own is None or own.is_headless:
        return None
    served = {
        session: time_in(session.id) or 0.0
        for holder, session in scope.holders(as_of)
        if session.provider.name == own.program and is_server(holder, session.provider)
    }
    if named := [each for each in served if word_of(each.id) in own.words]:
        return named[0]
    empty = [
        each
        for each, made_at in served.items()
        if made_at >= own.started_at - CLOCK_SLACK_SECONDS
        and each.id not in each.provider.files
        and not scope.workers.of_session(each.id)
    ]
    if own.names_its_work or len(empty) != 1:
        return None
    made_at = served.pop(empty[0])
    # One that was late, as after a dialog, may be that of any terminal, however old.
    earliest = made_at - START_UP_SECONDS if made_at - own.started_at <= START_UP_SECONDS else 0.0
    runs.look_at_others(None, as_of)
    rivals = [
        run.started_at
        for run in runs.seen.runs
        if run.program == own.program
        and not (run.is_own or run.is_headless or run.ended_at)
        and earliest <= run.started_at <= made_at
    ]
    theirs = [at for at in served.values() if at >= min(rivals, default=0) - CLOCK_SLACK_SECONDS]
    return empty[0] if len(theirs) >= len(rivals) else None
