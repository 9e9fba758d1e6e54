"""What a client declares. It only names files and values: ``watchd.install`` does the writing."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from watchd.install.extensions import extension_text
from watchd.settings.approvals import APPROVAL_HOOK, MESSAGE_HOOK, MESSAGE_MARK
from watchd.system import kernel

#: The name of the MCP server and of the skill.
NAME = "ccwatch"
SERVE = "serve-mcp"
HOME_VARIABLE = "CCWATCH_HOME"
LONGEST_WAIT_SECONDS = 7200
_HOOK_SECONDS = 10
#: The tools of Claude Code's through which a message can be sent.
_CAN_SEND = f"^(Bash|Monitor|mcp__.*{NAME}__ask_.*)$"

Keys = tuple[str, ...]


class Setting(NamedTuple):
    """A key in a JSON or TOML file has this value, or one that ``suffices``."""

    path: Path
    keys: Keys
    value: Any
    suffices: Callable[[Any], bool] | None = None


class ListItem(Setting):
    """A setting whose key has a list, of which this value is one item."""


class OwnFile(NamedTuple):
    """A whole file that ccwatch supplies. Its name ends in `.md`, `.js`, `.mjs` or `.npmrc`."""

    path: Path
    text: str
    #: What messages call it: "skill", "extension", "plugin" and so on.
    kind: str


class Launcher(NamedTuple):
    """How to run ccwatch from a program that has neither this shell's PATH nor its variables."""

    command: tuple[str, ...]
    env: Mapping[str, str]

    def compaction_hook(self, path: Path) -> ListItem:
        return self._hook(
            path, "SessionStart", self.hook_command("hook compact"), matcher="compact"
        )

    def approval_hook(self, path: Path) -> ListItem:
        return self._hook(path, "PermissionRequest", self.hook_command(APPROVAL_HOOK))

    def message_hook(self, path: Path) -> ListItem:
        """The event comes with every prompt, so the shell starts ccwatch only for a message."""
        check = f'printf %s "$event" | {self.hook_command(MESSAGE_HOOK)}'
        command = f"event=$(cat); case $event in *{shlex.quote(MESSAGE_MARK)}*) {check};; esac"
        return self._hook(path, "UserPromptSubmit", command)

    def mode_hook(self, path: Path) -> ListItem:
        """It runs before every command, so the shell alone writes the note."""
        home = self.env.get(HOME_VARIABLE)
        folder = shlex.quote(home) if home else f'"${{{HOME_VARIABLE}:-$HOME/.ccwatch}}"'
        # Stripping up to a field that is absent takes seconds in a long event, hence the `case`.
        script = (
            """event=$(cat); case $event in *'"permission_mode":"'*) ;; *) exit 0;; esac; """
            f"notes={folder}/modes; "
            """id=${event#*'"session_id":"'}; mode=${event#*'"permission_mode":"'}; """
            f"{{ command -v {shlex.quote(self.command[0])} && "
            """{ [ -d "$notes" ] || mkdir "$notes"; } && """
            """echo "${mode%%'"'*}" 1<>"$notes/${id%%'"'*}"; } >/dev/null 2>&1 || true"""
        )
        return self._hook(path, "PreToolUse", script, matcher=_CAN_SEND)

    def extension(
        self, path: Path, source: str | tuple[str, ...], kind: str = "extension"
    ) -> OwnFile:
        """``source`` names the agent's part in ``watchd/install/extensions``."""
        text = extension_text(source, self.command[0], self.env.get(HOME_VARIABLE))
        return OwnFile(path, text, kind)

    def hook_command(self, arguments: str) -> str:
        """A shell command that never fails, even once ccwatch is removed."""
        home = self.env.get(HOME_VARIABLE)
        prefix = f"{HOME_VARIABLE}={shlex.quote(home)} " if home else ""
        return f"{prefix}{shlex.join(self.command)} {arguments} 2>/dev/null || true"

    def _hook(self, path: Path, event: str, command: str, **when: str) -> ListItem:
        hook = {"type": "command", "command": command, "timeout": _HOOK_SECONDS}
        return ListItem(path, ("hooks", event), {**when, "hooks": [hook]})


class Scope(NamedTuple):
    """Whose settings: a user's, or those of one of that user's projects."""

    home: Path
    env: Mapping[str, str]
    project: Path | None = None
    platform: str = kernel.PLATFORM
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

    def tool_timeout(self, key: str, *, per_second: int = 1) -> Setting:
        """The server's limit on a call, so that it outlasts any wait. A longer one stays."""
        longest = LONGEST_WAIT_SECONDS * per_second
        return Setting(
            self.server_file,
            (*self.server_keys, key),
            longest + 60 * per_second,
            lambda limit: isinstance(limit, int | float) and limit > longest,
        )

    def extensions(self, launcher: Launcher) -> Iterator[OwnFile]:
        """The code that runs inside the agent. See ``Launcher.extension``."""
        yield from ()

    def vetoes(self) -> Iterator[Setting]:
        """The settings by which a user switches ccwatch off. They are reported, never undone."""
        yield from ()

    def advice(self, signals_folder: Path) -> Iterator[str]:
        """What is left for the user to decide."""
        yield from ()
