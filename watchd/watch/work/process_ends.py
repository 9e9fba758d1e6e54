"""Noticing that the processes behind one target have ended, where the agent does not say."""

import math
import time
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from watchd.providers.kit.programs import is_shared_server
from watchd.providers.presence import Activity, Presence
from watchd.system import kernel, processes
from watchd.tail.cues import Cue
from watchd.watch.cursor import Process, SessionTarget, Work
from watchd.watch.state import SessionState

# A headless run gives up its session before it prints its result and ends.
_LEAVING_SECONDS = 5.0


def process_of(pid: int, started_at: float | None = None) -> Process | None:
    """That process; None if it does not exist and its start is not known."""
    if started_at is None and (seen := processes.glimpse(pid)):
        started_at = seen.started_at
    if started_at is None:
        return None
    started_by = processes.lasting_start(pid, started_at + 1)
    return Process(pid, math.ceil(started_by), kernel.pid_namespace() or 0)


def is_visible(process: Process) -> bool:
    return process.namespace == (kernel.pid_namespace() or 0)


def is_alive(process: Process) -> bool:
    return is_visible(process) and processes.is_alive(process.pid, process.started_by)


def with_holder(target: SessionTarget, presence: Presence) -> SessionTarget:
    """The target, noting the process that holds its session, whose end then gives `gone`."""
    work = target.work or Work()
    if not presence.is_live:
        return target
    holder = work.holder
    if presence.pid and not (holder and holder.pid == presence.pid):
        seen = processes.status(presence.pid)
        holder = process_of(presence.pid, seen.started_by) if seen else None
    following = replace(work, holder=holder, gone_from=0)
    return target if following == work else replace(target, work=following)


class ProcessEnds:
    """Watches the processes behind one waiter's target.

    Call ``look`` before the transcript is read, and ``apply_to`` after. A process that was dead
    before the read has written all that it will.
    """

    def __init__(self) -> None:
        #: When an end was last noticed, on the monotonic clock.
        self.noticed_at = 0.0
        self._tree: processes.Tree | None = None
        self._writers: list[int] = []
        self._tree_has_ended = False
        self._holder: Process | None = None
        self._holder_has_ended = False
        self._one_shot: int | None = None

    @property
    def may_have_new_children(self) -> bool:
        return self._tree is not None and not self._tree_has_ended

    def cues(self, target: SessionTarget) -> frozenset[Cue]:
        holder = target.work.holder if target.work else None
        has_ended = holder == self._holder and self._holder_has_ended
        own = [holder.pid] if holder and is_visible(holder) and not has_ended else []
        return frozenset([*own, *self._writers, *(self._tree.pids if self._tree else ())])

    def look(self, target: SessionTarget) -> SessionTarget:
        before = self._holder_has_ended, self._tree_has_ended
        holder = target.work.holder if target.work else None
        self._holder = holder if holder and is_visible(holder) else None
        self._holder_has_ended = self._holder is not None and not is_alive(self._holder)
        if (named := target.process) and is_visible(named) and not self._tree_has_ended:
            self._tree_has_ended = bool(named.ended_at) or not self._is_any_alive(named)
        if before != (self._holder_has_ended, self._tree_has_ended):
            self.noticed_at = time.monotonic()
        if named and self._tree_has_ended and not named.ended_at:
            return replace(target, process=replace(named, ended_at=time.time()))
        return target

    def _is_any_alive(self, named: Process) -> bool:
        if named.writers:  # A command that a dead agent has left behind finishes no turn.
            self._writers = [each.pid for each in named.writers if is_alive(each)]
            return bool(self._writers)
        self._tree = self._tree or processes.Tree({named.pid: named.started_by}, is_shared_server)
        return self._tree.look(named.pid)

    def apply_to(self, state: SessionState, target: SessionTarget) -> SessionState:
        presence = state.presence
        if presence.is_live:
            self._one_shot = presence.pid if presence.one_shot else None
            return state
        is_gone, started = state.activity is Activity.GONE, state.turns.started
        ended_at = target.process.ended_at if target.process and self._tree_has_ended else None
        # A turn that began later is that of another process, which has resumed the session.
        has_ended = ended_at is not None and not (started and (started.at or 0) > ended_at)
        if has_ended or (self._holder_has_ended and (is_gone or target.unwritten)):
            if not is_gone:
                presence = Presence(Activity.GONE, failure=presence.failure, cues=presence.cues)
            return replace_fields(state, presence=presence, is_final=True)
        is_leaving = is_gone and self._holder and self._holder.pid == self._one_shot
        if is_leaving and state.steady_for < _LEAVING_SECONDS:
            left = _LEAVING_SECONDS - state.steady_for
            return replace_fields(state, leaving_for=left)
        return state
