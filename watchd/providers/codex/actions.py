"""What a Codex turn is doing that could be waiting for an approval. No I/O."""

import re
from collections import deque
from typing import NamedTuple

from watchd.model import ToolCall
from watchd.providers.codex import calls
from watchd.providers.codex.records import ThreadItem
from watchd.providers.turns import Turns

#: What Codex's hooks call every tool that runs a command.
SHELL = "Bash"
PATCH = "apply_patch"
PERMISSIONS = "request_permissions"
_SHELL_TOOLS = ("exec_command", "shell", "shell_command", "local_shell_call")
_TOOLS_OF_ITEMS = {"CommandExecution": SHELL, "FileChange": PATCH}
_ESCALATION = re.compile("require_escalated|with_additional_permissions|with_escalated_permissions")
_CELL = re.compile(r"Script running with cell ID (\w+)")


class Action(NamedTuple):
    """A call of a tool that may ask, made directly or by the script in ``call``."""

    call: ToolCall
    tool: str
    #: Empty if it is no command, or one that a script puts together.
    command: str = ""

    @property
    def asks_to_escalate(self) -> bool:
        is_marked = self.tool == SHELL and _ESCALATION.search(str(self.call.input))
        return bool(is_marked) or self.tool == PERMISSIONS


class Finished(NamedTuple):
    """An action that has run to its end."""

    tool: str
    command: str
    at: float


class CodexTurns(Turns):
    """``Turns``, with the approval settings and the actions that are still open."""

    def __init__(self) -> None:
        super().__init__()
        #: The latest ``approval_policy`` and ``approvals_reviewer``; None if none is on record.
        self.policy: object = None
        self.reviewer: object = None
        self.directory: str | None = None
        self.finished: deque[Finished] = deque(maxlen=256)
        self._namespaces: dict[str, str] = {}
        #: The scripts that have handed control back to the model and run on, by their cell.
        self._cells: dict[str, ToolCall] = {}

    @property
    def may_ask_a_person(self) -> bool:
        return self.policy != "never" and self.reviewer in (None, "user")

    def note_start(self) -> None:
        self._namespaces.clear()
        self._cells.clear()

    def note_namespace(self, call: ToolCall, namespace: object) -> None:
        if str(namespace).startswith("mcp__"):
            self._namespaces[call.id] = str(namespace).removesuffix("__")

    def note_output(self, call: ToolCall, output: str) -> None:
        self._namespaces.pop(call.id, None)
        if not (cell := _CELL.match(output)):
            if call.name == "wait" and isinstance(call.input, dict):
                self._cells.pop(str(call.input.get("cell_id")), None)
        elif calls.script_of(call):
            self._cells[cell[1]] = call

    def note_item(self, item: ThreadItem, at: float | None) -> None:
        tool = _TOOLS_OF_ITEMS.get(str(item.type))
        if item.type == "McpToolCall":
            tool = tool_name(f"mcp__{item.server}__{item.tool}")
        if tool and item.status != "in_progress":
            self.finished.append(Finished(tool, calls.typed_command(item.command), at or 0.0))

    @property
    def actions(self) -> list[Action]:
        open_calls = [*self.pending, *self._cells.values()] if self.running else []
        return [action for call in open_calls for action in self._actions_of(call)]

    def _actions_of(self, call: ToolCall) -> list[Action]:
        if not (script := calls.script_of(call)):
            namespace = self._namespaces.get(call.id)
            tool = tool_name(f"{namespace}__{call.name}" if namespace else call.name)
            command = call.summary if tool == SHELL else ""
            return [Action(call, tool, command)] if _may_ask(tool) else []
        tools = [tool for tool in map(tool_name, calls.tools_in(script)) if _may_ask(tool)]
        commands = calls.commands_in(script)
        spelt_out = iter(commands if len(commands) == tools.count(SHELL) else ())
        actions = [Action(call, x, next(spelt_out, "") if x == SHELL else "") for x in tools]
        if calls.runs_every_command(script):  # Otherwise one that has finished may run again.
            for tool, command, at in self.finished:
                if at >= (call.at or 0.0) and (over := Action(call, tool, command)) in actions:
                    actions.remove(over)
        return actions


def tool_name(name: str) -> str:
    """One spelling for the rollout's, a script's and a hook's."""
    return SHELL if name in _SHELL_TOOLS else re.sub(r"\W", "_", name)


def _may_ask(tool: str) -> bool:
    is_reading = tool.startswith(("mcp__codex_tui__wait", "mcp__codex_tui__read"))
    return tool in (SHELL, PATCH, PERMISSIONS) or (tool.startswith("mcp__") and not is_reading)
