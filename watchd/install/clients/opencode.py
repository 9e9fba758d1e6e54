"""Registering with OpenCode. Versions 1 and 2 read the same files."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from watchd.install.clients.base import NAME, SERVE, Launcher, McpClient, OwnFile, Scope, Setting
from watchd.install.files import read
from watchd.settings.approvals import UNAPPROVED_TOOLS
from watchd.util import jsonc

_COMMON = "opencode_common.js"
_FILES = "opencode.json", "opencode.jsonc"
_NPM_SETTINGS = """\
# Written by `ccwatch install`. Once it has a plugin, OpenCode 1 waits for npm at its start.
# Where the registry cannot be reached, npm would go on trying for 70 s each time.
fetch-retries=0
"""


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
        yield from self._prompts()

    def _prompts(self) -> Iterator[Setting]:
        """The last rule that fits decides, so one is added only where the user has none."""
        folders = {self.root, self._folder, self.server_file.parent}
        patterns = {x for folder in folders for name in _FILES for x in _ruled_in(folder / name)}
        for action in (f"{NAME}_{tool}" for tool in UNAPPROVED_TOOLS):
            if not any(fnmatchcase(action, each) for each in patterns - {action}):
                yield Setting(self.server_file, ("permission", action), "ask", _is_rule)

    def extensions(self, launcher: Launcher) -> Iterator[OwnFile]:
        plugins = self._folder / "plugins"
        yield launcher.extension(plugins / f"{NAME}.js", (_COMMON, "opencode.js"), "plugin")
        # OpenCode 1 loads no folders, and OpenCode 2's terminal only a folder's `tui.js`.
        sources = _COMMON, "opencode_terminal.js"
        yield launcher.extension(plugins / NAME / "tui.js", sources, "terminal's plugin")
        npm_settings = self._folder / ".npmrc"
        if read(npm_settings) in (None, _NPM_SETTINGS.encode()):
            yield OwnFile(npm_settings, _NPM_SETTINGS, "setting for npm")

    def vetoes(self) -> Iterator[Setting]:
        yield Setting(self.server_file, (*self.server_keys, "enabled"), False)


def _ruled_in(path: Path) -> Iterator[str]:
    """The patterns of the tools that the file has rules for, in either version's form."""
    try:
        settings = jsonc.load(path.read_text("utf-8-sig"), trailing_commas=True)
    except (OSError, ValueError, RecursionError):
        return
    for key in ("permission", "tools", "permissions"):
        match settings.get(key) if isinstance(settings, dict) else None:
            case str():
                yield "*"
            case dict(rules):
                yield from rules
            case list(rules):
                yield from (str(rule.get("action")) for rule in rules if isinstance(rule, dict))


def _is_rule(value: object) -> bool:
    return isinstance(value, str | dict)


def _settings_in(folder: Path) -> Path:
    """The file that has ccwatch, or else the one that OpenCode reads last."""
    plain, commented = (folder / name for name in _FILES)
    for path in (commented, plain):
        with suppress(OSError):
            if f'"{SERVE}"'.encode() in path.read_bytes():
                return path
    return commented if commented.exists() else plain
