"""Ending a session's own processes, and the turn that a server runs for it."""

import os
import signal
import time
from collections.abc import Sequence

from watchd.api.workers import StopResult
from watchd.discovery.registry import SessionRef
from watchd.errors import NotAllowed, NotFound, Unavailable
from watchd.providers.kit.programs import PROGRAMS, command_of
from watchd.providers.reading import at_end
from watchd.store.workers import WorkerStore
from watchd.system import kernel, processes
from watchd.watch.cursor import Process
from watchd.watch.locate.workers import is_server
from watchd.watch.work.process_ends import is_alive, is_visible, process_of
from watchd.workers.own_processes import OwnProcesses

#: How long an agent has to end its commands and run its hooks, and then the kernel to kill it.
GRACE_SECONDS = 5.0
_POLL_SECONDS = 0.02
_UNKNOWN = (
    "Nothing shows which process has {}, so none was ended. If you know it, stop it as pid:N."
)


def stop(own: OwnProcesses, store: WorkerStore) -> StopResult:
    session = own.session
    if session and _is_on_server(session):
        store.note_stop(session.id)  # Or a queued message would start its next turn.
    was_forced = _end(own.found)
    result: StopResult = {
        "status": "stopped" if own.found else "not_running",
        "pids": [each.pid for each in own.found],
        "forced": was_forced,
        "warnings": [],
    }
    if session is None:
        return result
    result["session_id"] = session.id
    # The terminal goes first, since it would answer an interruption by sending its queued prompts.
    if turn_id := _turn_on_server(session):
        is_over = session.provider.liveness.interrupt(session.id, turn_id)
        if not is_over and _turn_on_server(session):  # It may have ended just then.
            ended = "Its own process was ended, but the" if own.found else "The"
            raise Unavailable(
                f"{ended} turn of {session.id} may go on in a server that other sessions share. "
                f"Open it with `ccwatch resume {session.id}`, and interrupt it there."
            )
        result["status"] = "stopped" if own.found else "interrupted"
    if own.is_unknown and not turn_id:
        raise NotFound(_UNKNOWN.format(session.id))
    if own.is_unknown:
        result["warnings"].append(_UNKNOWN.format(session.id))
    return result


def _is_on_server(session: SessionRef) -> bool:
    provider, now = session.provider, time.monotonic()
    provider.refresh(now, session.id)
    if holder := provider.liveness.presence(session.id, now).pid:
        return is_server(holder, provider)
    return _may_be_served(provider.name, provider.files.get(session.id, ()))


def _turn_on_server(session: SessionRef) -> str | None:
    if not (_is_on_server(session) and session.provider.files.get(session.id)):
        return None
    turn = at_end(session.provider.reader(session.id)).turns.running
    return turn.id if turn else None


def _may_be_served(agent: str, paths: Sequence[str]) -> bool:
    """Whether a server of that agent has the session's files open."""
    if not (agent in PROGRAMS and PROGRAMS[agent].servers):
        return False
    commands = {pid: command_of(pid) for pid in processes.visible_pids()}
    servers = (pid for pid, each in commands.items() if each.program == agent and each.is_server)
    wanted = set(map(kernel.real_path, paths))
    return any(wanted.intersection(processes.open_files(pid)) for pid in servers)


def _end(own: list[Process]) -> bool:
    """Whether it took force. Then their commands are killed too, as they can no longer do that."""
    own = [each for each in own if each.pid != os.getpid()]
    for number in (signal.SIGTERM, signal.SIGCONT):
        _send(own, number)
    if not (left := _alive_after_grace(own)):
        return False
    roots = {each.pid: each.started_by for each in left}
    tree = processes.Tree(roots, lambda pid: pid not in roots and _is_spared(pid))
    tree.look(left[0].pid)
    _send([*left, *filter(None, map(process_of, tree.pids))], signal.SIGKILL)
    if left := _alive_after_grace(left):
        raise Unavailable(
            f"Process {left[0].pid} has been killed, but has not ended. It may be waiting for a "
            "disk or a network share. Look at it with `ps`."
        )
    return True


def _is_spared(pid: int) -> bool:
    """An agent that a session has started is a session of its own."""
    return pid == os.getpid() or command_of(pid).program in PROGRAMS


def _send(targets: list[Process], number: int) -> None:
    for target in targets:
        try:
            if is_visible(target):
                processes.send_signal(target.pid, number, target.started_by)
        except PermissionError:
            raise NotAllowed(
                f"You may not end process {target.pid}. Stop it as the user who started it."
            ) from None


def _alive_after_grace(targets: list[Process]) -> list[Process]:
    give_up = time.monotonic() + GRACE_SECONDS
    while (alive := list(filter(is_alive, targets))) and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)
    return alive
