"""Uninstall takes back what install added, and what is the user's stays the user's."""

import json
import shutil
import tomllib

from watchd.install.clients import MCP_CLIENTS
from watchd.install.clients.base import ListItem
from watchd.install.clients.editors import CursorClient

BY_HAND = """\
mcp_optional_startup_grace_ms = 0

[mcp_servers.ccwatch]
command = "ccwatch"
args = ["serve-mcp"]
tool_timeout_sec = 60
startup_timeout_sec = 5
"""


def edit_json(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


def test_a_permission_that_was_there_before_stays(desk):
    path = desk.write(".claude/settings.json", text := '{"permissions":{"allow":["mcp__ccwatch"]}}')
    desk.json("install", "claude")

    desk.json("uninstall")

    assert path.read_text() == text


def test_a_file_that_install_made_stays_once_others_use_it(desk):
    desk.json("install", "claude")
    state, settings = desk.home / ".claude.json", desk.home / ".claude/settings.json"
    edit_json(state, lambda it: it.update(theme="dark"))
    edit_json(settings, lambda it: it["permissions"]["allow"].insert(0, "Bash"))

    desk.json("uninstall")

    assert json.loads(state.read_text()) == {"theme": "dark"}
    assert json.loads(settings.read_text()) == {"permissions": {"allow": ["Bash"]}}


def test_a_server_registered_by_hand_is_completed_and_then_restored(desk):
    path = desk.write(".codex/config.toml", BY_HAND)

    desk.json("install", "codex")

    settings = tomllib.loads(path.read_text())
    server = settings["mcp_servers"]["ccwatch"]
    assert (server["command"], server["tool_timeout_sec"]) == (desk.command, 7260)
    assert (server["startup_timeout_sec"], settings["mcp_optional_startup_grace_ms"]) == (5, 0)
    path.write_text("# Mine\n" + path.read_text())
    assert "before install, and stays" in desk.run("uninstall").out
    desk.json("uninstall")
    assert path.read_text() == "# Mine\n" + BY_HAND


def test_a_value_that_the_user_has_changed_since_stays(desk):
    desk.json("install", "codex")
    path = desk.home / ".codex/config.toml"
    path.write_text(path.read_text().replace("10000", "2500"))

    desk.json("uninstall")

    assert tomllib.loads(path.read_text()) == {"mcp_optional_startup_grace_ms": 2500}


def test_a_switch_that_the_user_has_turned_off_is_reported_and_stays(desk):
    path = desk.write(".codex/config.toml", BY_HAND + "enabled = false\n")

    assert "mcp_servers.ccwatch.enabled in" in desk.run("install", "codex").out
    assert "enabled = false" in path.read_text()


def test_a_moved_command_is_followed_and_still_taken_back(desk, monkeypatch):
    moved, path = desk.program("ccwatch"), desk.write(".codex/config.toml", BY_HAND)
    desk.json("install", "codex")
    desk.use_command(moved, monkeypatch)

    desk.json("install", "codex")

    assert str(moved) in path.read_text()
    assert str(moved) in (desk.home / ".agents/skills/ccwatch/SKILL.md").read_text()
    desk.json("uninstall")
    assert path.read_text() == BY_HAND
    assert not (desk.home / ".agents").exists()


def test_an_edited_skill_is_neither_overwritten_nor_removed(desk):
    desk.json("install", "cursor")
    skill = desk.write(".cursor/skills/ccwatch/SKILL.md", "My own way.")

    for command in ("install", "uninstall"):
        assert f"{skill} has your own text" in desk.run(command, "cursor").out
        assert skill.read_text() == "My own way."


def test_without_its_record_uninstall_removes_what_it_recognises(desk):
    servers = desk.write("app/.mcp.json", '{"mcpServers": {"db": {"command": "db"}}}')
    desk.json("install", "claude", "--project")
    shutil.rmtree(desk.home / ".ccwatch")

    desk.json("uninstall", "--project")

    assert json.loads(servers.read_text()) == {"mcpServers": {"db": {"command": "db"}}}
    assert "ccwatch" not in (desk.cwd / ".claude/settings.local.json").read_text()
    assert not (desk.cwd / ".claude/skills/ccwatch").exists()


def test_a_damaged_record_changes_nothing_and_names_the_way_out(desk):
    desk.json("install", "cursor")
    desk.write(".ccwatch/installed.json", "{")
    before = desk.snapshot()

    code, _, err = desk.run("uninstall")

    assert (code, desk.snapshot()) == (1, before)
    assert "Move it aside" in err


def test_uninstall_keeps_the_stores(desk):
    desk.json("install", "cursor")
    store = desk.write(".ccwatch/signals/signals.db", "precious")

    desk.json("uninstall")

    assert store.read_text() == "precious"


def test_an_entry_in_a_shared_list_follows_the_command_and_spares_its_neighbours(desk, monkeypatch):
    class WithEntry(CursorClient):
        def settings(self, launcher):
            yield from super().settings(launcher)
            yield ListItem(self.root / "list.json", ("on", "start"), {"run": launcher.command[0]})

    monkeypatch.setitem(MCP_CLIENTS, "cursor", WithEntry)
    path = desk.write(".cursor/list.json", text := '{"on": {"start": [{"run": "mine"}]}}')
    desk.json("install", "cursor")
    desk.use_command(desk.program("ccwatch"), monkeypatch)

    desk.json("install", "cursor")

    assert json.loads(path.read_text())["on"]["start"] == [{"run": "mine"}, {"run": desk.command}]
    desk.json("uninstall")
    assert path.read_text() == text
