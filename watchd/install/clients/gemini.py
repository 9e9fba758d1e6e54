"""Registering with Gemini CLI."""

import os
from collections.abc import Iterator
from pathlib import Path

from watchd.install.clients.base import NAME, Launcher, ListItem, McpClient, Scope, Setting
from watchd.settings.approvals import APPROVED_TOOLS, GEMINI_HOOK

_ROOT_VARIABLE = "GEMINI_CLI_HOME"
_HOOK_MS = 10_000


class GeminiClient(McpClient):
    """Gemini CLI, whose hooks are all that shows its process and its prompts."""

    name = "gemini"
    title = "Gemini CLI"
    programs = ("gemini",)
    root_variable = _ROOT_VARIABLE
    names_transport = False
    reads_jsonc = True

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        home = scope.folder(_ROOT_VARIABLE) or scope.home
        self.root = home / ".gemini"
        self.server_file = (scope.project or home) / ".gemini" / "settings.json"
        # It reads Codex's folder too, and warns at every start of a skill that it finds twice.
        self.skills_folder = (scope.project or home) / ".agents" / "skills"

    @property
    def is_found(self) -> bool:
        """Antigravity makes the same folder."""
        signs = self.root / "settings.json", self.root / "tmp"
        return any(map(os.path.exists, signs)) or self.program is not None

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        yield from super().settings(launcher)
        yield self.tool_timeout("timeout", per_second=1000)
        command = launcher.hook_command(f"{GEMINI_HOOK} $PPID")
        yield self._hook("SessionStart", command)
        yield self._hook("Notification", command)
        # A queued prompt is known by how soon it starts, so these hooks must not hold it up.
        for event in ("BeforeAgent", "AfterAgent"):
            yield self._hook(event, f"{{ {command}; }} <&0 >/dev/null 2>&1 &")
        if not self.scope.project:
            # With the lowest priority, the user's own rules win. Plan mode keeps its rules too.
            rule = {"mcpName": NAME, "toolName": APPROVED_TOOLS, "decision": "allow", "priority": 0}
            rule["modes"] = ["default", "autoEdit"]
            yield ListItem(self.root / "policies" / f"{NAME}.toml", ("rule",), rule)

    def _hook(self, event: str, command: str) -> ListItem:
        hook = {"type": "command", "name": NAME, "command": command, "timeout": _HOOK_MS}
        return ListItem(self.server_file, ("hooks", event), {"hooks": [hook]})

    def vetoes(self) -> Iterator[Setting]:
        yield ListItem(self.server_file, ("mcp", "excluded"), NAME)
        yield Setting(self.server_file, ("hooksConfig", "enabled"), False)
        yield ListItem(self.server_file, ("hooksConfig", "disabled"), NAME)

    def advice(self, signals_folder: Path) -> Iterator[str]:
        yield "Gemini CLI starts MCP servers and hooks only in a folder that you have trusted."
        if self.scope.project:
            yield (
                "It reads no project's policies, so it will ask before each ccwatch tool. "
                "`ccwatch install gemini` approves those that delete nothing."
            )
        yield (
            "Nothing can prompt an idle Gemini CLI, so it takes no wake and no `ask`. With "
            "experimental.modelSteering = true and tools.shell.backgroundCompletionBehavior"
            ' = "inject", a `ccwatch wait` that it runs in the background wakes it.'
        )
