"""Which of Copilot's sessions a process has open, by the lock files in their folders.

A kill leaves an ``inuse.<pid>.lock`` behind, and the file names no pid namespace. So where the
``flock`` on the ``.hold`` file beside it can be seen, that decides.
"""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from watchd.model import SLOW_NEXT_TURN_SECONDS, Caller
from watchd.providers.base import Provider
from watchd.providers.copilot import typed, workspace
from watchd.providers.copilot.subagents import Subagents
from watchd.providers.kit.presence_records.liveness import RecordLiveness
from watchd.providers.kit.programs import command_of
from watchd.providers.parts.liveness import Liveness
from watchd.providers.presence import Activity, Claim, Holding, Presence
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.system.holders import lock_holders
from watchd.tail.catalog import Catalog

LOCK_NAME = re.compile(r"inuse\.([0-9]{1,9})\.lock")
_START_SLACK_SECONDS = 2.0
_HOOK_PROMPT_SECONDS = 10.0  # On a busy machine, such a prompt takes seconds to be written.
_QUEUED_SECONDS = 30.0  # How long a prompt that may be queued is waited for.
_IN_DOUBT = "the process that its lock file names seems younger than the lock"


class _Lock(NamedTuple):
    """One lock file."""

    pid: int
    made_at: float
    #: The file on which the process keeps an ``flock``, in versions that have one.
    hold: str


