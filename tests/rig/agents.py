"""How each real agent is set up, started and typed at."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .binaries import cache_dir, locate
from .driver import DUMMY_KEY, Agent, World, toml
from .streams import PLAIN_MODEL, Json

#: Every agent that asks for permission by its own rules, but Claude Code and Codex, asks for this.
GUARDED_COMMAND = "touch"
#: Those agents also ask for each tool of an MCP server with this name.
GUARDED_SERVER = "guarded"


class Claude(Agent):
    name = "claude"
    ready_text = "❯"
    permission_text = "Do you want to proceed"
    headless_args = ("-p",)
    transcript_globs = (".claude/projects/**/*.jsonl",)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env |= {
            "ANTHROPIC_BASE_URL": world.model.url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
            "CLAUDE_CODE_TMPDIR": world.env["TMPDIR"],
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_TELEMETRY": "1",
        }
        #: Written to ``~/.claude/settings.json``.
        self.settings = {"permissions": {"defaultMode": "default", "allow": ["Bash"]}}

    def configure(self) -> None:
        permissions = dict(self.settings["permissions"])
        whole = [f"mcp__{name}" for name in self.mcp_servers if name not in self.approved_tools]
        named = [f"mcp__{name}__{x}" for name, tools in self.approved_tools.items() for x in tools]
        permissions["allow"] = permissions["allow"] + whole + named
        settings = self.settings | {"permissions": permissions, "hooks": self.hooks}
        self._write(".claude/settings.json", json.dumps(settings))
        path = self.world.home / ".claude.json"
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]], "rejected": []},
            # While Codex's sandbox runs, there is an empty /tmp/.git, which is taken for a project.
            "projects": {
                str(folder): {"hasTrustDialogAccepted": True, "allowedTools": []}
                for folder in (self.world.cwd, "/tmp")
            },
        } | (json.loads(path.read_text()) if path.exists() else {})
        self._write(path.name, json.dumps(state | {"mcpServers": self.mcp_servers}))


class Codex(Agent):
    name = "codex"
    ready_text = "for shortcuts"
    permission_text = "Would you like to run"
    headless_args = ("exec", "--skip-git-repo-check")
    transcript_globs = (".codex/sessions/**/rollout-*", ".codex/archived_sessions/**/rollout-*")

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env["RIG_API_KEY"] = DUMMY_KEY
        provider = {
            "name": "Scripted",
            "base_url": f"{world.model.url}/v1",
            "env_key": "RIG_API_KEY",
            "wire_api": "responses",
            "request_max_retries": 1,
            "stream_max_retries": 1,
        }
        #: Written to ``~/.codex/config.toml``.
        self.settings = {
            "model": "scripted-model",
            "model_provider": "rig",
            "model_providers": {"rig": provider},
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "tui": {"animations": False},
            "features": {"daemon_auto_start": False, "daemon_updates": False, "plugins": False},
            "projects": {str(world.cwd): {"trust_level": "trusted"}},
        }

    def configure(self) -> None:
        def approval(name: str) -> dict[str, object]:
            if name not in self.approved_tools:
                return {"default_tools_approval_mode": "approve"}
            return {"tools": {x: {"approval_mode": "approve"} for x in self.approved_tools[name]}}

        servers = {x: {"required": True} | approval(x) | y for x, y in self.mcp_servers.items()}
        settings = self.settings | {"mcp_servers": servers}
        self._write(
            ".codex/config.toml", "".join(f"{k} = {toml(v)}\n" for k, v in settings.items())
        )
        if self.hooks:
            self._write(".codex/hooks.json", json.dumps({"hooks": self.hooks}))


class JsonAgent(Agent):
    """An agent whose settings are JSON files, and whose prompt is the last flag's value."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env["PATH"] = f"{locate('node').parent}:{self.env['PATH']}"
        self._written: dict[str, str] = {}

    def headless_command(self, prompt: str, *args: str) -> list[str]:
        return [self.binary, *args, *self.headless_args, prompt]

    def _write_json(self, relative: str, content: Json) -> None:
        """Write a file only when the test has changed it, so that what others add to it stays."""
        text = json.dumps(content, indent=2) + "\n"
        if self._written.get(relative) != text:
            self._write(relative, text)
            self._written[relative] = text

    def _servers(self, **defaults: object) -> Json:
        return {name: defaults | server for name, server in self.mcp_servers.items()}


class Copilot(JsonAgent):
    name = "copilot"
    ready_text = "commands"
    permission_text = "Do you want to"
    busy_pattern = "(?i)esc (to )?(cancel|interrupt)"
    interrupt_keys = ("Escape", "Escape")
    headless_args = ("-p",)
    transcript_globs = (".copilot/session-state/*/events.jsonl",)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": world.model.url,
            "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
            "COPILOT_MODEL": PLAIN_MODEL,
            # It takes seconds to unpack itself, so all homes share one copy.
            "COPILOT_CACHE_HOME": str(cache_dir() / "copilot/cache"),
        }
        #: The commands that a terminal session runs without asking. A headless run may run any.
        self.allowed = ["sh", "sleep", "ccwatch"]

    def configure(self) -> None:
        self._write_json(".copilot/config.json", {"trustedFolders": [str(self.world.cwd)]})
        if self.settings:
            self._write_json(".copilot/settings.json", self.settings)
        if self.mcp_servers:
            servers = self._servers(type="local", tools=["*"])
            self._write_json(".copilot/mcp-config.json", {"mcpServers": servers})

    def headless_command(self, prompt: str, *args: str) -> list[str]:
        return super().headless_command(prompt, "--allow-all-tools", *args)

    def terminal_command(self, *args: str) -> list[str]:
        servers = [name for name in self.mcp_servers if name != GUARDED_SERVER]
        tools = [*servers, *(f"shell({each}:*)" for each in self.allowed)]
        return [self.binary, *(f"--allow-tool={tool}" for tool in tools), *args]


