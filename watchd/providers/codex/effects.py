"""The files that a Codex turn changed, and the calls that it was not allowed to make."""

import os
import re

from watchd.model import Denial, ToolCall
from watchd.providers.codex import calls
from watchd.providers.codex.records import ThreadItem
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.turns import Turn
from watchd.tail.records import embedded_json

_REASONS = (
    r"(?:\w+ failed[^\n]{0,300}?Rejected\(|approval policy is |approval request failed"
    r"|(?:patch|exec command|write_stdin) rejected|rejected by user|This action was rejected"
    r"|MCP tool call (?:requires approval|cancelled: interactive approval)"
    r"|user (?:rejected|cancelled) MCP tool call)"
)
_DENIED = re.compile(_REASONS)
_DENIED_IN_SCRIPT = re.compile(rf"^Script error:\n(?:Error: )?{_REASONS}", re.MULTILINE)
_FAILED = re.compile(
    r"(?:(?:Chunk ID|Wall time): .*\n)*(?:Exit code:|Process exited with code) -?[1-9]"
    r"|(?:Wall time: .*\n)?aborted(?: by user|$)|Script (?:failed|terminated)"
    r"|(?:\w+_\w+|apply_patch verification) failed|failed (?:to parse function|in sandbox)"
    r"|unsupported (?:custom tool )?call|execution error: |tool call error: "
)
_FAILED_IN_SCRIPT = re.compile(r'(?m)^\{"chunk_id":[^{}\n]{0,100}"exit_code":-?[1-9]')
_IN_PATCH = re.compile(r"\*\*\* (?:Add File|Update File|Move to): ([^\n\\]+)")
_PATCHED = re.compile(r"^Success\. Updated the following files:\n((?:[AMD] .+\n?)+)", re.MULTILINE)


class EffectTracker:
    """An item states what became of a call. Its output is read only where no item did."""

    def __init__(self) -> None:
        self._stated_edit = self._stated_denial = False

    def note_item(self, turn: Turn, item: ThreadItem) -> None:
        if item.type == "FileChange" and item.status == "completed":
            self.note_patch(turn, item.changes)
        elif item.type == "FileChange" and item.status == "declined":
            self._deny(turn, Denial("apply_patch", " ".join(_paths_in(item.changes))))
        elif item.type == "CommandExecution" and item.status == "declined":
            self._deny(turn, Denial("exec_command", calls.typed_command(item.command)))
        elif item.type == "McpToolCall" and _DENIED.match(text_of(dig(item.error, "message"))):
            name = f"mcp__{item.server}__{item.tool}"
            self._deny(turn, Denial(name, name))

    def note_patch(self, turn: Turn, changes: object) -> None:
        self._stated_edit = True
        _add_edits(turn, _paths_in(changes))

    def note_output(self, turn: Turn, output: str, call: ToolCall, directory: str | None) -> None:
        if not self._stated_denial and (denial := _denial_in(output, call)):
            turn.denied.append(denial)
        patched = not self._stated_edit and "Success. Updated" in output and _PATCHED.search(output)
        if output.startswith("aborted") and call.at:
            paths = (os.path.join(directory or "", x) for x in _IN_PATCH.findall(str(call.input)))
            turn.unconfirmed_edits[call.id] = list(map(os.path.normpath, paths)), call.at
        elif patched and "*** Begin Patch" in str(call.input):
            folder = os.path.join(directory or "", text_of(dig(call.input, "workdir")))
            names = (line[2:] for line in patched[1].splitlines())
            _add_edits(turn, [os.path.normpath(os.path.join(folder, name)) for name in names])
        self._stated_edit = self._stated_denial = False

    def _deny(self, turn: Turn, denial: Denial) -> None:
        self._stated_denial = True
        turn.denied.append(denial)


def shows_failure(output: str) -> bool:
    """Codex keeps no flag with an output. It says so in the lines that it puts first."""
    if output.startswith('{"output":'):
        return dig(embedded_json(output), "metadata", "exit_code") not in (None, 0)
    if output.startswith("Script completed"):
        return _FAILED_IN_SCRIPT.search(output) is not None
    return bool(_FAILED.match(output) or _DENIED.match(output))


def _denial_in(output: str, call: ToolCall) -> Denial | None:
    if not (script := calls.script_of(call)):
        return Denial(call.name, call.summary) if _DENIED.match(output) else None
    if not (output.startswith("Script failed") and _DENIED_IN_SCRIPT.search(output)):
        return None
    tools, commands = calls.tools_in(script), calls.commands_in(script)
    if len(tools) != 1:
        return Denial(call.name, script)
    return Denial(tools[0], commands[0] if commands else script)


def _paths_in(changes: object) -> list[str]:
    by_path = changes.items() if isinstance(changes, dict) else ()
    both_ends = ((path, text_of(dig(change, "move_path"))) for path, change in by_path)
    return [path for paths in both_ends for path in paths if path]


def _add_edits(turn: Turn, paths: list[str]) -> None:
    turn.edited[:] = dict.fromkeys([*turn.edited, *paths])
