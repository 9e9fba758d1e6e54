"""What is written for each host, and where."""

import json
import tomllib
from pathlib import Path

import pytest

from ccwatch_mcp.server import TOOLS
from ccwatch_mcp.waiting_tools import MAX_WAIT_SECONDS
from watchd.install.clients import MCP_CLIENTS
from watchd.install.clients.base import Scope
from watchd.settings.approvals import APPROVED_TOOLS

# A mac keeps these elsewhere, which has a test of its own.
APPS = Scope(Path(), {}).app_settings
USER_FILES = {
    "claude": {".claude.json", ".claude/settings.json", ".claude/skills/ccwatch/SKILL.md"},
    "codex": {".codex/config.toml", ".codex/hooks.json", ".agents/skills/ccwatch/SKILL.md"},
    "opencode": {
        ".config/opencode/opencode.json",
        ".config/opencode/.npmrc",
        ".config/opencode/plugins/ccwatch.js",
        ".config/opencode/plugins/ccwatch/tui.js",
        ".agents/skills/ccwatch/SKILL.md",
    },
    "pi": {
        ".pi/agent/mcp.json",
        ".pi/agent/extensions/ccwatch.js",
        ".agents/skills/ccwatch/SKILL.md",
    },
    "cursor": {".cursor/mcp.json", ".cursor/skills/ccwatch/SKILL.md"},
    "vscode": {f"{APPS}/Code/User/mcp.json", ".copilot/skills/ccwatch/SKILL.md"},
    "claude-desktop": {f"{APPS}/Claude/claude_desktop_config.json"},
}
PROJECT_FILES = {
    "claude": {".mcp.json", ".claude/settings.local.json", ".claude/skills/ccwatch/SKILL.md"},
    "codex": {".codex/config.toml", ".codex/hooks.json", ".agents/skills/ccwatch/SKILL.md"},
    "cursor": {".cursor/mcp.json", ".cursor/skills/ccwatch/SKILL.md"},
    "opencode": {
        "opencode.json",
        ".opencode/.npmrc",
        ".opencode/plugins/ccwatch.js",
        ".opencode/plugins/ccwatch/tui.js",
        ".agents/skills/ccwatch/SKILL.md",
    },
    "pi": {".pi/mcp.json", ".pi/extensions/ccwatch.js", ".agents/skills/ccwatch/SKILL.md"},
    "vscode": {".vscode/mcp.json", ".github/skills/ccwatch/SKILL.md"},
}
CASES = [
    *(pytest.param([name], files, id=name) for name, files in USER_FILES.items()),
    *(
        pytest.param([name, "--project"], {f"app/{file}" for file in files}, id=f"{name}-project")
        for name, files in PROJECT_FILES.items()
    ),
]


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text())


@pytest.mark.parametrize(("args", "files"), CASES)
def test_install_makes_the_files_it_names_and_uninstall_leaves_no_trace(desk, args, files):
    before = desk.snapshot()

    [host] = desk.json("install", *args)["hosts"]

    made = {name for name in desk.snapshot().keys() - before if (desk.home / name).is_file()}
    assert {name for name in made if not name.startswith(".ccwatch/")} == files
    assert {change["path"] for change in host["changes"]} == {f"{desk.home}/{n}" for n in files}
    desk.json("uninstall", *args)
    assert desk.snapshot() == before


@pytest.mark.parametrize(("args", "files"), CASES)
def test_a_second_install_touches_nothing(desk, args, files):
    desk.json("install", *args)
    before = desk.snapshot(), [(desk.home / name).stat().st_ino for name in files]

    assert ": already installed\n" in desk.run("install", *args).out
    assert (desk.snapshot(), [(desk.home / name).stat().st_ino for name in files]) == before


def test_each_host_gets_its_own_format(desk):
    desk.json("install", *MCP_CLIENTS)

    server = {"command": desk.command, "args": ["serve-mcp"]}
    typed = {"ccwatch": {"type": "stdio", **server}}
    assert read(desk.home / ".claude.json") == {"mcpServers": typed}
    command = f"{desk.command} hook compact 2>/dev/null || true"
    hook = {"matcher": "compact", "hooks": [{"type": "command", "command": command, "timeout": 10}]}
    harmless = [name for name, tool in TOOLS.items() if not tool.annotations.destructive_hint]
    assert TOOLS.keys() - harmless == {"ask_session", "cancel_message", "delete_bookmark"}
    assert sorted(APPROVED_TOOLS) == sorted(harmless)
    hooks = {"hooks": {"SessionStart": [hook]}}
    allowed = {"allow": [f"mcp__ccwatch__{name}" for name in APPROVED_TOOLS]}
    claude = read(desk.home / ".claude/settings.json")
    [on_prompt] = claude["hooks"].pop("UserPromptSubmit")
    assert f"| {desk.command} hook message " in on_prompt["hooks"][0]["command"]
    [before_call] = claude["hooks"].pop("PreToolUse")
    assert f"command -v {desk.command} " in before_call["hooks"][0]["command"]
    assert claude == {"permissions": allowed, **hooks}
    assert read(desk.home / ".codex/hooks.json") == hooks
    assert read(desk.home / ".cursor/mcp.json") == {"mcpServers": typed}
    assert read(desk.home / APPS / "Code/User/mcp.json") == {"servers": typed}
    desktop = read(desk.home / APPS / "Claude/claude_desktop_config.json")
    assert desktop == {"mcpServers": {"ccwatch": server}}
    codex = read(desk.home / ".codex/config.toml")["mcp_servers"]["ccwatch"]
    assert codex.items() >= server.items()
    assert "default_tools_approval_mode" not in codex
    modes = {name: tool.get("approval_mode") for name, tool in codex["tools"].items()}
    assert [name for name, mode in modes.items() if mode == "approve"] == APPROVED_TOOLS
    assert codex["tool_timeout_sec"] > MAX_WAIT_SECONDS


