"""Registering with Claude Code and with Claude Desktop."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from watchd.install.clients.base import NAME, KeyValue, Launcher, ListItem, McpClient, Setting
from watchd.settings.approvals import APPROVED_TOOLS

_ROOT_VARIABLE = "CLAUDE_CONFIG_DIR"
_ALL_TOOLS = f"mcp__{NAME}"


class ClaudeCodeClient(McpClient):
    name = "claude"
    title = "Claude Code"
    programs = ("claude",)
    root_variable = _ROOT_VARIABLE

    @property
    def root(self) -> Path:
        return self.scope.folder(_ROOT_VARIABLE) or self.scope.home / ".claude"

    @property
    def server_file(self) -> Path:
        if self.scope.project:
            return self.scope.project / ".mcp.json"
        return (self.scope.folder(_ROOT_VARIABLE) or self.scope.home) / ".claude.json"

    @property
    def settings_file(self) -> Path:
        # Consent is personal, so it stays out of the settings that a team shares.
        return self._folder / ("settings.local.json" if self.scope.project else "settings.json")

    @property
    def skills_folder(self) -> Path:
        return self._folder / "skills"

    @property
    def plugin_switch(self) -> KeyValue:
        return KeyValue(self._folder / "settings.json", ("enabledPlugins", f"{NAME}@{NAME}"), True)

    @property
    def blanket_approval(self) -> ListItem:
        return ListItem(self.settings_file, ("permissions", "allow"), _ALL_TOOLS)

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        yield from super().settings(launcher)
        for tool in APPROVED_TOOLS:
            yield ListItem(self.settings_file, ("permissions", "allow"), f"{_ALL_TOOLS}__{tool}")
        yield launcher.compaction_hook(self.settings_file)
        if self.scope.project:
            yield ListItem(self.settings_file, ("enabledMcpjsonServers",), NAME)

    def vetoes(self) -> Iterator[Setting]:
        yield ListItem(self.settings_file, ("permissions", "deny"), _ALL_TOOLS)
        if self.scope.project:
            yield ListItem(self.settings_file, ("disabledMcpjsonServers",), NAME)

    @property
    def _folder(self) -> Path:
        return self.scope.project / ".claude" if self.scope.project else self.root


class ClaudeDesktopClient(McpClient):
    name = "claude-desktop"
    title = "Claude Desktop"
    server_fields: ClassVar[Mapping[str, Any]] = {}
    has_projects = False

    @property
    def root(self) -> Path:
        return self.scope.app_settings / "Claude"

    @property
    def server_file(self) -> Path:
        return self.root / "claude_desktop_config.json"
