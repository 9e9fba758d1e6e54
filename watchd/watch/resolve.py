"""From a SESSION argument to a session. Everything here lists folders, so it blocks."""

import errno
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace as replace_fields
from functools import lru_cache

from msgspec.structs import replace

from watchd import next_steps
from watchd.api.waits import Arm
from watchd.discovery.registry import SessionRef
from watchd.errors import Ambiguous, InvalidArgument, NotFound, Unavailable, WatchError, quoted
from watchd.model import Caller, Condition, Glimpse
from watchd.providers.base import Provider
from watchd.providers.kit.programs import is_shared_server
from watchd.store.workers import Worker
from watchd.system import kernel, processes
from watchd.system.sandbox import in_sandbox
from watchd.util.display.short_ids import MIN_PREFIX
from watchd.util.times import format_time
from watchd.watch.cursor import ExpectedTarget, Watch
from watchd.watch.locate import workers
from watchd.watch.locate.authors import START_UP_SECONDS
from watchd.watch.locate.locator import HeldSession
from watchd.watch.locate.process_search import EndedWithoutSession, ProcessSearch
from watchd.watch.nearest_agent import nearest_claim
from watchd.watch.scope import ProviderScope
from watchd.watch.sources.session import unreadable
from watchd.watch.work.process_ends import process_of

_MAX_CHARACTERS = 4096
LISTED_CANDIDATES = 20
_HEX_ID = r"(?:agent-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|agent-[0-9a-f]{7,}"
_FULL_ID = re.compile(rf"(?i)(?P<hex>{_HEX_ID})|[a-z]-(?:{_HEX_ID})|[a-z]{{3}}_[a-z0-9]{{20,}}")
_PART_OF_AN_ID = re.compile(r"(?i)(agent-)?[0-9a-f-]*[0-9][0-9a-f-]*|.*\.jsonl(\.zst)?")

#: The sessions that have a name as an anchor or, if the index may be asked, in any other way.
Aliases = Callable[[str, bool], list[SessionRef]]