def test_the_sandbox_setting_is_printed_and_not_set(desk):
    out = desk.run("install", "codex").out

    assert f'writable_roots = ["{desk.home}/.ccwatch/signals"]' in out
    assert (desk.home / ".ccwatch/signals").is_dir()
    assert "sandbox" not in (desk.home / ".codex/config.toml").read_text()


def test_bare_install_finds_hosts_by_folder_or_by_program(desk):
    (desk.home / ".cursor").mkdir()
    desk.program("codex")

    assert [host["host"] for host in desk.json("install")["hosts"]] == ["codex", "cursor"]


def test_with_no_host_it_says_where_it_looked(desk):
    before = desk.snapshot()

    code, _, err = desk.run("install")

    assert (code, json.loads(err)["error"]) == (1, "not_found")
    assert f"{desk.home}/.codex" in err
    assert desk.snapshot() == before


def test_uninstalling_one_host_leaves_the_others_whole(desk):
    desk.json("install", "claude")
    only_claude = desk.snapshot()
    desk.json("install", "codex", "vscode")

    desk.json("uninstall", "codex", "vscode")

    assert desk.snapshot() == only_claude


def test_moved_folders_are_used_and_told_to_the_other_hosts(desk, monkeypatch):
    moved = {"CLAUDE_CONFIG_DIR": "cc", "CODEX_HOME": "cx", "CCWATCH_HOME": "state"}
    paths = {name: str(desk.home / folder) for name, folder in moved.items()}
    for name, path in paths.items():
        monkeypatch.setenv(name, path)

    desk.json("install", "claude", "codex", "cursor")

    assert read(desk.home / ".cursor/mcp.json")["mcpServers"]["ccwatch"]["env"] == paths
    claude = read(desk.home / "cc/.claude.json")["mcpServers"]["ccwatch"]
    codex = read(desk.home / "cx/config.toml")["mcp_servers"]["ccwatch"]
    assert claude["env"].keys() == {"CODEX_HOME", "CCWATCH_HOME"}
    assert codex["env"].keys() == {"CLAUDE_CONFIG_DIR", "CCWATCH_HOME"}


@pytest.mark.parametrize(
    ("platform", "env", "folder"),
    [
        ("darwin", {"XDG_CONFIG_HOME": "/xdg"}, "/h/Library/Application Support"),
        ("linux", {"XDG_CONFIG_HOME": "/xdg"}, "/xdg"),
        ("linux", {}, "/h/.config"),
    ],
)
def test_desktop_programs_keep_their_settings_by_platform(platform, env, folder):
    host = MCP_CLIENTS["vscode"](Scope(Path("/h"), env, platform=platform))

    assert host.server_file == Path(folder, "Code/User/mcp.json")


def test_a_project_is_the_work_tree_that_holds_the_directory(desk, monkeypatch):
    (desk.cwd / ".git").mkdir()
    monkeypatch.chdir(desk.write("app/src/deep/file", "").parent)

    desk.json("install", "cursor", "--project")

    assert (desk.cwd / ".cursor/mcp.json").exists()


def test_a_home_is_never_a_project(desk, monkeypatch):
    (desk.home / ".git").mkdir()
    desk.json("install", "cursor", "--project")
    monkeypatch.chdir(desk.home)

    assert "This is your home" in desk.run("install", "cursor", "--project").err
    assert (desk.cwd / ".cursor").exists()
    assert not (desk.home / ".cursor").exists()


def test_a_host_without_projects_is_refused_or_passed_over(desk):
    (desk.home / APPS / "Claude").mkdir(parents=True)
    (desk.home / ".cursor").mkdir()

    assert "has no project settings" in desk.run("install", "claude-desktop", "--project").err
    assert [host["host"] for host in desk.json("install", "--project")["hosts"]] == ["cursor"]


def test_print_shows_what_install_would_write_and_none_of_the_users_secrets(desk):
    desk.write(".cursor/mcp.json", '{"mcpServers": {"db": {"env": {"TOKEN": "secret"}}}}')
    before = desk.snapshot()

    out = desk.run("install", "cursor", "codex", "--print").out
    [codex] = desk.json("install", "codex", "--print")["hosts"]

    assert desk.snapshot() == before
    assert f"would change {desk.home}/.cursor/mcp.json" in out
    assert "[mcp_servers.ccwatch]" in out
    assert "secret" not in out
    desk.json("install", "codex")
    assert codex["samples"] == {c["path"]: Path(c["path"]).read_text() for c in codex["changes"]}


def test_uninstall_print_changes_nothing(desk):
    desk.json("install", "cursor")
    before = desk.snapshot()

    assert f"would delete {desk.home}/.cursor/mcp.json" in desk.run("uninstall", "--print").out
    assert desk.snapshot() == before


@pytest.mark.parametrize("order", [("codex", "pi"), ("pi", "codex")])
def test_a_skill_that_two_clients_read_stays_until_both_are_uninstalled(desk, monkeypatch, order):
    before, skill = desk.snapshot(), desk.home / ".agents/skills/ccwatch/SKILL.md"
    desk.json("install", "codex", "pi")
    monkeypatch.setattr("watchd.install.plan.skill_text", lambda _: "A later version.")
    desk.json("install", "codex")

    desk.json("uninstall", order[0])
    assert skill.read_text() == "A later version."
    desk.json("uninstall", order[1])
    assert desk.snapshot() == before