class OpenCode1(JsonAgent):
    name = "opencode1"
    ready_text = "Ask anything"
    permission_text = "Permission required"
    busy_pattern = "esc (again to )?interrupt"
    interrupt_keys = ("Escape", "Escape")
    headless_args = ("run",)
    transcript_globs = (".local/share/opencode/opencode.db",)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env |= {
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            # With a plugin it runs npm, which would go on trying the network.
            "npm_config_offline": "true",
        }
        options = {"baseURL": f"{world.model.url}/v1", "apiKey": DUMMY_KEY}
        provider = {"npm": "@ai-sdk/anthropic", "options": options, "models": {PLAIN_MODEL: {}}}
        #: Written to ``~/.config/opencode/opencode.json``.
        self.settings = {
            "$schema": "https://opencode.ai/config.json",  # Or OpenCode would add it.
            "model": f"rig/{PLAIN_MODEL}",
            "provider": {"rig": provider},
            "permission": {"bash": {"*": "allow", f"{GUARDED_COMMAND} *": "ask"}},
        }

    def add_mcp_server(self, name: str, command: Sequence[str], **options: object) -> None:
        self.mcp_servers[name] = {"type": "local", "command": list(command), **options}
        if name == GUARDED_SERVER:
            self.settings["permission"][f"{name}_*"] = "ask"

    def configure(self) -> None:
        servers = {"mcp": self.mcp_servers} if self.mcp_servers else {}
        self._write_json(".config/opencode/opencode.json", self.settings | servers)

    def headless_command(self, prompt: str, *args: str) -> list[str]:
        return [self.binary, *self.headless_args, *args, prompt]


class OpenCode2(OpenCode1):
    name = "opencode2"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        #: Its background server's, since the default is one port for every home. No other world
        #: has this model's port, and the system gives out no port as low as the result.
        self.port = world.model.server_address[1] - 30000

    def configure(self) -> None:
        super().configure()
        self._write_json(".config/opencode/service.json", {"port": self.port})


class Pi(JsonAgent):
    name = "pi"
    ready_text = PLAIN_MODEL
    permission_text = "May the agent run"
    busy_pattern = "Working|Retrying"
    exit_command = "/quit"
    headless_args = ("-p",)
    transcript_globs = (".pi/agent/sessions/**/*.jsonl",)
    #: pi has no permissions of its own. This stands for the extension that a user would add.
    GUARD = f"""export default (pi) => pi.on("tool_call", async (call, context) => {{
  const isGuardedTool = call.toolName.startsWith("mcp__{GUARDED_SERVER}__");
  const command = isGuardedTool ? call.toolName : (call.input.command ?? "");
  if (!isGuardedTool && !command.startsWith("{GUARDED_COMMAND} ")) return;
  if (!(await context.ui.confirm(`{permission_text} ${{command}}?`, "")))
    return {{ block: true, reason: "The user said no." }};
}});
"""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env |= {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        #: Written to ``~/.pi/agent/settings.json``.
        self.settings = {"defaultProvider": "rig", "defaultModel": PLAIN_MODEL}
        #: Its entry in ``models.json``.
        self.model = {"id": PLAIN_MODEL}

    def configure(self) -> None:
        provider = {
            "baseUrl": self.world.model.url,
            "api": "anthropic-messages",
            "apiKey": DUMMY_KEY,
            "models": [self.model],
        }
        self._write_json(".pi/agent/models.json", {"providers": {"rig": provider}})
        self._write_json(".pi/agent/settings.json", self.settings)
        self._write(".pi/agent/extensions/guard.js", self.GUARD)
        if self.mcp_servers:
            self._write_json(".pi/agent/mcp.json", {"mcpServers": self._servers(exposure="direct")})


class Gemini(JsonAgent):
    name = "gemini"
    ready_text = "Type your message"
    permission_text = "Allow once"
    busy_pattern = "esc to cancel"
    exit_command = "/quit"
    headless_args = ("-p",)
    transcript_globs = (".gemini/tmp/*/chats/**/*.json*",)

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.env |= {"GEMINI_API_KEY": DUMMY_KEY, "GOOGLE_GEMINI_BASE_URL": world.model.url}
        #: Written to ``~/.gemini/settings.json``.
        self.settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-flash"},
        }
        #: The commands that a terminal session runs without asking. A headless run may run any.
        self.allowed = ["sh", "sleep", "ccwatch"]

    def configure(self) -> None:
        servers = {x: {"trust": x != GUARDED_SERVER} | y for x, y in self.mcp_servers.items()}
        added = {"mcpServers": servers, "hooks": self.hooks}
        settings = self.settings | {key: value for key, value in added.items() if value}
        self._write_json(".gemini/settings.json", settings)
        self._write_json(".gemini/trustedFolders.json", {str(self.world.cwd): "TRUST_FOLDER"})
        # With the setting `tools.allowed`, every other command would be denied with no prompt.
        rule = {"toolName": "run_shell_command", "commandPrefix": self.allowed}
        rule |= {"decision": "allow", "priority": 100}
        self._write(".gemini/policies/rig.toml", f"rule = [{toml(rule)}]\n")

    def headless_command(self, prompt: str, *args: str) -> list[str]:
        return super().headless_command(prompt, "--yolo", *args)


AGENTS: dict[str, type[Agent]] = {
    kind.name: kind for kind in (Claude, Codex, Copilot, OpenCode1, OpenCode2, Pi, Gemini)
}
