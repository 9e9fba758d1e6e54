"""Registering with pi."""

from collections.abc import Iterator
from pathlib import Path

from watchd.install.clients.base import NAME, Launcher, McpClient, OwnFile, Scope, Setting

_ROOT_VARIABLE = "PI_CODING_AGENT_DIR"


class PiClient(McpClient):
    """pi, which asks for no permission, and shows its process only to an extension."""

    name = "pi"
    title = "pi"
    programs = ("pi",)
    root_variable = _ROOT_VARIABLE
    names_transport = False

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = scope.folder(_ROOT_VARIABLE) or scope.home / ".pi" / "agent"
        self._folder = scope.project / ".pi" if scope.project else self.root
        self.server_file = self._folder / "mcp.json"
        # pi reads Codex's skills too, and would warn at every start of a second one by that name.
        self.skills_folder = (scope.project or scope.home) / ".agents" / "skills"

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        yield from super().settings(launcher)
        yield self.tool_timeout("timeout")
        # By default pi does not declare a server's tools to the model.
        yield Setting(self.server_file, (*self.server_keys, "exposure"), "direct", bool)

    def extensions(self, launcher: Launcher) -> Iterator[OwnFile]:
        yield launcher.extension(self._folder / "extensions" / f"{NAME}.js", "pi.js")

    def vetoes(self) -> Iterator[Setting]:
        yield Setting(self.server_file, (*self.server_keys, "enabled"), False)

    def advice(self, signals_folder: Path) -> Iterator[str]:
        if self.scope.project:
            yield "pi reads a project's settings only once you have trusted the project."
        yield "In a pi that is running, type /reload."
