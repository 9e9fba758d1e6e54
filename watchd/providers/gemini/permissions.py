"""What a Gemini session may do without asking.

It takes no message, so these rights are only ever a sender's, and what is left out of them lets no
message by. A terminal's mode can change with no record. Only in yolo can it send without asking, so
it counts as being in that mode until it has asked, and otherwise as being in its narrowest.
"""

import glob
import tomllib
from collections.abc import Iterator, Sequence

from watchd.providers.gemini import settings
from watchd.providers.gemini.hook import HAS_ASKED
from watchd.providers.gemini.liveness import GeminiLiveness
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import objects_at
from watchd.providers.kit.programs import Command, command_of
from watchd.providers.kit.shapes import Damaged, checked_file, parse_commented_json
from watchd.providers.parts.permissions import Permissions, Reach, Rights
from watchd.settings.approvals import APPROVED_TOOLS
from watchd.system import processes
from watchd.util.wire import Json

_SERVER = "ccwatch"
#: A list of allowed tools denies every other.
_TOOL_LISTS = "exclude", "core", "allowed", "confirmationRequired"
_SETTINGS = {
    "general": {"defaultApprovalMode": str},
    "security": {"toolSandboxing": bool},
    "tools": {key: [str] for key in _TOOL_LISTS},
}
_POLICY = {"rule": [{"decision": str, "toolName": (str, [str])}]}


class GeminiPermissions(Permissions):
    """The mode comes from the holder's command line and settings."""

    def __init__(self, liveness: GeminiLiveness) -> None:
        self._liveness = liveness

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        try:
            return self._rights(session_id, as_of)
        except Damaged:
            return None

    def _rights(self, session_id: str, as_of: float) -> Rights | None:
        holder = self._liveness.holder_of(session_id, as_of)
        if not (holder and holder.pid and holder.record.cwd):
            return None
        directory, own = holder.record.cwd, settings.folder_of(self._liveness.provider.root)
        paths = f"{directory}/.gemini/settings.json", f"{own}/settings.json"
        chosen = [checked_file(path, _SETTINGS, parse_commented_json) for path in paths]
        if processes.variable_of(holder.pid, "SANDBOX") or _first(
            chosen, "security", "toolSandboxing"
        ):
            return None
        command = command_of(holder.pid)
        mode = _mode_of(command, chosen)
        if mode == "yolo" and holder.record.extra.get(HAS_ASKED):
            return Rights(Reach.NOTHING, "approval mode yolo at its start, but it has asked since")
        is_unproven = mode != "yolo" or _may_send_unasked(own, chosen, command)
        if mode in ("yolo", "auto_edit") and is_unproven and not holder.record.headless:
            return Rights(Reach.NOTHING, f"approval mode {mode} at its start, unseen since")
        words, denied = f"approval mode {mode}", frozenset(_held_back(own, chosen, command))
        if mode == "yolo":
            return Rights(Reach.EVERYTHING, words, denied=denied, bypasses=True)
        if mode == "auto_edit":
            return Rights(Reach.FOLDERS, words, (directory,), denied=denied)
        return Rights(Reach.NOTHING, words)


def _first(chosen: Sequence[Json], *keys: str) -> object:
    """A project's settings go before the user's."""
    return next((value for each in chosen if (value := dig(each, *keys)) is not None), None)


def _mode_of(command: Command, chosen: Sequence[Json]) -> str:
    if {"--yolo", "-y"}.intersection(command.arguments):
        return "yolo"
    if named := command.values_of("--approval-mode"):
        return named[0]
    default = _first(chosen, "general", "defaultApprovalMode")
    return str(default) if default in ("auto_edit", "plan") else "default"


def _rules_in(folder: str) -> Iterator[Json]:
    for path in glob.glob(f"{glob.escape(folder)}/policies/*.toml"):
        yield from objects_at(checked_file(path, _POLICY, tomllib.loads), "rule")


def _may_send_unasked(folder: str, chosen: Sequence[Json], command: Command) -> bool:
    """Whether the user has approved ccwatch's command, or more of its tools than `install` does."""
    rules = (each for each in _rules_in(folder) if each.get("decision") == "allow")
    approved = [each for each in rules if each.get("toolName") != APPROVED_TOOLS]
    listed = _first(chosen, "tools", "allowed"), command.values_of("--allowed-tools")
    is_trusted = bool(_first(chosen, "mcpServers", _SERVER, "trust"))
    return is_trusted or _SERVER in str((approved, listed))


def _held_back(folder: str, chosen: Sequence[Json], command: Command) -> Iterator[str]:
    """The user's rules, which go before any mode's."""
    for rule in _rules_in(folder):
        if rule.get("decision") != "allow":
            keys = "mcpName", "toolName", "commandPrefix", "commandRegex", "argsPattern"
            yield " ".join(str(rule[key]) for key in keys if key in rule)
    for key in _TOOL_LISTS:
        if listed := _first(chosen, "tools", key):
            yield f"tools.{key} = {listed}"
    for flag in ("--policy", "--admin-policy", "--allowed-tools"):
        yield from (f"{flag} {each}" for each in command.values_of(flag))
