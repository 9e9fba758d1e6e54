"""Registering with Cursor and with VS Code."""

from pathlib import Path

from watchd.install.clients.base import McpClient


class CursorClient(McpClient):
    name = "cursor"
    title = "Cursor"
    programs = ("cursor", "cursor-agent")
    takes_trailing_commas = True

    @property
    def root(self) -> Path:
        return self.scope.home / ".cursor"

    @property
    def server_file(self) -> Path:
        return self._folder / "mcp.json"

    @property
    def skills_folder(self) -> Path:
        return self._folder / "skills"

    @property
    def _folder(self) -> Path:
        return self.scope.project / ".cursor" if self.scope.project else self.root


class VsCodeClient(McpClient):
    """A ``code`` on PATH proves nothing: under WSL or SSH its settings are on another machine."""

    name = "vscode"
    title = "VS Code"
    servers_key = "servers"
    takes_trailing_commas = True

    @property
    def root(self) -> Path:
        return self.scope.app_settings / "Code"

    @property
    def server_file(self) -> Path:
        project = self.scope.project
        return (project / ".vscode" if project else self.root / "User") / "mcp.json"

    @property
    def skills_folder(self) -> Path:
        project = self.scope.project
        return (project / ".github" if project else self.scope.home / ".copilot") / "skills"
