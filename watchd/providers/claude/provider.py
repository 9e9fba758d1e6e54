"""Where Claude Code keeps its sessions, and which of them are alive."""

import glob
import math
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec.structs import replace

from watchd.model import Caller, Condition, ToolCall
from watchd.providers.base import (
    Activity,
    Asker,
    Claim,
    Closed,
    Holding,
    Presence,
    Reader,
    Unwakeable,
    Waker,
)
from watchd.providers.claude import calls, records
from watchd.providers.claude.decoder import ClaudeDecoder
from watchd.providers.claude.export import ClaudeFiles, slug_of
from watchd.providers.claude.live import dialogs, inbox, terminals
from watchd.providers.claude.live.presence import Holders, is_one_shot
from watchd.providers.claude.live.registry import Entry, Life, Registry
from watchd.providers.claude.reader import ClaudeReader
from watchd.providers.claude.teams import Teams
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import (
    FileProvider,
    globs_in,
    leading_records,
    merged,
    newest_write,
)
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.tail.catalog import Catalog
from watchd.tail.marks import Gap
from watchd.tail.records import embedded_json

_SUBAGENT = "agent-"
_LAYOUT = re.compile(r"(.+)/projects/[^/]+/(?:[^/]+/subagents/(?:[^/]+/){0,2})?([^/]+)\.jsonl")
_PARENT = re.compile(r"/([^/]+)/subagents/")
_CLOSE_SECONDS = 2.0
_TAIL_BYTES = 256 << 10
_PARENT_ASKS = "Claude Code shows a subagent's prompts as those of its parent"


