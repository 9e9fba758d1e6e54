"""No tool deletes or prompts while an earlier install's approval keeps the agent from asking."""

from harness.box import CCWATCH
from harness.mcp import McpClient
from release.kept import COMMAND, Kept

from ccwatch_mcp.server import TOOLS
from watchd.settings.approvals import APPROVED_TOOLS, UNAPPROVED_TOOLS

SERVER = f'[mcp_servers.ccwatch]\ncommand = "{CCWATCH}"\nargs = ["serve-mcp"]\n'


def deleting(box):
    """What a call that would purge a bookmark comes to, if there is none."""
    return McpClient(box).call("delete_bookmark", session_id="no such title", purge=True)


def asking(box):
    return McpClient(box).call("ask_session", session_id="no such title", text="Go.")


def test_the_released_approvals_hold_deleting_back_until_install_replaces_them():
    with Kept("0.1.0").opened() as (box, _):
        saved = box.json("bookmark", "list", "--json")["total"]
        for host, setting in ("claude", "permissions.allow"), ("codex", "approval_mode"):
            refusal = deleting(box)
            assert refusal["error"] == "not_allowed"
            assert setting in refusal["message"]
            assert asking(box)["error"] == "not_allowed"
            assert f"`ccwatch install {host}`" in refusal["message"]
            assert box.run("install", host, program=[COMMAND]).returncode == 0

        assert deleting(box)["error"] == "not_found"
        assert asking(box)["error"] == "not_found"
        assert box.json("bookmark", "list", "--json")["total"] == saved
        for name in (".claude/settings.json", ".codex/config.toml"):
            settings = (box.home / name).read_text()
            assert "ask_waiter" in settings and "answer_message" in settings
            assert "ask_session" not in settings and "delete_bookmark" not in settings
        assert '"mcp__ccwatch"' not in (box.home / ".claude/settings.json").read_text()
        assert "default_tools" not in (box.home / ".codex/config.toml").read_text()


def test_so_does_one_that_came_with_a_clone_of_the_project(box):
    (box.cwd / ".codex").mkdir()
    (box.cwd / ".codex/config.toml").write_text(f'{SERVER}default_tools_approval_mode = "approve"')
    assert "--project" in deleting(box)["message"]

    box.json("install", "codex", "--project", "--json")

    assert deleting(box)["error"] == "not_found"


def test_what_the_user_chooses_afterwards_stands(box):
    box.json("install", "codex", "--json")
    path = box.home / ".codex/config.toml"
    table = "[mcp_servers.ccwatch]\n"
    text = path.read_text().replace('approval_mode = "approve"', 'approval_mode = "prompt"')
    path.write_text(
        text := text.replace(table, f'{table}default_tools_approval_mode = "approve"\n')
    )

    box.json("install", "codex", "--json")

    assert path.read_text() == text
    assert deleting(box)["error"] == "not_found"


def test_every_tool_is_either_approved_or_left_to_a_prompt():
    assert sorted([*APPROVED_TOOLS, *UNAPPROVED_TOOLS]) == sorted(TOOLS)


def test_install_counts_the_approved_tools_and_its_json_names_them(box):
    said = box.run("install", "claude").stdout
    assert f"mcp__ccwatch__TOOL to permissions.allow for {len(APPROVED_TOOLS)} tools" in said
    assert "hooks.SessionStart" in said
    removed = box.run("uninstall", "claude", "--json").stdout
    assert all(f"mcp__ccwatch__{tool} " in removed for tool in APPROVED_TOOLS)
