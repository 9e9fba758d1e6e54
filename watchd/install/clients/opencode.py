"""Registering with OpenCode. Versions 1 and 2 read the same files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchd.install.clients.base import NAME, SERVE, Launcher, McpClient, OwnFile, Scope, Setting

_COMMON = "opencode_common.js"


class OpenCodeClient(McpClient):
    """OpenCode, which allows every MCP tool unless its user has said otherwise."""

    name = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    servers_key = "mcp"
    reads_jsonc = True

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = (scope.folder("XDG_CONFIG_HOME") or scope.home / ".config") / "opencode"
        self._folder = scope.project / ".opencode" if scope.project else self.root
        self.server_file = _settings_in(scope.project or self.root)
        self.skills_folder = (scope.project or scope.home) / ".agents" / "skills"

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        file, server = self.server_file, self.server_keys
        yield Setting(file, (*server, "type"), "local")
        yield Setting(file, (*server, "command"), [*launcher.command, SERVE])
        for variable, value in launcher.env.items():
            yield Setting(file, (*server, "environment", variable), value)
        yield self.tool_timeout("timeout", per_second=1000)

    def extensions(self, launcher: Launcher) -> Iterator[OwnFile]:
        plugins = self._folder / "plugins"
        yield launcher.extension(plugins / f"{NAME}.js", (_COMMON, "opencode.js"), "plugin")
        # OpenCode 1 loads no folders, and OpenCode 2's terminal only a folder's `tui.js`.
        sources = _COMMON, "opencode_terminal.js"
        yield launcher.extension(plugins / NAME / "tui.js", sources, "terminal's plugin")

    def vetoes(self) -> Iterator[Setting]:
        yield Setting(self.server_file, (*self.server_keys, "enabled"), False)


def _settings_in(folder: Path) -> Path:
    """The file that has ccwatch, or else the one that OpenCode reads last."""
    plain, commented = folder / "opencode.json", folder / "opencode.jsonc"
    for path in (commented, plain):
        with suppress(OSError):
            if f'"{SERVE}"'.encode() in path.read_bytes():
                return path
    return commented if commented.exists() else plain
