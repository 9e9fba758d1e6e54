"""Which processes are one session's own, as against a server that runs many."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from watchd.discovery.registry import SessionRef
from watchd.errors import Ambiguous, InvalidArgument, NotAllowed, NotFound, WatchError
from watchd.model import State
from watchd.providers.kit.programs import PROGRAMS, CommandTable, command_of
from watchd.providers.presence import Activity
from watchd.store.workers import Worker
from watchd.system import kernel, processes
from watchd.system.sandbox import in_sandbox
from watchd.watch.cursor import ExpectedTarget, Process
from watchd.watch.locate.process_search import ProcessSearch
from watchd.watch.locate.workers import is_server, session_of, unprompted_session
from watchd.watch.resolve import Resolver
from watchd.watch.scope import ProviderScope
from watchd.watch.state import SessionState
from watchd.watch.work.process_ends import process_of

#: Codex's server unloads a thread about a minute after its terminal has gone.
_UNLOAD_SECONDS = 120.0


class OwnProcesses(NamedTuple):
    """What was found for a name."""

    #: None for a process that has none so far.
    session: SessionRef | None
    #: Parents come before their children.
    found: list[Process]
    #: With none found: some process may have the session all the same.
    is_unknown: bool = False
    #: Where its output goes, if `run` started it.
    log: str | None = None


def named(name: str, resolver: Resolver, scope: ProviderScope) -> OwnProcesses:
    worker = resolver.worker(name)
    if worker and worker.is_alive:
        return _of_worker(worker, session_of(worker, scope, time.monotonic()))
    if in_sandbox():
        raise NotAllowed("A sandbox hides other processes. Run this outside it, or ask the user.")
    if name.startswith("pid:"):
        return _of_process(resolver.pid_in(name), scope)
    if worker and not worker.session_id:
        return OwnProcesses(None, [])
    return _of_session(resolver.known(name), scope)


def is_stopped(session: SessionRef, scope: ProviderScope) -> bool:
    """Whether a server may still have it only because `stop` cannot make that let go of it."""
    is_recent = time.time() - scope.workers.stopped_at(session.id) < _UNLOAD_SECONDS
    return is_recent and not _among_clients(session, scope).found


def is_idle_since_stop(scope: ProviderScope, session: SessionRef, state: SessionState) -> bool:
    """Whether it counts as ended. Any client of the server may have given it work again."""
    if state.summary is not State.IDLE or not (stopped_at := scope.workers.stopped_at(session.id)):
        return False
    is_prompted = state.last_end and (state.last_end.started_at or 0) > stopped_at
    return not is_prompted and is_stopped(session, scope)


def _of_worker(worker: Worker, session: SessionRef | None) -> OwnProcesses:
    return OwnProcesses(session, _down_to_agents(worker.pid), log=worker.log)


def _of_process(pid: int, scope: ProviderScope) -> OwnProcesses:
    """It may be a script above the agent, as for a wait. Then only the agent is its own."""
    if not ((seen := processes.glimpse(pid)) and processes.is_alive(pid)):
        raise NotFound(f"There is no process {pid}. `ccwatch ps --json` lists those of sessions.")
    now = time.monotonic()
    if worker := scope.workers.of_process(pid, seen.started_at):
        return _of_worker(worker, session_of(worker, scope, now))
    held = [session for holder, session in scope.holders(now) if holder == pid]
    if command_of(pid).is_server or any(is_server(pid, each.provider) for each in held):
        raise NotAllowed(f"Process {pid} is a server that sessions share. Name one of those.")
    session = _present_session(pid, scope)
    if held or command_of(pid).program in PROGRAMS:
        return OwnProcesses(session, _down_to_agents(pid))
    if session is None:
        raise NotFound(f"Process {pid} is no agent, and has no session. See `ccwatch ps`.")
    return _of_session(session, scope)


def _of_session(session: SessionRef, scope: ProviderScope) -> OwnProcesses:
    provider, now = session.provider, time.monotonic()
    presence = provider.liveness.presence(session.id, now)
    parent = provider.details(session.id).parent_id
    if parent and presence.pid in (None, provider.liveness.presence(parent, now).pid):
        raise InvalidArgument(
            f"{session.id} is a subagent, and has no process of its own. Name {parent} instead."
        )
    worker = scope.workers.of_session(session.id)
    if presence.pid and presence.is_live and not is_server(presence.pid, provider):
        _check_is_present_session(session, presence.pid, scope)
        return OwnProcesses(
            session, _down_to_agents(presence.pid), log=worker.log if worker else None
        )
    if presence.activity is Activity.GONE:
        return OwnProcesses(session, [])
    if worker and worker.is_alive and session_of(worker, scope, now) == session:
        return _of_worker(worker, session)
    return _among_clients(session, scope)


def _check_is_present_session(session: SessionRef, holder: int, scope: ProviderScope) -> None:
    """A terminal may go on holding the sessions that it has left."""
    provider = session.provider
    held = [x.id for pid, x in scope.holders(time.monotonic()) if pid == holder and x != session]
    for other in (each for each in held if provider.details(each).parent_id is None):
        if not 0 < provider.written_at(other) < provider.written_at(session.id):
            raise Ambiguous(
                f"Process {holder} has {session.id}, and the later session {other} as well. "
                f"If you mean that process, name it as pid:{holder}.",
                candidates=[{"session_id": other}, {"session_id": session.id}],
            )


def _among_clients(session: SessionRef, scope: ProviderScope) -> OwnProcesses:
    """Asks of each of the agent's processes in that directory which session it has."""
    agent, cwd = session.provider.name, session.provider.details(session.id).cwd
    commands = CommandTable().commands(time.monotonic())
    pids = {pid for pid, each in commands.items() if each.program == agent}
    pids = {pid for pid in pids if not is_server(pid, session.provider)}
    found, is_unknown = [], agent not in PROGRAMS
    for pid in (each for each in pids if pids.isdisjoint(processes.lineage(each)[1:2])):
        if not ((seen := processes.glimpse(pid)) and seen.cwd):
            continue
        if not cwd or commands[pid].directory_from(seen.cwd) == kernel.real_path(cwd):
            own = _present_session(pid, scope)
            is_unknown |= own is None
            found += _down_to_agents(pid) if own == session else []
    return OwnProcesses(session, found, is_unknown and not found)


