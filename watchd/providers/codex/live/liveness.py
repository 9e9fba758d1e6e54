"""Which Codex threads are loaded. A process holds a lock file for each thread that it has."""

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from watchd.model import Caller
from watchd.providers.base import Provider
from watchd.providers.codex import records
from watchd.providers.codex.actions import CodexTurns
from watchd.providers.codex.live import hook, queue
from watchd.providers.codex.live.approvals import Approvals
from watchd.providers.codex.live.open_work import OpenWork
from watchd.providers.codex.live.server import interrupt_turn
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import json_in, leading_records, newest_write
from watchd.providers.parts.liveness import Liveness
from watchd.providers.presence import Activity, Claim, Holding, Presence
from watchd.providers.turns import Turns
from watchd.system import kernel, processes
from watchd.system.holders import lock_holders
from watchd.tail.marks import Gap
from watchd.util.projects import project_of

#: Held by whichever command is starting, stopping or restarting the shared server.
_SERVER_CONTROL_LOCK = "app-server-daemon/daemon.lock"
_RESTART_POLL_SECONDS = 0.25  # The release of a lock is no change to its file.


class CodexLiveness(Liveness):
    """The lock names the process. ``OpenWork`` adds open work, and ``Approvals`` prompts."""

    sees_exits = sees_prompts = True

    def __init__(self, provider: Provider) -> None:
        super().__init__(os.path.join(provider.root, "thread-writer-locks"))
        self._provider = provider
        self._locks = lock_holders("codex")
        self._approvals = Approvals(provider)
        self._open_work = OpenWork(provider)
        self._seen_held: set[str] = set()
        self._internal: dict[str, bool] = {}

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        if self._provider.is_standalone:
            return Presence()
        seen = self._holder_of(session_id, as_of)
        if turns and self._may_be_recovered(seen, turns, as_of):
            return Presence(cues=seen.cues, recheck_after=_RESTART_POLL_SECONDS)
        if turns and turns.jobs:
            seen = self._open_work.with_ended_jobs(session_id, seen, turns)
        if seen.activity is not Activity.HELD:
            self._approvals.forget(session_id)
            return seen
        loaded_at = newest_write([self._lock_of(session_id)])
        if not isinstance(turns, CodexTurns):
            return self._approvals.with_blind_spot(seen, None, loaded_at)
        seen, subagents = self._open_work.with_subagents(seen, turns)
        seen = self._open_work.with_queue(session_id, seen, turns)
        seen = self._approvals.with_blind_spot(seen, turns.directory, loaded_at)
        if not prompts:
            return seen
        threads = {key: each for key, each in subagents.items() if isinstance(each, CodexTurns)}
        return self._approvals.with_prompts(seen, {session_id: turns, **threads}, loaded_at)

    def _holder_of(self, session_id: str, as_of: float) -> Presence:
        lock = self._lock_of(session_id)
        cues = frozenset({lock})
        try:
            status = os.stat(lock)
        except FileNotFoundError:
            if session_id in self._seen_held:
                return Presence(Activity.GONE, cues=cues)
            listed = os.path.isdir(self.folder)
            return Presence(Activity.UNLISTED if listed else Activity.UNKNOWN, cues=cues)
        except OSError as error:
            return Presence(hidden_because=f"{lock} cannot be read ({error.strerror})", cues=cues)
        pid = self._locks.holder(lock, status.st_ino, as_of)
        may_be_held = pid is None and self._may_be_held(session_id)
        if may_be_held:  # The list of locks may be older than its holder.
            pid = self._locks.holder(lock, status.st_ino, time.monotonic())
        if pid is None:
            if may_be_held:
                return Presence(hidden_because=processes.HIDDEN, cues=cues, recheck_after=1.0)
            return Presence(Activity.GONE, cues=cues)
        self._seen_held.add(session_id)
        holder = processes.glimpse(pid)
        return Presence(
            Activity.HELD,
            pid=pid,
            # A clock that is set forward moves a process's start, but not its lock file's.
            held_since=min(holder.started_at, status.st_mtime) if holder else None,
            one_shot=holder is not None and queue.is_exec(pid),
            cues=cues | {pid} if holder else cues,
            recheck_after=None if holder else 1.0,
        )

    def _may_be_recovered(self, seen: Presence, turns: Turns, as_of: float) -> bool:
        """A server that is being restarted takes up the turns that it had to cut short."""
        if not (turn := turns.current):
            return False
        has_new_holder = (seen.held_since or 0) > (turn.started_at or math.inf)
        if seen.activity is Activity.GONE or has_new_holder:
            with suppress(OSError):
                lock = os.path.join(self._provider.root, _SERVER_CONTROL_LOCK)
                return self._locks.holder(lock, os.stat(lock).st_ino, as_of) is not None
        return False

    def _may_be_held(self, thread_id: str) -> bool:
        was_seen = thread_id in self._seen_held
        return self._locks.may_be_hidden(self._lock_of(thread_id), was_seen=was_seen)

    def holders(self, as_of: float) -> Iterator[Holding]:
        return (Holding(pid, thread_id) for thread_id, pid in self._workers(as_of).items() if pid)

    def holds_for_others(self, pid: int) -> bool:
        return "app-server" in processes.command_line(pid)

    def interrupt(self, session_id: str, turn_id: str) -> bool:
        return interrupt_turn(self._provider.root, session_id, turn_id)

    def opening_dialog(self, pids: Sequence[int], directory: str) -> str | None:
        root = self._provider.root
        # Its open databases show that these are the settings that it has read.
        files = (Path(path) for pid in pids for path in processes.open_files(pid))
        if Path(kernel.real_path(root)) not in (each.parent for each in files):
            return None
        settings = hook.settings_in(root)
        folders = directory, project_of(directory)
        if not any(dig(settings, "projects", each, "trust_level") for each in folders):
            return f"Trust this folder? {directory}"
        for file in (Path(root, "hooks.json"), Path(directory, ".codex", "hooks.json")):
            keys = hook.trust_keys_in(file, json_in(str(file)))
            if any(not dig(settings, "hooks", "state", key) for key in keys):
                return f"Hooks need review: {file}"
        return None

    def live_session_ids(self, as_of: float) -> list[str]:
        return list(self._workers(as_of))

    def _workers(self, as_of: float) -> dict[str, int | None]:
        """The threads that may be held, with the holder if it is seen, but for Codex's own."""
        held = {
            thread_id: pid
            for thread_id, lock, inode in self._lock_files()
            if (pid := self._locks.holder(lock, inode, as_of)) or self._may_be_held(thread_id)
        }
        if held.keys() - self._internal.keys():
            self._provider.refresh(as_of)
        unknown = {each for each in held if self._is_internal(each) is None}
        # A file that is still empty is about to tell, and a waiter must go on watching it.
        unwritten = {each for each in unknown if each not in self._provider.files}
        # The approval reviewer is opened with its parent, and writes only once it is needed.
        opened = self._opened_by_clients() if unwritten else set()
        with_clients = {held[each] for each in opened & held.keys()}
        spare = {each for each in unwritten - opened if held[each] in with_clients}
        return {x: pid for x, pid in held.items() if not (x in spare or self._internal.get(x))}

    def _is_internal(self, thread_id: str) -> bool | None:
        """None until its first line is written."""
        if thread_id not in self._internal:
            with suppress(OSError, Gap):
                for path in self._provider.files.get(thread_id, ())[:1]:
                    for first in leading_records(path, records.parse, 1):
                        meta = first.payload or records.Payload()
                        self._internal[thread_id] = records.is_internal(meta)
        return self._internal.get(thread_id)

    def _opened_by_clients(self) -> set[str]:
        """A thread that a person opens gets a file in one of these folders at once."""
        found: set[str] = set()
        for folder in ("shell_snapshots", "tui-thread-reference-capabilities"):
            with suppress(OSError):
                found.update(x[:36] for x in os.listdir(os.path.join(self._provider.root, folder)))
        return found

    def _lock_of(self, thread_id: str) -> str:
        return os.path.join(self.folder, f"{thread_id}.lock")

    def _lock_files(self) -> Iterator[tuple[str, str, int]]:
        with suppress(OSError), os.scandir(self.folder) as locks:
            for lock in locks:
                if re.fullmatch(records.UUID, thread_id := lock.name.removesuffix(".lock")):
                    with suppress(FileNotFoundError):
                        yield thread_id, lock.path, lock.stat().st_ino

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        if caller.meta and isinstance(thread_id := caller.meta.get("threadId"), str):
            return Claim(-1, thread_id)
        if not (thread_id := caller.env.get("CODEX_THREAD_ID")):
            return None
        pid = self.presence(thread_id, as_of).pid
        distance = ancestors.index(pid) if pid and pid in ancestors else math.inf
        return Claim(distance, thread_id, newest_write([self._lock_of(thread_id)]))
