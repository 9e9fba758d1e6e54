"""Registering with Codex."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from watchd.install.clients.base import HOME_VARIABLE, Launcher, ListItem, McpClient, Scope, Setting
from watchd.install.clients.claude import ClaudeCodeClient
from watchd.settings.approvals import APPROVAL_HOOK, APPROVED_TOOLS

_ROOT_VARIABLE = "CODEX_HOME"
_STARTUP_SECONDS = 60  # The first start after a reboot or a cleared cache is slow.
_GRACE_MS = 10_000
_TOKENS = 12_000


class CodexClient(McpClient):
    """Codex, whose default limits on a server's start, calls and results are too tight."""

    name = "codex"
    title = "Codex"
    programs = ("codex",)
    root_variable = _ROOT_VARIABLE
    servers_key = "mcp_servers"
    names_transport = False

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self.root = scope.folder(_ROOT_VARIABLE) or scope.home / ".codex"
        folder = scope.project / ".codex" if scope.project else self.root
        self.server_file, self._hooks_file = folder / "config.toml", folder / "hooks.json"
        self.skills_folder = (scope.project or scope.home) / ".agents" / "skills"
        keys = *self.server_keys, "default_tools_approval_mode"
        self.blanket_approval = Setting(self.server_file, keys, "approve")

    def settings(self, launcher: Launcher) -> Iterator[Setting]:
        file, server = self.server_file, self.server_keys
        # By default a turn starts without the tools of a server that takes over a second, as a
        # cold start does. `required` would wait too, but stops Codex once ccwatch is removed.
        yield Setting(file, ("mcp_optional_startup_grace_ms",), _GRACE_MS, _is_number)
        yield from super().settings(launcher)
        yield Setting(file, (*server, "startup_timeout_sec"), _STARTUP_SECONDS, _is_number)
        yield self.tool_timeout("tool_timeout_sec")
        # Codex gives a server only the variables that are named here.
        for variable in (HOME_VARIABLE, ClaudeCodeClient.root_variable, _ROOT_VARIABLE):
            yield ListItem(file, (*server, "env_vars"), variable)
        for tool in APPROVED_TOOLS:
            keys = *server, "tools", tool
            # Without this, `codex exec` rejects a tool that is not read-only.
            yield Setting(file, (*keys, "approval_mode"), "approve", _is_chosen)
            # By default Codex may keep only 12 KB of a result, so ccwatch would give less at once.
            yield Setting(file, (*keys, "output_token_limit"), _TOKENS, _is_number)
        yield launcher.compaction_hook(self._hooks_file)
        if self._wants_approval_hook:
            yield launcher.approval_hook(self._hooks_file)

    @property
    def _wants_approval_hook(self) -> bool:
        if self.scope.approval_hook is None:
            with suppress(OSError):
                return f" {APPROVAL_HOOK} 2>".encode() in self._hooks_file.read_bytes()
        return bool(self.scope.approval_hook)

    def vetoes(self) -> Iterator[Setting]:
        yield Setting(self.server_file, (*self.server_keys, "enabled"), False)

    def advice(self, signals_folder: Path) -> Iterator[str]:
        if self.scope.project:
            yield "Codex reads a project's settings only once you have trusted the project."
        yield (
            "Codex skips the hook that follows compaction until you trust it. It asks once, at "
            "its next start in a terminal; /hooks shows the answer."
        )
        if self._wants_approval_hook:
            yield "The same goes for the hook that shows ccwatch when Codex waits for an approval."
        else:
            yield (
                "To see approvals in a Codex that is off its background server, as any -c flag "
                "makes it, run this again with --approval-hook. Codex will ask once whether you "
                "trust that hook."
            )
        folder = json.dumps(str(signals_folder), ensure_ascii=False)
        yield (
            "The MCP tool sends signals as things are. To let Codex's sandboxed shell send them "
            f"too, add this to {self.server_file} yourself:\n"
            f"  [sandbox_workspace_write]\n  writable_roots = [{folder}]"
        )


def _is_chosen(mode: object) -> bool:
    return isinstance(mode, str)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