def _present_session(pid: int, scope: ProviderScope) -> SessionRef | None:
    """As `pid:N` would find it. None also where the evidence fits several."""
    if not (seen := processes.glimpse(pid)):
        return None
    now = time.monotonic()
    if worker := scope.workers.of_process(pid, seen.started_at):
        return session_of(worker, scope, now)
    target = ExpectedTarget("pid", os.fsencode(seen.cwd or "/"), seen.started_at, pid, time.time())
    search = ProcessSearch(target, scope, set(), {})
    with suppress(WatchError):
        held = search.find(now, needs_turn=False, latest=True)
        return held.session if held else unprompted_session(search.runs, scope, now)
    return None


def _down_to_agents(pid: int, agent: str | None = None) -> list[Process]:
    """A process with the scripts and agents below it, but not the commands that an agent runs."""
    command, process = command_of(pid), process_of(pid)
    # Only a launcher's child is the same agent. Any other is a worker with a session of its own.
    is_tool = agent is not None and not (command.program == agent and _is_launched(pid, agent))
    if process is None or command.is_server or is_tool or not processes.is_alive(pid):
        return []
    agent = command.program if command.program in PROGRAMS else None
    children = processes.children_of(pid)
    return [process, *(each for child in children for each in _down_to_agents(child, agent))]


def _is_launched(pid: int, agent: str) -> bool:
    """A launcher passes its arguments on."""
    parent = processes.lineage(pid)[1:2]
    has_same_arguments = any(command_of(x).arguments == command_of(pid).arguments for x in parent)
    return PROGRAMS[agent].has_launcher or has_same_arguments