class Resolver:
    """Finds the sessions that one caller names."""

    def __init__(
        self, scope: ProviderScope, caller: Caller, as_of: float, aliases: Aliases
    ) -> None:
        self._scope, self._caller, self._as_of, self._aliases = scope, caller, as_of, aliases

    def session(self, name: str, *, use_index: bool = True) -> SessionRef:
        """A session that has a transcript."""
        name = _validate_name(name)
        if name == "self":
            return self._require_transcript(self.own())
        if name.startswith("pid:"):
            return self._require_transcript(self._held_by(self.pid_in(name)).session)
        if name.startswith("cwd:"):
            raise InvalidArgument("cwd:PATH names a session that has yet to start. Add `--expect`.")
        if session := self._on_disk(name):
            return self._require_transcript(session) if self._is_unwritten(session) else session
        called = self._aliases(name, use_index and not _PART_OF_AN_ID.fullmatch(name))
        written = [each for each in called if self._has_transcript(each)]
        if session := self._only(written, name):
            return session
        if called:
            raise NotFound(
                f"{quoted(name)} is session {called[0].id}, which has no transcript. "
                f"{next_steps.READ(called[0].id)}"
            )
        raise self._not_found(name)

    def known(self, name: str) -> SessionRef:
        """As ``session``, except that its transcript may be gone, or still to come."""
        name = _validate_name(name)
        if name == "self":
            return self.own()
        if name.startswith(("pid:", "cwd:")):
            return self.session(name)
        if session := self._on_disk(name) or self._only(self._aliases(name, True), name):
            return session
        raise self._not_found(name)

    def without_search(self, name: str) -> SessionRef | None:
        """The session with that id, prefix or name, if that can be told without the index."""
        return self._on_disk(name) or self._only(self._aliases(name, False), name)

    def to_watch(
        self, name: str, request: Arm, watch: Watch
    ) -> SessionRef | HeldSession | ExpectedTarget:
        """As ``session``, except that a live or an expected session needs no transcript."""
        name = _validate_name(name)
        if (worker := self.worker(name)) and self._needs_process(worker):
            name, request = f"pid:{worker.pid}", replace_fields(request, expect=True)
        if name.startswith("pid:"):
            pid = self.pid_in(name)
            if watch.wants(Condition.DONE):
                return self._expected_work(pid, request.since)
            return self._expected_process(pid) if request.expect else self._held_by(pid)
        if request.expect and (name.startswith("cwd:") or name == "self" or is_full_id(name)):
            return self._expected(name)
        if name == "self":
            own = self.own()
            return own if self._is_unwritten(own) else self._require_transcript(own)
        return (not name.startswith("cwd:") and self._on_disk(name)) or self.session(name)

    def _expected(self, name: str) -> SessionRef | ExpectedTarget:
        if name.startswith("cwd:"):
            directory = kernel.real_path(self._caller.absolute(path := name.removeprefix("cwd:")))
            if not path or os.path.isfile(directory):
                raise InvalidArgument(
                    f"cwd: needs a directory, and {quoted(path)} is none. Try cwd:."
                )
            return ExpectedTarget("cwd", os.fsencode(directory), self._asked_at)
        session_id = self.own().id if name == "self" else name
        found = self._scope.find(session_id, self._as_of) or self._by_prefix(session_id)
        if (shape := _FULL_ID.fullmatch(session_id)) and shape["hex"]:
            session_id = session_id.lower()
        return found or ExpectedTarget("id", session_id.encode())

    def caller_session(self) -> SessionRef | None:
        caller, ancestors = self._caller, []
        if caller.pid and self._shares_pids:
            seen = caller.glimpses.get(caller.pid)
            ancestors = _lineage(caller.pid, seen) if seen else processes.lineage(caller.pid)
        claims = self._scope.ask(lambda x: [x.liveness.identify(caller, ancestors, self._as_of)])
        if not (nearest := nearest_claim(claims, caller, ancestors)):
            return None
        provider, claim = nearest
        found = self._scope.find(claim.session_id, self._as_of, provider.name)
        return found or SessionRef(provider, claim.session_id)

    def own(self) -> SessionRef:
        if session := self.caller_session():
            return session
        raise NotFound(
            "No agent's session runs this command, so there is no `self` to go by. Name a "
            "session, as SESSION or with --session; `ccwatch ps` lists the live ones. Some "
            "agents show their session only after `ccwatch install` and a restart."
        )

    @property
    def _shares_pids(self) -> bool:
        return self._caller.pid_namespace in (None, kernel.pid_namespace())

    def _on_disk(self, name: str) -> SessionRef | None:
        as_of = self._as_of
        if worker := self.worker(name):
            return self._of_worker(worker)
        session = self._scope.find(name, as_of) or self._by_path(name) or self._by_prefix(name)
        session = session or self._search(lambda each: each.ids_named(name, as_of), name)
        return session or self._unwritten(name)

    def worker(self, name: str) -> Worker | None:
        """The one that `run` gave that name. Once it has ended, a live namesake goes first."""
        if (worker := self._scope.workers.named(name)) and not worker.is_alive:
            for provider, key in self._scope.ask(lambda x: x.ids_named(name, self._as_of)):
                if provider.liveness.presence(key, self._as_of).is_live:
                    return None
        return worker

    def _of_worker(self, worker: Worker) -> SessionRef:
        if session := workers.session_of(worker, self._scope, self._as_of):
            return session
        if not worker.is_alive:
            raise EndedWithoutSession.of_worker(worker)
        raise NotFound(
            f"The worker {worker.name} has no session so far. `ccwatch wait {worker.name}` says "
            f"whether it sits at a dialog, and its output is in {worker.log}."
        )

    def _needs_process(self, worker: Worker) -> bool:
        """Whether a watch can find its session, or see it end, only through its process."""
        if not (self._shares_pids and worker.is_alive):
            return False
        session = workers.session_of(worker, self._scope, self._as_of)
        if session is None:
            return True
        liveness = session.provider.liveness
        return not liveness.sees_exits or liveness.unseen_because(session.id) is not None

    def _unwritten(self, name: str) -> SessionRef | None:
        """A live session with that prefix, which has no transcript until its first prompt."""

        def ids_in(provider: Provider) -> list[str]:
            live = provider.liveness.live_session_ids(self._as_of)
            return [each for each in live if each.startswith((name, name.lower()))]

        return self._search(ids_in, name) if len(name) >= MIN_PREFIX else None

    def _is_unwritten(self, session: SessionRef) -> bool:
        """Whether it is live, and has no transcript so far."""
        return not self._has_transcript(session) and session.id in (
            session.provider.liveness.live_session_ids(self._as_of)
        )

    def _has_transcript(self, session: SessionRef) -> bool:
        session.provider.refresh(self._as_of, session.id)
        return session.id in session.provider.files

    def _require_transcript(self, session: SessionRef) -> SessionRef:
        if not self._has_transcript(session):
            step = f" To wait for that, use `ccwatch wait on {session.id} --expect`."
            raise NotFound(
                f"Session {session.id} has no transcript yet. It gets one with its first prompt."
                f"{'' if next_steps.in_a_ui() else step}"
            )
        return session

    def pid_in(self, name: str) -> int:
        if not re.fullmatch("pid:0*[1-9][0-9]{0,8}", name):
            raise InvalidArgument(f"{quoted(name)} has no process id. Write it as pid:1234.")
        if not self._shares_pids:
            raise Unavailable(
                "The daemon runs in another pid namespace, so it cannot see that process. "
                "Set CCWATCH_NO_DAEMON=1, or name the session."
            )
        return int(name.removeprefix("pid:"))

    @property
    def _asked_at(self) -> float:
        """When the caller asked: a shell command's own start, since the daemon may be younger."""
        command = self._caller.glimpses.get(self._caller.pid or 0)
        return command.started_at if command and self._caller.meta is None else time.time()

    def _expected_process(self, pid: int) -> ExpectedTarget:
        seen = self._caller.glimpses.get(pid) or processes.glimpse(pid)
        if seen is None and in_sandbox():
            raise NotFound(
                f"A sandbox hides process {pid}, if there is one. Name the session instead."
            )
        # `worker & ccwatch wait on pid:$!` starts the two together.
        since = seen.started_at if seen else self._asked_at
        directory = (seen and seen.cwd) or self._caller.cwd or "/"
        return ExpectedTarget("pid", os.fsencode(directory), since, pid)

    def _expected_work(self, pid: int, since: str) -> ExpectedTarget:
        """The target for a watch on `done`."""
        target, now = self._expected_process(pid), self._asked_at
        has_just_started = now - target.since < START_UP_SECONDS
        is_from_now = since in ("now", "next") and not has_just_started
        return replace(target, armed_at=now if is_from_now else 0.0, from_start=since == "start")

    def _held_by(self, pid: int) -> HeldSession:
        """The session that it or its nearest descendant holds, or that other evidence shows."""
        depths = {
            session: lineage.index(pid)
            for holder, session in self._scope.holders(self._as_of)
            if pid in (lineage := processes.lineage(holder))
            and (holder == pid or not is_shared_server(holder))
        }
        nearest = [session for session in depths if depths[session] == min(depths.values())]
        if len(nearest) > 1:
            nearest = [x for x in nearest if x.provider.details(x.id).parent_id is None] or nearest
        if (held := self._only(nearest, f"pid:{pid}")) and (process := process_of(pid)):
            return HeldSession(held, process)
        if not held and processes.is_alive(pid):
            target = self._expected_process(pid)
            search = ProcessSearch(target, self._scope, set(), self._caller.glimpses)
            with suppress(EndedWithoutSession):
                if found := search.find(self._as_of):
                    return HeldSession(found.session, found.process)
        hint = "A sandbox hides other processes; name the session. " if in_sandbox() else ""
        raise NotFound(
            f"Neither process {pid} nor a descendant holds a session. {hint}"
            "If it is just starting, add `--expect`. If it has finished, see `ccwatch list`."
        )

    def _by_path(self, name: str) -> SessionRef | None:
        if "/" not in name and ".jsonl" not in name:
            return None
        path = self._caller.absolute(name)
        try:
            os.stat(path)
            owned = self._scope.registry.owner_of(path)
            session = owned or self._scope.registry.session_in(kernel.real_path(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:  # It may be a title.
                return None
            raise unreadable(error) from error
        if session is None:
            raise InvalidArgument(
                f"{quoted(path, 300)} is not a transcript of an agent that ccwatch knows. "
                "Give a session's .jsonl file, or its id."
            )
        provider = session.provider
        provider.refresh(self._as_of, None if provider.is_standalone else session.id)
        # A database may hold many sessions, or none.
        own, lodgers = provider.files.get(session.id), provider.embedded_subagents(session.id)
        held = [
            SessionRef(provider, key)
            for key, paths in provider.files.items()
            if paths == own and key not in lodgers
        ]
        return self._only(held, name) or (None if provider.is_standalone else session)

    def _by_prefix(self, name: str) -> SessionRef | None:
        if len(name) < MIN_PREFIX:
            return None
        return self._search(lambda provider: provider.ids_starting(name, self._as_of), name)

    def _search(self, ids_in: Callable[[Provider], list[str]], name: str) -> SessionRef | None:
        found: dict[str, SessionRef] = {}
        for provider, session_id in self._scope.ask(ids_in):
            found.setdefault(session_id, SessionRef(provider, session_id))
        return self._only(list(found.values()), name)

    def _only(self, sessions: list[SessionRef], name: str) -> SessionRef | None:
        if len(sessions) <= 1:
            return next(iter(sessions), None)
        written = {session: session.provider.written_at(session.id) for session in sessions}
        newest = sorted(sessions, key=written.__getitem__, reverse=True)[:LISTED_CANDIDATES]
        raise Ambiguous(
            f"{quoted(name)} fits {len(sessions)} sessions. "
            f"Give one of these ids, newest first: {', '.join(each.id for each in newest)}.",
            candidates=[
                {
                    "session_id": each.id,
                    "provider": each.provider.name,
                    "updated_at": format_time(written[each] or None),
                }
                for each in newest
            ],
        )

    def _not_found(self, name: str) -> WatchError:
        if self._scope.registry.config_error:
            return self._scope.registry.config_error
        if "@" in name and " " not in name:
            return InvalidArgument(
                f"{quoted(name)} is no session here. Only waits, `show` and commands with --hub "
                "take ID@HOST, with both its parts, on a machine that has run `ccwatch hub join`."
            )
        for fault in self._scope.errors.messages.values():
            return Unavailable(f"No session {quoted(name, 300)} was found. {fault}")
        for provider in self._scope.providers:
            if provider.unreadable:
                return unreadable(provider.unreadable[0])
        roots = ", ".join(provider.root for provider in self._scope.providers)
        return NotFound(f"There is no session {quoted(name, 300)} in {roots}. {_hint_for(name)}")


def is_full_id(name: str) -> bool:
    return bool(_FULL_ID.fullmatch(name))


def _hint_for(name: str) -> str:
    if next_steps.in_a_ui():
        return "Look for it in the list of sessions."
    if _FULL_ID.fullmatch(name):
        return "If it has yet to start, add `--expect`."
    if name.rstrip(",") in tuple(Condition):
        return "That is a condition. Give them with no spaces, as in `--until idle,blocked`."
    if re.fullmatch("[0-9]{1,7}", name):
        return (
            f"For a process, write pid:{name}. For an id, give {MIN_PREFIX} or more of its first "
            "characters. `ccwatch ps` lists the live sessions."
        )
    if len(name) < MIN_PREFIX and _PART_OF_AN_ID.fullmatch(name):
        return f"That is too short for an id. Give {MIN_PREFIX} or more of its first characters."
    return (
        f"Give an id, {MIN_PREFIX} or more of its first characters, a transcript's path, "
        "a session's name or title, an anchor, pid:N or self. `ccwatch ps` lists the live ones. "
        "To wait on a channel, use --channel."
    )


@lru_cache(maxsize=256)
def _lineage(pid: int, _seen: Glimpse) -> list[int]:
    """Cached, since an MCP server asks at every call. ``_seen`` tells a reused pid apart."""
    return processes.lineage(pid)


def _validate_name(name: str) -> str:
    if not name.strip() or len(name) > _MAX_CHARACTERS or "\0" in name:
        raise InvalidArgument(
            f"{quoted(name, 40)} cannot name a session. If it came from a variable, check that."
        )
    return name.strip()
