"""What `pid:N` stands for at the time of a call. It blocks."""

import os
import time
from contextlib import suppress

from msgspec.structs import replace

from watchd.discovery.registry import SessionRef
from watchd.errors import NotFound
from watchd.model import Caller
from watchd.providers.kit.programs import is_shared_server
from watchd.system import processes
from watchd.system.sandbox import in_sandbox
from watchd.watch.cursor import ExpectedTarget
from watchd.watch.locate.authors import START_UP_SECONDS
from watchd.watch.locate.locator import HeldSession
from watchd.watch.locate.process_search import EndedWithoutSession, ProcessSearch
from watchd.watch.scope import ProviderScope
from watchd.watch.work.process_ends import process_of


def asked_at(caller: Caller) -> float:
    """When the caller asked: a shell command's own start, since the daemon may be younger."""
    command = caller.glimpses.get(caller.pid or 0)
    return command.started_at if command and caller.meta is None else time.time()


class NamedProcess:
    """The process that a caller has named as `pid:N`."""

    def __init__(self, pid: int, scope: ProviderScope, caller: Caller, as_of: float) -> None:
        self._pid, self._scope, self._caller, self._as_of = pid, scope, caller, as_of

    def expected(self) -> ExpectedTarget:
        pid, caller = self._pid, self._caller
        seen = caller.glimpses.get(pid) or processes.glimpse(pid)
        if seen is None and in_sandbox():
            raise NotFound(
                f"A sandbox hides process {pid}, if there is one. Name the session instead."
            )
        # `worker & ccwatch wait on pid:$!` starts the two together.
        since = seen.started_at if seen else asked_at(caller)
        directory = (seen and seen.cwd) or caller.cwd or "/"
        return ExpectedTarget("pid", os.fsencode(directory), since, pid)

    def expected_work(self, since: str) -> ExpectedTarget:
        """The target for a watch on `done`."""
        target, now = self.expected(), asked_at(self._caller)
        has_just_started = now - target.since < START_UP_SECONDS
        is_from_now = since in ("now", "next") and not has_just_started
        return replace(target, armed_at=now if is_from_now else 0.0, from_start=since == "start")

    def nearest_sessions(self) -> list[SessionRef]:
        """The sessions that a registry or a lock gives to it, or to its nearest descendants."""
        pid = self._pid
        depths = {
            session: lineage.index(pid)
            for holder, session in self._scope.holders(self._as_of)
            if pid in (lineage := processes.lineage(holder))
            and (holder == pid or not is_shared_server(holder))
        }
        nearest = [session for session in depths if depths[session] == min(depths.values())]
        if len(nearest) > 1:
            nearest = [x for x in nearest if x.provider.details(x.id).parent_id is None] or nearest
        return nearest

    def held(self, nearest: SessionRef | None) -> HeldSession:
        """Its session: ``nearest``, or else the one that other evidence shows."""
        pid = self._pid
        if nearest and (process := process_of(pid)):
            return HeldSession(nearest, process)
        if not nearest and processes.is_alive(pid):
            search = ProcessSearch(self.expected(), self._scope, set(), self._caller.glimpses)
            with suppress(EndedWithoutSession):
                if found := search.find(self._as_of):
                    return HeldSession(found.session, found.process)
        hint = "A sandbox hides other processes; name the session. " if in_sandbox() else ""
        raise NotFound(
            f"Neither process {pid} nor a descendant holds a session. {hint}"
            "If it is just starting, add `--expect`. If it has finished, see `ccwatch list`."
        )