class CopilotLiveness(Liveness):
    """A subagent is alive while its parent is. Prompts are read from the transcript."""

    sees_exits = sees_prompts = True

    def __init__(self, provider: Provider, subagents: Subagents) -> None:
        super().__init__(os.path.join(provider.root, workspace.SESSIONS))
        self._provider, self._subagents = provider, subagents
        tops = {} if provider.is_standalone else {self.folder: 1}
        self._locked = Catalog(tops, _session_locked_by)
        #: Looking into other namespaces reads every process, and the dead stay dead.
        self._outer_pids: dict[_Lock, int | None] = {}
        self._seen_locked: set[str] = set()
        #: By session, its latest holder if that was a headless run. The transcript does not say.
        self._one_shots: dict[str, int] = {}
        self._flocks = lock_holders("copilot")
        #: The records of our extension. Their process is the extension's own, and holds nothing.
        self.extension = RecordLiveness(provider)

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        subagent = self._subagents.known.get(session_id)
        holder_id = subagent.parent_id if subagent else session_id
        seen = Presence() if self._provider.is_standalone else self._by_locks(holder_id, as_of)
        if subagent and turns and (turns.left or seen.activity is Activity.GONE):
            ended_at = turns.last.at if turns.last else None
            last_at = turns.running.last_entry_at if turns.running else ended_at
            return Presence(Activity.GONE, occasion=last_at, cues=seen.cues)
        if seen.pid and turns and not (subagent or turns.running or turns.approvals):
            return self._between_turns(session_id, seen, turns, as_of)
        request = next(iter(turns.approvals.values()), None) if turns else None
        if request is None or seen.activity is Activity.GONE:
            return seen
        return replace(seen, activity=Activity.BLOCKED, reason="permission", subagent_call=request)

    def _between_turns(
        self, session_id: str, seen: Presence, turns: Turns, as_of: float
    ) -> Presence:
        """It is busy if a hook has just given it a prompt, or the extension knows of one."""
        due_in = (turns.latest_at or 0.0) + _HOOK_PROMPT_SECONDS - time.time()
        if turns.taken and due_in > 0:
            return replace(seen, activity=Activity.BUSY).with_recheck(due_in)
        said = self.extension.presence(session_id, as_of)
        if not said.pid:
            if not seen.one_shot and self._may_have_queued(session_id, as_of):
                return replace(seen, next_turn_seconds=_QUEUED_SECONDS).with_recheck(1.0)
            return replace(seen, next_turn_seconds=SLOW_NEXT_TURN_SECONDS)
        activity = Activity.BUSY if said.activity is Activity.BUSY else seen.activity
        return replace(seen, activity=activity, cues=seen.cues | said.cues)

    def _may_have_queued(self, session_id: str, as_of: float) -> bool:
        provider = self._provider
        if time.time() - provider.written_at(session_id) > _QUEUED_SECONDS:
            return False
        self._locked.refresh(as_of)
        others = [x for key in self._locked.files for x in provider.files.get(key, ())]
        return any(
            typed.may_be_queued(provider.root, path, (each for each in others if each != path))
            for path in provider.files.get(session_id, ())[-1:]
        )

    def _by_locks(self, session_id: str, as_of: float) -> Presence:
        folder = os.path.join(self.folder, session_id)
        cues: frozenset[str | int] = frozenset({folder})
        try:
            holders = [self._holder_of(lock, as_of) for lock in _locks_in(folder)]
        except OSError as error:
            return Presence(hidden_because=f"{folder} cannot be read ({error.strerror})", cues=cues)
        if holders:
            self._seen_locked.add(session_id)
        if live := [holder.pid for holder in holders if holder.pid]:
            process = processes.glimpse(live[0])
            since = process.started_at if process else None
            one_shot = command_of(live[0]).is_headless
            if one_shot:
                self._one_shots[session_id] = live[0]
            elif self._one_shots.get(session_id) != live[0]:
                self._one_shots.pop(session_id, None)
            return Presence(
                Activity.HELD,
                pid=live[0],
                held_since=since,
                one_shot=one_shot,
                cues=cues.union(live),
            )
        if because := next(filter(None, (each.hidden_because for each in holders)), None):
            return Presence(hidden_because=because, cues=cues)
        # Old versions make no lock, so the lack of one says nothing unless one has been seen.
        if session_id not in self._seen_locked:
            return Presence(cues=cues)
        return Presence(Activity.GONE, was_one_shot=session_id in self._one_shots, cues=cues)

    def _holder_of(self, lock: _Lock, as_of: float) -> Presence:
        """It may be in a container below this one. With no pid and no reason, it has gone."""
        started_by = lock.made_at + _START_SLACK_SECONDS
        if inode := _inode_of(lock.hold):
            if pid := self._flocks.holder(lock.hold, inode, as_of):
                return Presence(pid=pid)
            # It makes the file before it locks it, and some file systems have no locks.
            is_alive = processes.life(lock.pid, started_by)
            if is_alive is not None and not (is_alive and _is_copilot(lock.pid)):
                is_hidden = self._flocks.may_be_hidden(lock.hold)
                return Presence(hidden_because=processes.HIDDEN if is_hidden else None)
        if is_alive := processes.life(lock.pid, started_by):
            return Presence(pid=lock.pid)
        if is_alive is None or processes.may_be_hidden(lock.made_at):
            return Presence(hidden_because=processes.HIDDEN)
        if processes.is_alive(lock.pid) and _is_copilot(lock.pid):  # The clock may have been set.
            return Presence(hidden_because=_IN_DOUBT)
        outer = self._outer_pids.get(lock, lock.pid)
        if outer and not processes.is_alive(outer, started_by):
            outer = self._outer_pids[lock] = processes.known_inside_as(lock.pid, started_by)
        return Presence(pid=outer)

    def _presences(self, as_of: float) -> Iterator[tuple[str, Presence]]:
        self._locked.refresh(as_of)
        return ((each, self._by_locks(each, as_of)) for each in self._locked.files)

    def holders(self, as_of: float) -> Iterator[Holding]:
        return (Holding(seen.pid, each) for each, seen in self._presences(as_of) if seen.pid)

    def live_session_ids(self, as_of: float) -> list[str]:
        return [each for each, seen in self._presences(as_of) if seen.pid or seen.hidden_because]

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """After `/new` a process has several sessions, and only the variable tells them apart."""
        named = caller.env.get("COPILOT_AGENT_SESSION_ID")
        claims = [
            Claim(ancestors.index(seen.pid), session_id, self._provider.written_at(session_id))
            for session_id, seen in self._presences(as_of)
            if seen.pid and seen.pid in ancestors
        ]
        if named and not claims:  # A sandbox hides the holder, or the command has detached.
            since = self._provider.written_at(named)
            return Claim(math.inf, named, since) if named in self._locked.files else None
        return min(
            claims, key=lambda x: (x.distance, x.session_id != named, -x.since), default=None
        )


def _session_locked_by(path: str) -> str | None:
    folder, name = os.path.split(path)
    return os.path.basename(folder) if LOCK_NAME.fullmatch(name) else None


def _locks_in(folder: str) -> list[_Lock]:
    """The oldest first. Raises OSError if the folder is there but cannot be listed."""
    locks = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for named in filter(None, map(LOCK_NAME.fullmatch, os.listdir(folder))):
            with suppress(FileNotFoundError):
                made_at = os.stat(f"{folder}/{named[0]}").st_mtime
                locks.append(_Lock(int(named[1]), made_at, f"{folder}/inuse.{named[1]}.hold"))
    return sorted(locks, key=lambda lock: lock.made_at)


def _inode_of(hold: str) -> int | None:
    """None with an old version, which takes no ``flock``."""
    with suppress(OSError):
        return os.stat(hold).st_ino
    return None


def _is_copilot(pid: int) -> bool:
    words = processes.command_line(pid)[:2]  # The program and its script.
    return any(os.path.basename(each) == "copilot" or "@github/copilot" in each for each in words)
