"""Registering with Cursor and with VS Code."""

from watchd.install.clients.base import McpClient, Scope


class CursorClient(McpClient):
    """Cursor: the editor and its command-line agent read the same files."""

    name = "cursor"
    title = "Cursor"
    programs = ("cursor", "cursor-agent")
    reads_jsonc = True

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = scope.home / ".cursor"
        folder = scope.project / ".cursor" if scope.project else self.root
        self.server_file, self.skills_folder = folder / "mcp.json", folder / "skills"


class VsCodeClient(McpClient):
    """VS Code. A ``code`` on PATH is no sign of it: under WSL or SSH its settings are elsewhere."""

    name = "vscode"
    title = "VS Code"
    servers_key = "servers"
    reads_jsonc = True

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root, project = scope.app_settings / "Code", scope.project
        self.server_file = (project / ".vscode" if project else self.root / "User") / "mcp.json"
        copilot = project / ".github" if project else scope.home / ".copilot"
        self.skills_folder = copilot / "skills"
