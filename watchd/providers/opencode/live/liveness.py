"""Who has a session of OpenCode's, and what it is doing.

In version 1 our plugin says all of it. In version 2 the database says whether a server is at work
on it, that server whether it waits for a person, and our plugin which terminal shows it.
"""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote
from zlib import crc32

from msgspec.structs import replace

from watchd.agents import OPENCODE_SESSION_KEY
from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.presence_records.liveness import Holder, RecordLiveness
from watchd.providers.kit.programs import command_of
from watchd.providers.opencode.live.queries import ask_about, ask_each, database_of
from watchd.providers.opencode.live.server import SharedServer, Unreachable, programs_of
from watchd.providers.opencode.live.workload import Workload, sessions_at_work, workload_of
from watchd.providers.presence import Activity, Claim, Holding, JobEnd, Presence
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.util.call_text import call_text

_POLL_SECONDS = 0.25  # Neither a request for permission nor a server's start changes the database.
_UPTAKE_SECONDS = 3.0  # What is queued and not claimed after this long is parked by an interrupt.
_RESTART_SECONDS = 60.0
_RESUME_SECONDS = 30.0  # How long a new server may take to pick up the claims that it finds.
_PRIVATE = "a private server runs it, as with `--standalone`"


class OpenCodeLiveness(RecordLiveness):
    """A session that a server has claimed is busy, whatever has become of its terminal."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider)
        #: By database.
        self._shared: dict[str, SharedServer] = {}
        #: By session, the claim and the server that has said that it runs it.
        self._confirmed: dict[str, tuple[float | None, int]] = {}
        #: By database, since when it has been seen to have clients and no server.
        self._serverless_since: dict[str, float] = {}

    def is_installed(self) -> bool:
        home, is_usual, _ = self.provider.root.rpartition("/.local/share/")
        tops = (
            f"{home if is_usual else os.path.expanduser('~')}/.config",
            os.getenv("XDG_CONFIG_HOME"),
        )
        return any(os.path.isfile(f"{top}/opencode/plugins/ccwatch.js") for top in tops if top)

    def unseen_because(self, session_id: str) -> str | None:
        return None if self.workload(session_id) else super().unseen_because(session_id)

    def holds_for_others(self, pid: int) -> bool:
        command = command_of(pid)
        return command.is_server or (
            command.program == "opencode" and "web" in command.arguments[:1]
        )

    def workload(self, session_id: str) -> Workload | None:
        if self.provider.is_standalone or self.provider.is_saved_copy:
            return None
        return ask_about(self.provider, session_id, workload_of)

    def shared_server(self, session_id: str, as_of: float) -> SharedServer | None:
        if not (database := database_of(self.provider, session_id)):
            return None
        if (known := self._shared.get(database)) and known.is_alive:
            return known
        if found := programs_of(database, as_of).shared:
            self._shared[database] = found
        return found

    def interrupt(self, session_id: str, turn_id: str) -> bool:
        server = self.shared_server(session_id, time.monotonic())
        with suppress(Unreachable):
            return server is not None and server.interrupt(session_id)
        return False

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        seen = super().presence(session_id, as_of, turns)
        if is_version_1(self.holder_of(session_id, as_of)):
            return _between_turns(seen, turns)
        if (work := self.workload(session_id)) is None:
            return seen
        # A turn does not depend on the terminal, so it may be older than the terminal's hold.
        seen = replace(seen, held_since=None, since=None)
        jobs = turns.jobs.keys() if turns else work.jobs
        if work.claimed_at or work.jobs & jobs:
            seen = self._on_server(session_id, work, seen, as_of)
        if not work.claimed_at and _has_more_to_read(work, turns):
            seen = replace(seen, activity=Activity.BUSY).with_recheck(_POLL_SECONDS)
        seen = replace(seen, ended_jobs=dict.fromkeys(jobs - work.jobs, JobEnd(math.inf)))
        may_ask = work.subagents or (work.claimed_at and (turns is None or turns.pending))
        if prompts and may_ask and seen.is_live and not seen.prompts_hidden_because:
            return self._with_request(session_id, work, seen, as_of).with_recheck(_POLL_SECONDS)
        return seen

    def _on_server(self, session_id: str, work: Workload, seen: Presence, as_of: float) -> Presence:
        """For work that a server has taken on. ``seen`` is what the terminal's record says."""
        activity = Activity.BUSY if work.claimed_at else Activity.HELD
        held = Presence(activity, since=work.claimed_at, pid=seen.pid, cues=seen.cues)
        database = database_of(self.provider, session_id) or ""
        shared = self.shared_server(session_id, as_of)
        try:
            if shared and self._runs(shared, session_id, work):
                self._serverless_since.pop(database, None)
                return replace(held, pid=seen.pid or shared.pid, cues=seen.cues | {shared.pid})
            is_starting = shared is not None and time.time() < shared.started_at + _RESUME_SECONDS
        except Unreachable as error:
            held, is_starting = replace(held, prompts_hidden_because=str(error)), True
        held = held.with_recheck(_POLL_SECONDS)
        others = programs_of(database, as_of)
        if others.private:
            # Among several, or beside a shared one that is about to resume, any could have it.
            only = others.private[0] if len(others.private) == 1 and not is_starting else None
            return replace(held, pid=seen.pid or only, prompts_hidden_because=_PRIVATE)
        if is_starting or self.workload(session_id) != work:
            return held
        if not shared and (seen.is_live or others.has_clients):
            since = self._serverless_since.setdefault(database, time.monotonic())
            if time.monotonic() < since + _RESTART_SECONDS:
                return held
        elif processes.may_be_hidden(work.claimed_at or time.time()):
            return Presence(claims_work=True, hidden_because=processes.HIDDEN, cues=seen.cues)
        else:
            self._serverless_since.pop(database, None)
        return Presence(Activity.GONE, cues=seen.cues)

    def _runs(self, server: SharedServer, session_id: str, work: Workload) -> bool:
        """A claim does not name its server. Raises ``Unreachable``."""
        claim = work.claimed_at, server.pid
        if work.claimed_at and self._confirmed.get(session_id) != claim:
            if not dig(server.get("session/active"), session_id):
                return False
            self._confirmed[session_id] = claim
        return True

    def _with_request(
        self, session_id: str, work: Workload, seen: Presence, as_of: float
    ) -> Presence:
        if (server := self.shared_server(session_id, as_of)) is None:
            return seen
        try:
            for asker in (session_id, *work.subagents):
                for route, reason in (("permission", "permission"), ("form", "question")):
                    for request in server.get_list(f"session/{quote(asker, safe='')}/{route}"):
                        return replace(
                            seen,
                            activity=Activity.BLOCKED,
                            since=None,
                            reason=reason,
                            asks=_asked_in(request),
                            occasion=crc32(repr(dig(request, "id")).encode()),
                        )
        except Unreachable as error:
            return replace(seen, prompts_hidden_because=str(error))
        return seen

    def _at_work(self, as_of: float) -> Iterator[tuple[str, Presence]]:
        if not (self.provider.is_standalone or self.provider.is_saved_copy):
            for session_id in ask_each(self.provider, sessions_at_work, as_of):
                yield session_id, self.presence(session_id, as_of)

    def holders(self, as_of: float) -> Iterator[Holding]:
        """A session at work in OpenCode 2 has both its terminal and its server."""
        yield from super().holders(as_of)
        for session_id, seen in self._at_work(as_of):
            if seen.pid and self.holds_for_others(seen.pid):
                yield Holding(seen.pid, session_id)
            elif seen.pid and (server := self._confirmed.get(session_id)):
                yield Holding(server[1], session_id)

    def live_session_ids(self, as_of: float) -> list[str]:
        at_work = (x for x, seen in self._at_work(as_of) if seen.is_live or seen.hidden_because)
        return list(dict.fromkeys([*super().live_session_ids(as_of), *at_work]))

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        """One process has many sessions, so only what it tells its child can name the caller's."""
        called_by = (caller.meta or {}).get(OPENCODE_SESSION_KEY)
        named = called_by if caller.meta is not None else caller.env.get("OPENCODE_SESSION_ID")
        if not (named and isinstance(named, str)):
            return None
        if not database_of(self.provider, named):
            return None
        holder = self.holder_of(named, as_of)
        if holder and is_version_1(holder):
            above = [index for index, pid in enumerate(ancestors) if pid == holder.pid]
        else:
            above = [index for index, pid in enumerate(ancestors) if self.holds_for_others(pid)]
        if called_by and ancestors and not above:  # Any agent's model can write that argument.
            return None
        return Claim(min(above, default=math.inf), named, self.provider.written_at(named))


