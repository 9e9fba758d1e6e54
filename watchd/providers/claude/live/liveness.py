"""Which Claude Code sessions are alive, subagents included, and which one a caller is in."""

import glob
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from watchd.model import Caller, ToolCall
from watchd.providers.base import Provider
from watchd.providers.claude import layout
from watchd.providers.claude.live.presence import SessionHolders
from watchd.providers.claude.live.registry import Life, Registry
from watchd.providers.kit.decoding import dig
from watchd.providers.parts.liveness import Liveness
from watchd.providers.presence import Activity, Claim, Holding, Presence
from watchd.providers.reading import at_end
from watchd.providers.turns import Turns
from watchd.system import processes
from watchd.tail.records import embedded_json

_PARENT = re.compile(r"/([^/]+)/subagents/")
_STATE = ".claude.json"
_PARENT_ASKS = "Claude Code shows a subagent's prompts as those of its parent"


class ClaudeLiveness(Liveness):
    """Each process keeps a file in the registry. A subagent has none, so its parent's counts."""

    sees_exits = sees_prompts = True

    def __init__(self, provider: Provider, registry: Registry, holders: SessionHolders) -> None:
        super().__init__(registry.folder)
        self._provider, self._registry, self._holders = provider, registry, holders

    def presence(
        self, session_id: str, as_of: float, turns: Turns | None = None, *, prompts: bool = False
    ) -> Presence:
        if session_id.startswith(layout.SUBAGENT):
            return self._subagent_presence(session_id, as_of)
        if self._provider.is_standalone:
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
            for path in layout.subagent_files(self._provider.files.get(session_id, ()))
            if not layout.is_finished(path)
            and (call := self._pending_call(path))
            and own_at < (call.at or 0) <= (since or math.inf)
        ]
        return max(calls, key=lambda call: call.at or 0, default=None)

    def _pending_call(self, subagent_path: str) -> ToolCall | None:
        standalone = type(self._provider)(subagent_path, layout.SUBAGENT)
        return next(iter(at_end(standalone.reader(layout.SUBAGENT)).turns.pending), None)

    def _subagent_presence(self, session_id: str, as_of: float) -> Presence:
        path = next(iter(self._provider.files.get(session_id, ())), "")
        parent = _PARENT.search(path)
        seen = self.presence(parent[1], as_of) if parent else Presence()
        cues = seen.cues | {layout.meta_file_of(path)} if path else seen.cues
        if layout.is_finished(path):
            return Presence(Activity.GONE, cues=cues)
        if seen.activity in (Activity.BUSY, Activity.BLOCKED, Activity.BACKGROUND):
            return Presence(
                Activity.HELD, pid=seen.pid, prompts_hidden_because=_PARENT_ASKS, cues=cues
            )
        seen = replace(seen, name=None, title=None)
        return replace(seen, claims_work=False, successor_id=None, one_shot=False, cues=cues)

    def holders(self, as_of: float) -> Iterator[Holding]:
        return self._holders.holdings(as_of)

    def opening_dialog(self, pids: Sequence[int], directory: str) -> str | None:
        root = self._provider.root
        # It makes this file as it starts, which shows that these are the settings that it has read.
        if not any(glob.glob(f"{glob.escape(root)}/sessions/{pid}.*.key") for pid in pids):
            return None
        for path in (Path(root, _STATE), Path(os.path.dirname(root), _STATE)):
            with suppress(OSError):
                projects = dig(embedded_json(path.read_text("utf-8-sig", "replace")), "projects")
                folders = map(str, (directory, *Path(directory).parents))
                if any(dig(projects, each, "hasTrustDialogAccepted") for each in folders):
                    return None
                return f"Trust this folder? {directory}"
        return None

    def live_session_ids(self, as_of: float) -> list[str]:
        listed = (x for x in self._registry.listing(as_of).entries if x.is_open)
        held = [x.session_id for x in listed if x.life is not Life.DEAD]
        return list(dict.fromkeys(held + [x.session_id for x in self._holders.teammates(as_of)]))

    def tmux_session_of(self, pid: int) -> str | None:
        return processes.variable_of(pid, "CLAUDE_CODE_TMUX_SESSION")

    def identify(self, caller: Caller, ancestors: Sequence[int], as_of: float) -> Claim | None:
        # Every request asks, so the whole registry is read only if no ancestor is the answer.
        held = ((i, each) for i, each in enumerate(map(self._registry.held_by, ancestors)) if each)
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
            listed = self._registry.listing(as_of).entries
            since = max((x.started_at for x in listed if x.session_id == found), default=0)
        if caller.meta and (call_id := caller.meta.get("claudecode/toolUseId")):
            self._provider.refresh(as_of)
            found = self._subagent_calling(found, str(call_id)) or found
        return Claim(distance, found, since / 1000)

    def _subagent_calling(self, session_id: str, call_id: str) -> str | None:
        own = self._provider.files.get(session_id, ())
        for path in (*own, *layout.subagent_files(own)):
            if call_id.encode() in layout.tail_of(path):
                return layout.subagent_id_of(path)
        return None
