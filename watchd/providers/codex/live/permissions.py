"""What a Codex thread may do without asking. Codex has no setting about a peer's messages."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from watchd.providers.base import Provider
from watchd.providers.codex.live import server
from watchd.providers.codex.live.rules import approved_in, loaded_in
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.kit.shapes import Damaged, checked_records, fits
from watchd.providers.parts.permissions import Permissions, Reach, Rights
from watchd.tail.records import scrub_value
from watchd.util.times import parse_time

_TURN, _CHANGE = "turn_context", "thread_settings_applied"
_ROUNDING_SECONDS = 0.02
_POLICIES = "untrusted", "on-failure", "on-request", "never"
_REVIEWERS = None, "user", "auto_review", "guardian_subagent"
_ENTRY = {"access": str, "path": {"path": str, "value": {"kind": str}}}
_RECORDED = {
    "cwd": str,
    "runtime_workspace_roots": [str],
    "sandbox_policy": {
        "type": str,
        "mode": str,
        "network_access": (bool, str),
        "writable_roots": [str],
    },
    "permission_profile": {"network": str, "file_system": {"entries": [_ENTRY]}},
}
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
        try:
            recorded = self._recorded(session_id, max(presence.held_since, newest_write([lock])))
        except Damaged:
            recorded = None
        if not recorded and liveness.holds_for_others(presence.pid):
            recorded = self._on_server(session_id)
        rights = rights_of(recorded, self._provider.root) if recorded else None
        if rights is None or rights.reach is Reach.EVERYTHING:
            return rights
        try:
            return replace(
                rights, allowed=rights.allowed.union(loaded_in(self._rollouts(session_id)))
            )
        except Damaged:
            return None

    def _rollouts(self, session_id: str) -> list[str]:
        """The newest first."""
        paths = self._provider.files.get(session_id, ())
        return sorted(filter(os.path.exists, paths), key=os.path.getmtime, reverse=True)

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
        for path in self._rollouts(session_id):
            for record in checked_records(path, _TURN.encode(), _CHANGE.encode()):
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
    """None for a setting of an unknown kind, and for damaged ones."""
    # No path holds what `scrub` replaces, and its server's replies have not been scrubbed.
    if not _is_understood(recorded) or scrub_value(recorded) != recorded:
        return None
    directory, approval = str(recorded.get("cwd")), recorded.get("approval_policy")
    profile = recorded.get("permission_profile")
    if policy := recorded.get("sandbox_policy"):
        kind = dig(policy, "type") or dig(policy, "mode")
        network = dig(policy, "network_access") in (True, "enabled")
        folders = [directory, *_texts(dig(policy, "writable_roots"))]
    else:
        network = dig(profile, "network") == "enabled"
        folders = list(_writable(profile, _texts(recorded.get("runtime_workspace_roots"))))
        kind = _kind_of(profile, may_write=bool(folders))
    folders = [os.path.normpath(os.path.join(directory, each)) for each in folders]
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
    try:
        allowed = frozenset((*approved_in(root), *approved_in(f"{directory}/.codex")))
    except Damaged:
        return None
    return Rights(reach, words, tuple(folders), network, allowed)


def _is_understood(recorded: Mapping[str, Any]) -> bool:
    approval = recorded.get("approval_policy")
    network = dig(recorded, "sandbox_policy", "network_access")
    return (
        fits(recorded, _RECORDED)
        and os.path.isabs(recorded.get("cwd") or "")
        # A policy of the user's own is an object, which names its kind and holds its choices.
        and (approval in _POLICIES or bool(approval and fits(approval, {str: dict})))
        and recorded.get("approvals_reviewer") in _REVIEWERS
        and network in (None, True, False, "enabled", "restricted")
    )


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
