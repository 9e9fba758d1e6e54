"""Registering with Claude Code and with Claude Desktop."""

from collections.abc import Iterator

from watchd.install.clients.base import NAME, Launcher, ListItem, McpClient, Scope, Setting
from watchd.settings.approvals import APPROVED_TOOLS

_ROOT_VARIABLE = "CLAUDE_CONFIG_DIR"
_ALL_TOOLS = f"mcp__{NAME}"
_PLUGIN_KEYS = "enabledPlugins", f"{NAME}@{NAME}"


class ClaudeCodeClient(McpClient):
    """Claude Code, which keeps servers in one file, and permissions and hooks in another."""

    name = "claude"
    title = "Claude Code"
    programs = ("claude",)
    root_variable = _ROOT_VARIABLE

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        moved, project = scope.folder(_ROOT_VARIABLE), scope.project
        self.root = moved or scope.home / ".claude"
        # Consent is personal, so it stays out of the settings that a project's team shares.
        if project:
            folder, self.server_file = project / ".claude", project / ".mcp.json"
            self.settings_file = folder / "settings.local.json"
        else:
            folder, self.server_file = self.root, (moved or scope.home) / ".claude.json"
            self.settings_file = folder / "settings.json"
        self.skills_folder = folder / "skills"
        self.plugin_switch = Setting(folder / "settings.json", _PLUGIN_KEYS, True)
        self.blanket_approval = ListItem(self.settings_file, ("permissions", "allow"), _ALL_TOOLS)

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        yield from super().settings(launcher)
        for tool in APPROVED_TOOLS:
            yield ListItem(self.settings_file, ("permissions", "allow"), f"{_ALL_TOOLS}__{tool}")
        yield launcher.compaction_hook(self.settings_file)
        yield launcher.message_hook(self.settings_file)
        yield launcher.mode_hook(self.settings_file)
        if self.scope.project:
            yield ListItem(self.settings_file, ("enabledMcpjsonServers",), NAME)

    def vetoes(self) -> Iterator[Setting]:
        yield ListItem(self.settings_file, ("permissions", "deny"), _ALL_TOOLS)
        if self.scope.project:
            yield ListItem(self.settings_file, ("disabledMcpjsonServers",), NAME)


class ClaudeDesktopClient(McpClient):
    """Claude Desktop, which has no skills, hooks or project settings."""

    name = "claude-desktop"
    title = "Claude Desktop"
    names_transport = False
    has_projects = False

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = scope.app_settings / "Claude"
        self.server_file = self.root / "claude_desktop_config.json"
