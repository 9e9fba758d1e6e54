"""What a client declares. It only names files and values: ``watchd.install`` does the writing."""

import os
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

#: Of the MCP server and of the skill.from watchd.settings.approvals import APPROVAL_HOOK
from watchd.settings.approvals import APPROVAL_HOOK

NAME = "ccwatch"
SERVE = "serve-mcp"
HOME_VARIABLE = "CCWATCH_HOME"
_HOOK_SECONDS = 10

Keys = tuple[str, ...]
#: The way to a value in a settings file: keys, and places in lists.
Route = Sequence[str | int]


class KeyValue(NamedTuple):
    """A key in a JSON or TOML file has this value, or one that ``suffices``."""

    path: Path
    keys: Keys
    value: Any
    suffices: Callable[[Any], bool] | None = None


class ListItem(NamedTuple):
    """A list in a JSON or TOML file holds this value."""

    path: Path
    keys: Keys
    value: Any


Setting = KeyValue | ListItem


class Launcher(NamedTuple):
    """How to run ccwatch from a program that has neither this shell's PATH nor its variables."""

    command: tuple[str, ...]
    env: Mapping[str, str]

    def compaction_hook(self, path: Path) -> ListItem:
        return self._hook(path, "SessionStart", "hook compact", matcher="compact")

    def approval_hook(self, path: Path) -> ListItem:
        return self._hook(path, "PermissionRequest", APPROVAL_HOOK)

    def _hook(self, path: Path, event: str, arguments: str, **when: str) -> ListItem:
        """It never fails, even once ccwatch is gone."""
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


class McpClient(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    programs: ClassVar[tuple[str, ...]] = ()
    root_variable: ClassVar[str | None] = None
    #: The key under which ``server_file`` lists MCP servers.
    servers_key: ClassVar[str] = "mcpServers"
    server_fields: ClassVar[Mapping[str, Any]] = {"type": "stdio"}
    has_projects: ClassVar[bool] = True
    takes_trailing_commas: ClassVar[bool] = False

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    @property
    @abstractmethod
    def root(self) -> Path:
        """The user's own folder of this program, whatever the scope."""

    @property
    @abstractmethod
    def server_file(self) -> Path: ...

    @property
    def skills_folder(self) -> Path | None:
        return None

    @property
    def plugin_switch(self) -> KeyValue | None:
        """What shows that the plugin is on, which makes ``install`` needless."""
        return None

    @property
    def blanket_approval(self) -> Setting | None:
        """What approves every tool in advance. Version 0.1.0 wrote it."""
        return None

    @property
    def server_keys(self) -> Keys:
        return (self.servers_key, NAME)

    @property
    def program(self) -> str | None:
        path = self.scope.env.get("PATH")
        return next(filter(None, (shutil.which(name, path=path) for name in self.programs)), None)

    @property
    def is_found(self) -> bool:
        return os.path.isdir(self.root) or self.program is not None

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        program, *arguments = launcher.command
        fields = {**self.server_fields, "command": program, "args": [*arguments, SERVE]}
        for key, value in fields.items():
            yield KeyValue(self.server_file, (*self.server_keys, key), value)
        for variable, value in launcher.env.items():
            if variable != self.root_variable:  # The client knows best where it runs.
                yield KeyValue(self.server_file, (*self.server_keys, "env", variable), value)

    def vetoes(self) -> Iterator[Setting]:
        """The settings by which a user switches ccwatch off. They are reported, never undone."""
        yield from ()

    def advice(self, signals_folder: Path) -> Iterator[str]:
        """What is left for the user to decide."""
        yield from ()
