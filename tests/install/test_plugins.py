"""The plugins and the skill agree with the program."""

import json
import re
from pathlib import Path

import pytest

from ccwatch_mcp.server import TOOLS
from watchd import __version__

REPOSITORY = Path(__file__).parents[2]
SKILL = (REPOSITORY / "watchd/install/clients/SKILL.md").read_text()


@pytest.mark.parametrize("folder", [".claude-plugin", ".cursor-plugin"])
def test_a_marketplace_leads_to_this_version_with_the_server_and_the_same_skill(folder):
    [entry] = json.loads((REPOSITORY / folder / "marketplace.json").read_text())["plugins"]
    plugin = REPOSITORY / entry["source"]
    manifest = json.loads((plugin / folder / "plugin.json").read_text())
    server = json.loads((plugin / manifest["mcpServers"]).read_text())["mcpServers"]["ccwatch"]

    assert (manifest["name"], manifest["version"]) == (entry["name"], __version__)
    assert (server["command"], server["args"]) == ("ccwatch", ["serve-mcp"])
    assert (plugin / "skills/ccwatch/SKILL.md").read_text() == SKILL


def test_the_installed_skill_is_that_one_and_names_the_command(desk):
    desk.json("install", "claude")

    installed = (desk.home / ".claude/skills/ccwatch/SKILL.md").read_text()
    assert installed.startswith(SKILL)
    assert f"`{desk.command}`" in installed


def test_the_skill_names_only_tools_and_arguments_that_exist():
    arguments = {name for tool in TOOLS.values() for name in tool.arguments.model_fields}

    named = set(re.findall(r"`([a-z]+_[a-z_]+)[`:]", SKILL))

    assert {"wait_for_session", "send_session_signal", "request_wake"} <= named
    assert named <= TOOLS.keys() | arguments


@pytest.mark.parametrize("command", re.findall(r"(?<![:\n] )ccwatch ([a-z][^`#\n]*)", SKILL))
def test_the_skill_names_only_commands_and_options_that_exist(desk, command):
    own, _, _worker = command.partition(" -- ")
    assert desk.run(*own.split(), "--help").code == 0