def is_version_1(holder: Holder | None) -> bool:
    """Whether OpenCode 1 has the session now, or may."""
    if holder is None or not (holder.pid or holder.is_hidden):
        return False
    return holder.record.extra.get("version") == 1


def _has_more_to_read(work: Workload, turns: Turns | None) -> bool:
    """Whether a queued prompt is about to start, or the turn has ended since ``turns`` was read."""
    if work.queued_at:
        return time.time() < max(work.queued_at, work.idle_at) + _UPTAKE_SECONDS
    return bool(turns and turns.running) and time.time() < work.idle_at + _UPTAKE_SECONDS


def _between_turns(seen: Presence, turns: Turns | None) -> Presence:
    """OpenCode 1 writes a prompt before it calls itself busy, so only a later `idle` ends a turn.

    Otherwise the session is merely held, as one of several that its process may go on in.
    """
    if seen.activity is not Activity.IDLE:
        return seen
    turn = turns.running if turns else None
    has_stopped = turn is not None and (seen.since or 0.0) > (turn.last_entry_at or math.inf)
    return seen if has_stopped else replace(seen, activity=Activity.HELD)


def _asked_in(request: object) -> str:
    action, fields = text_of(dig(request, "action")), dig(request, "fields")
    if not action:
        questions = [dig(x, "description") for x in fields] if isinstance(fields, list) else []
        return text_of(questions) or text_of(dig(request, "title"))
    resources = text_of(dig(request, "resources")).removeprefix("*")
    if not resources and (arguments := dig(request, "metadata", "input")):
        return call_text(action, arguments)  # An MCP call. The transcript has only its script.
    return resources if action == "shell" else f"{action} {resources}".strip()
