"""Which of Copilot's sessions a process has open, by the lock files in their folders."""

import os
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.copilot import locks, workspace
from watchd.providers.copilot.subagents import Subagents
from watchd.providers.liveness import Liveness
from watchd.providers.presence import Activity, Claim, Holding, Presence
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.tail.catalog import Catalog


class CopilotLiveness(Liveness):
    """A subagent is alive while its parent is. Prompts are read from the transcript."""

    sees_exits = sees_prompts = True

    def __init__(self, provider: Provider, subagents: Subagents) -> None:
        super().__init__(os.path.join(provider.root, workspace.SESSIONS))
        self._provider, self._subagents = provider, subagents
        tops = {} if provider.is_standalone else {self.folder: 1}
        self._locked = Catalog(tops, _session_locked_by)
        self._holders = locks.LockHolders()
        self._seen_locked: set[str] = set()

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        subagent = self._subagents.known.get(session_id)
        holder_id = subagent.parent_id if subagent else session_id
        seen = Presence() if self._provider.is_standalone else self._by_locks(holder_id)
        if subagent and turns and (turns.left or seen.activity is Activity.GONE):
            ended_at = turns.last.at if turns.last else None
            last_at = turns.running.last_entry_at if turns.running else ended_at
            return Presence(Activity.GONE, occasion=last_at, cues=seen.cues)
        request = next(iter(turns.approvals.values()), None) if turns else None
        if request is None or seen.activity is Activity.GONE:
            return seen
        return replace(seen, activity=Activity.BLOCKED, reason="permission", subagent_call=request)

    def _by_locks(self, session_id: str) -> Presence:
        folder = os.path.join(self.folder, session_id)
        cues = frozenset({folder})
        try:
            holders = [self._holders.of(lock) for lock in locks.locks_in(folder)]
        except OSError as error:
            return Presence(hidden_because=f"{folder} cannot be read ({error.strerror})", cues=cues)
        if holders:
            self._seen_locked.add(session_id)
        if live := [holder.pid for holder in holders if holder.pid]:
            process = processes.glimpse(live[0])
            since = process.started_at if process else None
            return Presence(Activity.HELD, pid=live[0], held_since=since, cues=cues.union(live))
        if because := next(filter(None, (each.hidden_because for each in holders)), None):
            return Presence(hidden_because=because, cues=cues)
        # Old versions make no lock, so the lack of one says nothing unless one has been seen.
        gone = session_id in self._seen_locked
        return Presence(Activity.GONE if gone else Activity.UNKNOWN, cues=cues)

    def _presences(self, as_of: float) -> Iterator[tuple[str, Presence]]:
        self._locked.refresh(as_of)
        return ((each, self._by_locks(each)) for each in self._locked.files)

    def holders(self, as_of: float) -> Iterator[Holding]:
        return (Holding(seen.pid, each) for each, seen in self._presences(as_of) if seen.pid)

    def live_session_ids(self, as_of: float) -> list[str]:
        return [each for each, seen in self._presences(as_of) if seen.pid or seen.hidden_because]

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        claims = [
            Claim(ancestors.index(seen.pid), session_id, self._provider.written_at(session_id))
            for session_id, seen in self._presences(as_of)
            if seen.pid and seen.pid in ancestors
        ]
        return min(claims, key=lambda claim: (claim.distance, -claim.since), default=None)


def _session_locked_by(path: str) -> str | None:
    folder, name = os.path.split(path)
    return os.path.basename(folder) if locks.NAME.fullmatch(name) else None
