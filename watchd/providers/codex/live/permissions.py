"""What a Codex thread may do without asking. Codex has no setting about a peer's messages."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchd.model import parse_time
from watchd.providers.base import Provider
from watchd.providers.codex.live import hook, server
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.permissions import Permissions, Reach, Rights
from watchd.tail.backwards import records_from_end

_TURN, _CHANGE = "turn_context", "thread_settings_applied"
_ROUNDING_SECONDS = 0.02
_PREFIX_RULE = re.compile(r"^\s*prefix_rule\((.*?)\)\s*$", re.MULTILINE | re.DOTALL)
_PATTERN = re.compile(r"pattern\s*=\s*(\[(?:[^][]|\[[^]]*\])*\])")
_HOLDS_BACK = re.compile(r"""decision\s*=\s*["'](prompt|forbidden)""")
#: Every sandbox that may write at all may write to these.
_SCRATCH = "tmpdir", "slash_tmp"
#: The server's words for the kinds of sandbox, and the rollout's.
_SANDBOXES = {
    "readOnly": "read-only",
    "workspaceWrite": "workspace-write",
    "externalSandbox": "external-sandbox",
    "dangerFullAccess": "danger-full-access",
}


class CodexPermissions(Permissions):
    """The rollout records the sandbox and the approval policy of each turn, and each change."""

    blind_spot = (
        "Off its background server, Codex shows that only once the thread has had a turn since it "
        "was opened. Start it with a first prompt."
    )

    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        self._provider.refresh(as_of)
        liveness = self._provider.liveness
        presence = liveness.presence(session_id, as_of)
        if presence.pid is None or presence.held_since is None:
            return None
        lock = os.path.join(liveness.folder, f"{session_id}.lock")
        recorded = self._recorded(session_id, max(presence.held_since, newest_write([lock])))
        if not recorded and liveness.holds_for_others(presence.pid):
            recorded = self._on_server(session_id)
        return rights_of(recorded, self._provider.root) if recorded else None

    def _on_server(self, session_id: str) -> Mapping[str, Any] | None:
        """In the rollout's words, for a thread that has had no turn since it was opened."""
        is_written = session_id in self._provider.files
        given = server.settings_of(self._provider.root, session_id, is_written=is_written)
        if not (given and (kind := _SANDBOXES.get(str(dig(given, "sandbox", "type"))))):
            return None
        roots = dig(given, "sandbox", "writableRoots"), given.get("runtimeWorkspaceRoots")
        return {
            "cwd": given.get("cwd"),
            "approval_policy": given.get("approvalPolicy"),
            "approvals_reviewer": given.get("approvalsReviewer"),
            "sandbox_policy": {
                "type": kind,
                "network_access": dig(given, "sandbox", "networkAccess"),
                "writable_roots": [root for each in roots for root in _texts(each)],
            },
        }

    def _recorded(self, session_id: str, opened_at: float) -> Mapping[str, Any] | None:
        """An older record does not count: a resume can change the sandbox, and records nothing."""
        paths = self._provider.files.get(session_id, ())
        for path in sorted(filter(os.path.exists, paths), key=os.path.getmtime, reverse=True):
            for record in records_from_end(path, _TURN.encode(), _CHANGE.encode()):
                if (parse_time(record.get("timestamp")) or 0) < opened_at - _ROUNDING_SECONDS:
                    break
                payload = record.get("payload")
                if record.get("type") == _TURN and isinstance(payload, dict):
                    return payload
                if dig(payload, "type") == _CHANGE and dig(payload, "thread_id") == session_id:
                    settings = dig(payload, "thread_settings")
                    return settings if isinstance(settings, dict) else None
        return None


def rights_of(recorded: Mapping[str, Any], root: str) -> Rights | None:
    """None for a sandbox of an unknown kind."""
    directory, approval = str(recorded.get("cwd")), recorded.get("approval_policy")
    profile = recorded.get("permission_profile")
    if policy := recorded.get("sandbox_policy"):
        kind = dig(policy, "type") or dig(policy, "mode")
        network = dig(policy, "network_access") in (True, "enabled")
        folders = [directory, *_texts(dig(policy, "writable_roots"))]
    else:
        network = dig(profile, "network") == "enabled"
        folders = list(_writable(profile, _texts(recorded.get("runtime_workspace_roots"))))
        folders = [os.path.join(directory, each) for each in folders]
        kind = _kind_of(profile, may_write=bool(folders))
    words = f"sandbox {kind}, approval policy {approval if isinstance(approval, str) else 'custom'}"
    if kind in ("danger-full-access", "external-sandbox"):
        if approval != "untrusted":
            return Rights(Reach.EVERYTHING, words, bypasses=True)
        folders = ["/"]  # It asks before a command, and not before an edit.
    elif kind == "read-only":
        folders = []
    elif kind != "workspace-write":
        return None
    reach = Reach.FOLDERS if folders else Reach.NOTHING
    if recorded.get("approvals_reviewer") not in (None, "user") and approval != "never":
        reach, words = Reach.REVIEWED, f"{words}, automatic review"
    allowed = frozenset(_approved_in(root)) | frozenset(_approved_in(f"{directory}/.codex"))
    return Rights(reach, words, tuple(folders), network, allowed)


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _kind_of(profile: object, *, may_write: bool) -> str | None:
    """A profile, in the words of `sandbox_mode`."""
    kind, files = dig(profile, "type"), dig(profile, "file_system", "type")
    if kind in ("disabled", "external") or files == "unrestricted":
        return "danger-full-access"
    if (kind, files) == ("managed", "restricted"):
        return "workspace-write" if may_write else "read-only"
    return None


def _writable(profile: object, workspace: list[str]) -> Iterator[str]:
    entries = dig(profile, "file_system", "entries")
    for entry in entries if isinstance(entries, list) else ():
        special = dig(entry, "path", "value", "kind")
        if dig(entry, "access") != "write" or special in _SCRATCH:
            continue
        if special in ("project_roots", "workspace_roots", "current_working_directory"):
            yield from workspace or [""]
        else:
            yield str(dig(entry, "path", "path") or "/")


def _approved_in(folder: str) -> Iterator[str]:
    """The commands and MCP tools that run outside the sandbox with no prompt."""
    for path in glob.glob(f"{glob.escape(folder)}/rules/*.rules"):
        with suppress(OSError):
            for rule in _PREFIX_RULE.findall(Path(path).read_text("utf-8", "replace")):
                if not _HOLDS_BACK.search(rule) and (pattern := _PATTERN.search(rule)):
                    yield f"prefix_rule({' '.join(pattern[1].split())})"
    servers = dig(hook.settings_in(folder), "mcp_servers")
    for name, entry in servers.items() if isinstance(servers, dict) else ():
        if name == "ccwatch" or dig(entry, "enabled") is False:
            continue
        if dig(entry, "default_tools_approval_mode") == "approve":
            yield f"mcp__{name}"
        tools = dig(entry, "tools")
        for tool, each in tools.items() if isinstance(tools, dict) else ():
            if dig(each, "approval_mode") == "approve":
                yield f"mcp__{name}__{tool}"
