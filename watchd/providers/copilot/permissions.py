"""What a Copilot session may do without asking. It has no setting about a peer's messages."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from watchd.providers.copilot.liveness import CopilotLiveness
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import object_at, objects_at, string_at
from watchd.providers.kit.programs import Command, command_of
from watchd.providers.kit.shapes import Damaged, checked_file, checked_records, parse_commented_json
from watchd.providers.parts.permissions import Permissions, Reach, Rights
from watchd.system import processes
from watchd.util.projects import project_of
from watchd.util.times import parse_time
from watchd.util.wire import Json

_CHANGE, _ANSWER, _MODE = (
    "session.permissions_changed",
    "permission.completed",
    "session.mode_changed",
)
#: The names that events have had for the modes.
_MODES = {"on": "allow-all", "auto": "assisted", "off": "manual"}
#: A cut line that still shows its type, and has no hole in which other events may have lain.
_ANOTHER_EVENT = re.compile(rb'\{"type": ?"[\w.]+"[^\0]*')
_RULE = re.compile(r"(?:[^,(]|\([^)]*\))+")
_OWN_RULE = re.compile(r"ccwatch(\(.*\))?")
_YES = ("true", "1", "yes", "on", "y")
_APPROVAL = {"kind": str, "commandIdentifiers": [str], "serverName": str, "toolName": str}
_SAVED = {"locations": {str: {"tool_approvals": [_APPROVAL]}}}


class CopilotPermissions(Permissions):
    """Its flags give the rights that it starts with, and its transcript what has changed since."""

    def __init__(self, liveness: CopilotLiveness) -> None:
        self._provider, self._liveness = liveness.extension.provider, liveness

    def rights(self, session_id: str, as_of: float) -> Rights | None:
        self._provider.refresh(as_of)
        seen = self._liveness.presence(session_id, as_of)
        process = processes.glimpse(seen.pid) if seen.pid else None
        directory = self._provider.sidecar_details(session_id).cwd or (process and process.cwd)
        if not (seen.pid and directory):
            return None
        command = command_of(seen.pid)
        variable = (processes.variable_of(seen.pid, "COPILOT_ALLOW_ALL") or "").strip().lower()
        has_all_tools = "--allow-all-tools" in command.arguments or variable in _YES
        try:
            events = self._events(session_id)
            approvals = list(self._approvals(events, directory))
            is_confined = self._has_sandbox(command) or _is_planning(command, events)
        except Damaged:
            return None
        mode = self._mode(session_id, events, seen.held_since or 0.0, as_of)
        allowed = {*_rules_in(command, "--allow-tool"), *approvals}
        rights = _rights_of(mode, command, allowed, directory, has_all_tools=has_all_tools)
        # Neither a sandbox's limits nor those of plan mode are recorded.
        return None if rights and rights.reach and is_confined else rights

    def _events(self, session_id: str) -> list[Json]:
        """Those that bear on its rights, newest first."""
        words = [f'"{kind}"'.encode() for kind in (_CHANGE, _ANSWER, _MODE)]
        paths = self._provider.files.get(session_id, ())[-1:]
        found = (checked_records(x, *words, is_harmless=_ANOTHER_EVENT.fullmatch) for x in paths)
        return [event for events in found for event in events]

    def _mode(
        self, session_id: str, events: Sequence[Json], started_at: float, as_of: float
    ) -> str | None:
        holder = self._liveness.extension.holder_of(session_id, as_of)
        if holder and holder.pid and holder.record.mode:
            return holder.record.mode
        if session_id not in self._provider.files:  # Nothing is written before the first prompt.
            return None
        if (change := next((x for x in events if x.get("type") == _CHANGE), None)) is None:
            return "manual"
        data = object_at(change, "data")
        mode = string_at(data, "mode") or _MODES.get(string_at(data, "allowAllPermissionMode"))
        is_own = (parse_time(change.get("timestamp")) or 0.0) >= started_at
        return mode if is_own or mode == "manual" else None

    def _approvals(self, events: Sequence[Json], directory: str) -> Iterator[str]:
        """What the user has approved for the session, or for good in its directory."""
        for event in events:
            if event.get("type") == _ANSWER:
                yield from _rules_of(object_at(event, "data", "result", "approval"))
        saved = self._settings("permissions-config.json", _SAVED)
        for place, each in object_at(saved, "locations").items():
            if Path(directory).is_relative_to(place) or project_of(directory) == place:
                for approval in objects_at(each, "tool_approvals"):
                    yield from _rules_of(approval)

    def _has_sandbox(self, command: Command) -> bool:
        settings = self._settings("settings.json", {"sandbox": {"enabled": bool}})
        return "--sandbox" in command.arguments or dig(settings, "sandbox", "enabled") is True

    def _settings(self, name: str, shape: object) -> object:
        return checked_file(f"{self._provider.root}/{name}", shape, parse_commented_json)


def _rights_of(
    mode: str | None, command: Command, allowed: set[str], directory: str, *, has_all_tools: bool
) -> Rights | None:
    denied = {*_rules_in(command, "--deny-tool"), *_rules_in(command, "--excluded-tools")}
    if offered := sorted(_rules_in(command, "--available-tools")):
        denied.add(f"--available-tools {','.join(offered)}")
    words = f"permission mode {mode}"
    if mode == "assisted":
        reach = Reach.REVIEWED
    elif has_all_tools or mode == "allow-all":
        words = "--allow-all-tools" if has_all_tools else words
        return Rights(Reach.EVERYTHING, words, denied=frozenset(denied), bypasses=True)
    elif mode != "manual":
        return None
    else:
        reach = Reach.FOLDERS if "write" in allowed else Reach.NOTHING
    if "shell" in allowed:
        reach, words = Reach.EVERYTHING, "--allow-tool shell"
    folders = [directory, *(os.path.join(directory, x) for x in command.values_of("--add-dir"))]
    if "--allow-all-paths" in command.arguments:
        folders = ["/"]
    allowed = allowed | {f"url({each})" for each in _rules_in(command, "--allow-url")}
    return Rights(
        reach,
        words,
        tuple(folders) if reach is Reach.FOLDERS else (),
        network="--allow-all-urls" in command.arguments,
        allowed=frozenset(x for x in allowed - {"write", "shell"} if not _OWN_RULE.fullmatch(x)),
        denied=frozenset(denied),
    )


def _rules_in(command: Command, flag: str) -> list[str]:
    return [rule.strip() for value in command.values_of(flag) for rule in _RULE.findall(value)]


def _rules_of(approval: Json) -> Iterator[str]:
    """In the words of `--allow-tool`."""
    match approval:
        case {"kind": "commands", "commandIdentifiers": [*commands]}:
            yield from (f"shell({each})" for each in commands)
        case {"kind": "mcp", "serverName": str(server)}:
            yield f"{server}({tool})" if (tool := approval.get("toolName")) else server
        case {"kind": str(kind)} if kind != "read":
            yield kind


def _is_planning(command: Command, events: Sequence[Json]) -> bool:
    if change := next((each for each in events if each.get("type") == _MODE), None):
        return string_at(change, "data", "newMode") == "plan"
    return "--plan" in command.arguments or "plan" in command.values_of("--mode")