class Claude(FileProvider):
    name = "claude"
    title = "Claude Code"
    transcript_folders = ("projects",)
    free_wait = "run `ccwatch wait CURSOR` with Bash's run_in_background and end your turn"
    sandbox_setting = 'add "{folder}" to sandbox.filesystem.allowWrite in Claude Code\'s settings'
    prompt_flag = "--"
    root_variable = "CLAUDE_CONFIG_DIR"
    decoder = ClaudeDecoder

    def __init__(self, root: str, standalone_id: str | None = None) -> None:
        super().__init__(root, standalone_id)
        self.registry = Registry(os.path.join(root, "sessions"))
        # Listing every session's folder is slow, so it waits until a subagent is asked for.
        self._subagents = Catalog({os.path.join(root, "projects"): 5}, _subagent_id)
        self._wants_subagents = False
        teams = Teams(os.path.join(root, "teams"))
        self._holders = Holders(self.registry, teams, self._catalog)

    def _new_catalog(self) -> Catalog:
        return Catalog({os.path.join(self.root, "projects"): 1}, _session_id)

    @classmethod
    def owner_of(cls, path: str) -> tuple[str, str] | None:
        found = _LAYOUT.fullmatch(path)
        return (found[1], found[2]) if found else None

    @classmethod
    def of_standalone_file(cls, path: str) -> tuple[Self, str] | None:
        if not any(record.session_id for record in leading_records(path, records.parse, 50)):
            return None
        session_id = os.path.basename(path).partition(".jsonl")[0]
        return cls(path, session_id), session_id

    def refresh(self, as_of: float, session_id: str | None = None) -> None:
        super().refresh(as_of)
        if session_id and session_id.startswith(_SUBAGENT) and not self.is_standalone:
            self._subagents.refresh(as_of)
            self._wants_subagents = True

    def reader(self, session_id: str) -> Reader:
        parts = partial(self._existing_parts, session_id)
        return ClaudeReader(parts, partial(self.sidecar_details, session_id))

    def refresh_all(self, as_of: float) -> None:
        self.refresh(as_of, _SUBAGENT)

    @property
    def files(self) -> Mapping[str, tuple[str, ...]]:
        if not self._wants_subagents:
            return super().files
        return merged(super().files, self._subagents.files)

    @property
    def live_folder(self) -> str:
        return self.registry.folder

    @property
    def all_folders(self) -> frozenset[str]:
        return self._subagents.folders

    def folders_for(self, session_id: str) -> frozenset[str]:
        return self._subagents.folders if session_id.startswith(_SUBAGENT) else self.folders

    def ids_starting(self, prefix: str, as_of: float) -> list[str]:
        found = super().ids_starting(prefix := prefix.lower(), as_of)
        if not found and re.fullmatch("[0-9a-f]+", prefix):
            return super().ids_starting(_SUBAGENT + prefix, as_of)
        return found

    def ids_named(self, name: str, as_of: float) -> list[str]:
        named = (x for x in self.registry.listing(as_of).entries if x.entry.name == name)
        if live := [x.entry.session_id for x in named if x.life is Life.ALIVE and x.entry.is_open]:
            return live
        self.refresh(as_of)
        return [found for found, paths in super().files.items() if name in map(_given_name, paths)]

    def memory_patterns(self, directory: str | None) -> Iterable[str]:
        if directory is None:
            return globs_in(self.root, "CLAUDE.md", "memory/*.md", "projects/*/memory/*.md")
        own = os.path.join(self.root, "projects", slug_of(directory))
        names = "CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", "memory/*.md"
        return *globs_in(directory, *names), *globs_in(own, "memory/*.md")

    def resume_command(self, session_id: str, *, fork: bool = False) -> Sequence[str]:
        return "claude", "--resume", session_id, *(["--fork-session"] if fork else [])

    def session_files(self) -> ClaudeFiles:
        return ClaudeFiles(self)

    def subagents_wrote_at(self, session_id: str, jobs: Collection[str]) -> float:
        return newest_write(self._subagent_files(session_id))

    def subagent_ids(self, session_id: str, name: str, as_of: float) -> Iterable[str]:
        if "@" in name:
            return filter(None, [self._holders.session_of_teammate(name, as_of)])
        if name != calls.ANY_SUBAGENT and not name.startswith(calls.WORKFLOW_RUN):
            return [name]
        folder = "subagents" if name == calls.ANY_SUBAGENT else name
        paths = (x for x in self._subagent_files(session_id) if x.split("/")[-2] == folder)
        return filter(None, map(_subagent_id, paths))

    def _subagent_files(self, session_id: str) -> Iterator[str]:
        for path in self.files.get(session_id, ()):
            folder = glob.escape(path.removesuffix(".jsonl"))
            yield from glob.glob(f"{folder}/subagents/**/{_SUBAGENT}*.jsonl", recursive=True)

    def unsupported(self, session_id: str) -> Mapping[Condition, str]:
        return {}

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        if session_id.startswith(_SUBAGENT):
            return self._subagent_presence(session_id, as_of)
        if self.is_standalone:
            return Presence()
        seen = self._holders.presence(session_id, as_of, turns)
        if turns and prompts and seen.reason == "permission":
            return replace(seen, subagent_call=self._subagent_call(session_id, turns, seen.since))
        return seen

    def _subagent_call(self, session_id: str, turns: Turns, since: float | None) -> ToolCall | None:
        """The registry does not say who asks. It is whoever last made a call before the prompt."""
        own_at = max((call.at or 0 for call in turns.pending), default=0)
        calls = [
            call
            for path in self._subagent_files(session_id)
            if not _is_finished(path)
            and (call := Claude(path, _SUBAGENT).pending_call(_SUBAGENT))
            and own_at < (call.at or 0) <= (since or math.inf)
        ]
        return max(calls, key=lambda call: call.at or 0, default=None)

    def _subagent_presence(self, session_id: str, as_of: float) -> Presence:
        path = next(iter(self.files.get(session_id, ())), "")
        parent = _PARENT.search(path)
        seen = self.presence(parent[1], as_of) if parent else Presence()
        cues = seen.cues | {_meta_of(path)} if path else seen.cues
        if _is_finished(path):
            return Presence(Activity.GONE, cues=cues)
        if seen.activity in (Activity.BUSY, Activity.BLOCKED, Activity.BACKGROUND):
            return Presence(
                Activity.HELD, pid=seen.pid, prompts_hidden_because=_PARENT_ASKS, cues=cues
            )
        return replace(
            seen, claims_work=False, successor_id=None, name=None, one_shot=False, cues=cues
        )

    def holders(self, as_of: float) -> Iterator[Holding]:
        return self._holders.holdings(as_of)

    def opening_dialog(self, pids: Sequence[int], directory: str) -> str | None:
        return dialogs.opening_dialog(self.root, pids, directory)

    def claimed(self, as_of: float) -> list[str]:
        listed = (x for x in self.registry.listing(as_of).entries if x.entry.is_open)
        held = [x.entry.session_id for x in listed if x.life is not Life.DEAD]
        return list(dict.fromkeys(held + [x.session_id for x in self._holders.teammates(as_of)]))

    def terminal_of(self, session_id: str, caller: Caller, as_of: float) -> str | None:
        entry = terminals.of_caller(self.registry.listing(as_of), session_id, caller)
        return terminals.name_of(entry) if entry else None

    def session_in(self, terminal: str, session_id: str, as_of: float) -> str:
        if entry := terminals.named(self.registry.listing(as_of), terminal):
            return entry.session_id
        return self._turns_of(session_id).moved_to or session_id  # As after /background.

    def _turns_of(self, session_id: str) -> Turns:
        reader = self.reader(session_id)
        with suppress(Gap, OSError):
            reader.seek_end()
        return reader.turns

    def waker(self, session_id: str, asker: Asker, as_of: float) -> Waker:
        if session_id.startswith(_SUBAGENT):
            raise Unwakeable("a subagent ends with its turn", inbox.IN_THE_FOREGROUND)
        holder = terminals.to_wake(self.registry.listing(as_of), session_id, asker.terminal)
        if holder is None:
            raise Closed("no running Claude Code is seen to have it", inbox.IN_THE_FOREGROUND)
        tail = b"".join(map(_tail, self.files.get(session_id, ())))
        instead = self.free_wait if _has_terminal(holder) else inbox.IN_THE_FOREGROUND
        return inbox.waker_of(holder, self.root, asker, tail, instead)

    def tmux_session_of(self, pid: int) -> str | None:
        return processes.variable_of(pid, "CLAUDE_CODE_TMUX_SESSION")

    def cheapest_wait(self, session_id: str, caller: Caller) -> str:
        """Only in a terminal may a background command run for as long as it takes."""
        # Every call asks, so the whole registry is read only if no ancestor has the session.
        held = map(self.registry.held_by, processes.lineage(caller.pid) if caller.pid else [])
        holder = next((each for each in held if each and each.session_id == session_id), None)
        holder = holder or terminals.of_caller(
            self.registry.listing(time.monotonic()), session_id, caller
        )
        is_unlisted_run = not holder and (
            session_id.startswith(_SUBAGENT) or self._turns_of(session_id).headless
        )
        if is_unlisted_run or (holder and is_one_shot(holder.pid)):
            return "give max_wait_seconds up to 7200"
        if holder is None or _has_terminal(holder):
            return self.free_wait
        return "call request_wake with this cursor and end your turn"

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        # Every request asks, so the whole registry is read only if no ancestor is the answer.
        held = ((i, each) for i, each in enumerate(map(self.registry.held_by, ancestors)) if each)
        distance, nearest = next(held, (math.inf, None))
        from_registry = nearest.session_id if nearest else None
        from_env = caller.env.get("CLAUDE_CODE_SESSION_ID")
        # An MCP server's variable goes stale at /clear. A shell's is always current.
        found = (from_env or from_registry) if caller.meta is None else (from_registry or from_env)
        if not found:
            return None
        if nearest and found == from_registry:
            since = nearest.started_at
        else:
            listed = (each.entry for each in self.registry.listing(as_of).entries)
            since = max((x.started_at for x in listed if x.session_id == found), default=0)
        if caller.meta and (call_id := caller.meta.get("claudecode/toolUseId")):
            self.refresh(as_of)
            found = self._subagent_calling(found, str(call_id)) or found
        return Claim(distance, found, since / 1000)

    def _subagent_calling(self, session_id: str, call_id: str) -> str | None:
        for path in (*self.files.get(session_id, ()), *self._subagent_files(session_id)):
            if call_id.encode() in _tail(path):
                return _subagent_id(path)
        return None


