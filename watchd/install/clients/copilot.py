"""Registering with Copilot CLI."""

import os
from collections.abc import Iterator
from pathlib import Path

from watchd.install.clients.base import NAME, Launcher, ListItem, McpClient, OwnFile, Scope, Setting
from watchd.settings.approvals import COPILOT_HOOK

_ROOT_VARIABLE = "COPILOT_HOME"
_HOOK_SECONDS = 10


class CopilotClient(McpClient):
    """Copilot CLI. A project's team shares its files, so the hook and extension are the user's."""

    name = "copilot"
    title = "Copilot CLI"
    programs = ("copilot",)
    root_variable = _ROOT_VARIABLE
    reads_jsonc = True

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = scope.folder(_ROOT_VARIABLE) or scope.home / ".copilot"
        folder = scope.project / ".github" if scope.project else self.root
        self.server_file = folder / ("mcp.json" if scope.project else "mcp-config.json")
        self.skills_folder = folder / "skills"

    @property
    def is_found(self) -> bool:
        """VS Code's skills lie in the same folder."""
        signs = self.root / "config.json", self.root / "session-state"
        return any(map(os.path.exists, signs)) or self.program is not None

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        yield from super().settings(launcher)
        # This offers the tools to the model, and approves none.
        yield Setting(self.server_file, (*self.server_keys, "tools"), ["*"], _is_list)
        yield self.tool_timeout("timeout", per_second=1000)
        if not self.scope.project:
            # No setting approves a tool in every directory, so a hook does.
            file = self.root / "hooks" / f"{NAME}.json"
            hook = {
                "type": "command",
                "matcher": f"{NAME}/.*",
                "bash": launcher.hook_command(COPILOT_HOOK),
                "timeoutSec": _HOOK_SECONDS,
            }
            yield Setting(file, ("version",), 1)
            yield ListItem(file, ("hooks", "permissionRequest"), hook)

    def extensions(self, launcher: Launcher) -> Iterator[OwnFile]:
        if not self.scope.project:
            path = self.root / "extensions" / NAME / "extension.mjs"
            yield launcher.extension(path, "copilot.js")

    def vetoes(self) -> Iterator[Setting]:
        yield ListItem(self.root / "settings.json", ("disabledMcpServers",), NAME)

    def advice(self, signals_folder: Path) -> Iterator[str]:
        if self.scope.project:
            yield (
                "Copilot CLI reads a project's servers only once you have trusted the folder. "
                "`ccwatch install copilot` also approves the tools that delete nothing, and adds "
                "the extension for wakes and `ask`."
            )
        else:
            yield (
                "Copilot CLI can be woken and asked only with its experimental features on, since "
                'only then does it load extensions. For that, set "experimental": true in '
                f"{self.root / 'settings.json'} yourself, or start it with --experimental."
            )


def _is_list(value: object) -> bool:
    return isinstance(value, list)
