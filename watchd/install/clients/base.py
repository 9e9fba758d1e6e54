"""What a client declares. It only names files and values: ``watchd.install`` does the writing."""

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from watchd.settings.approvals import APPROVAL_HOOK

#: The name of the MCP server and of the skill.
NAME = "ccwatch"
SERVE = "serve-mcp"
HOME_VARIABLE = "CCWATCH_HOME"
_HOOK_SECONDS = 10

Keys = tuple[str, ...]
#: The way to a value in a settings file: keys, and places in lists.
Route = Sequence[str | int]


class Setting(NamedTuple):
    """A key in a JSON or TOML file has this value, or one that ``suffices``."""

    path: Path
    keys: Keys
    value: Any
    suffices: Callable[[Any], bool] | None = None


class ListItem(Setting):
    """A setting whose key has a list, of which this value is one item."""


class Launcher(NamedTuple):
    """How to run ccwatch from a program that has neither this shell's PATH nor its variables."""

    command: tuple[str, ...]
    env: Mapping[str, str]

    def compaction_hook(self, path: Path) -> ListItem:
        return self._hook(path, "SessionStart", "hook compact", matcher="compact")

    def approval_hook(self, path: Path) -> ListItem:
        return self._hook(path, "PermissionRequest", APPROVAL_HOOK)

    def _hook(self, path: Path, event: str, arguments: str, **when: str) -> ListItem:
        """The hook's command never fails, even once ccwatch is removed."""
        home = self.env.get(HOME_VARIABLE)
        prefix = f"{HOME_VARIABLE}={shlex.quote(home)} " if home else ""
        command = f"{prefix}{shlex.join(self.command)} {arguments} 2>/dev/null || true"
        hook = {"type": "command", "command": command, "timeout": _HOOK_SECONDS}
        return ListItem(path, ("hooks", event), {**when, "hooks": [hook]})


class Scope(NamedTuple):
    """Whose settings: a user's, or those of one of that user's projects."""

    home: Path
    env: Mapping[str, str]
    project: Path | None = None
    platform: str = sys.platform
    #: Whether to have the hook that shows approvals. None leaves it as it is.
    approval_hook: bool | None = None

    def folder(self, variable: str) -> Path | None:
        value = self.env.get(variable)
        return Path(os.path.abspath(os.path.expanduser(value))) if value else None

    @property
    def app_settings(self) -> Path:
        """Where desktop programs keep their settings."""
        if self.platform == "darwin":
            return self.home / "Library" / "Application Support"
        return self.folder("XDG_CONFIG_HOME") or self.home / ".config"


class McpClient:
    """A program that can start MCP servers, with the places of its settings in one scope."""

    name: ClassVar[str]
    title: ClassVar[str]
    #: Commands whose presence on PATH shows that the program is installed.
    programs: ClassVar[tuple[str, ...]] = ()
    root_variable: ClassVar[str | None] = None
    #: The key under which ``server_file`` lists MCP servers.
    servers_key: ClassVar[str] = "mcpServers"
    #: Whether a server's entry says `"type": "stdio"`.
    names_transport: ClassVar[bool] = True
    has_projects: ClassVar[bool] = True
    #: Whether its JSON may have comments and trailing commas. Others load nothing of such a file.
    reads_jsonc: ClassVar[bool] = False
    #: The setting that shows that the plugin is on, which makes ``install`` needless.
    plugin_switch: Setting | None = None
    #: The setting that approves every tool in advance. Version 0.1.0 wrote it.
    blanket_approval: Setting | None = None
    #: The user's own folder of this program, whatever the scope.
    root: Path
    server_file: Path
    skills_folder: Path | None = None

    def __init__(self, scope: Scope) -> None:
        """A subclass goes on to set the paths and settings above, which depend on the scope."""
        self.scope = scope
        self.server_keys = self.servers_key, NAME

    @property
    def program(self) -> str | None:
        path = self.scope.env.get("PATH")
        return next(filter(None, (shutil.which(name, path=path) for name in self.programs)), None)

    @property
    def is_found(self) -> bool:
        return os.path.isdir(self.root) or self.program is not None

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        file, server = self.server_file, self.server_keys
        program, *arguments = launcher.command
        if self.names_transport:
            yield Setting(file, (*server, "type"), "stdio")
        yield Setting(file, (*server, "command"), program)
        yield Setting(file, (*server, "args"), [*arguments, SERVE])
        for variable, value in launcher.env.items():
            if variable != self.root_variable:  # The client sets its own folder's variable.
                yield Setting(file, (*server, "env", variable), value)

    def vetoes(self) -> Iterator[Setting]:
        """The settings by which a user switches ccwatch off. They are reported, never undone."""
        yield from ()

    def advice(self, signals_folder: Path) -> Iterator[str]:
        """What is left for the user to decide."""
        yield from ()