def _has_terminal(holder: Entry) -> bool:
    return holder.entrypoint in (None, "cli") and not is_one_shot(holder.pid)


def _session_id(path: str) -> str | None:
    return os.path.basename(path).removesuffix(".jsonl") if path.endswith(".jsonl") else None


def _subagent_id(path: str) -> str | None:
    return _session_id(path) if os.path.basename(path).startswith(_SUBAGENT) else None


def _meta_of(subagent_path: str) -> str:
    return subagent_path.removesuffix(".jsonl") + ".meta.json"


def _is_finished(subagent_path: str) -> bool:
    meta = _meta_of(subagent_path)
    # A subagent that is given more work may keep its old `finished`.
    current = newest_write([meta]) > newest_write([subagent_path]) - _CLOSE_SECONDS
    with suppress(OSError, ValueError), open(meta, encoding="utf-8-sig") as file:
        return current and dig(embedded_json(file.read()), "finished") is True
    return False


def _tail(path: str) -> bytes:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read()
    return b""


def _given_name(path: str) -> object:
    """Claude Code writes a name again whenever it leaves a session, so the tail has it."""
    tail = _tail(path)
    if (at := tail.rfind(b'"customTitle"')) < 0:
        return None
    line = tail[tail.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
    return dig(embedded_json(line.decode(errors="replace")), "customTitle")
