"""What `install` writes for Copilot CLI and Gemini CLI."""

import json
import subprocess
import tomllib

import pytest

from watchd.install.clients.base import LONGEST_WAIT_SECONDS

OWN_SETTINGS = {
    "copilot": (".copilot/mcp-config.json", '{\n  "mcpServers": {"maps": {"url": "x"}}\n}\n'),
    "gemini": (".gemini/settings.json", '{\n  // Mine\n  "hooks": {"SessionStart": []}\n}\n'),
}


def read(desk, name):
    return json.loads((desk.home / name).read_text())


@pytest.mark.parametrize("host", OWN_SETTINGS)
@pytest.mark.parametrize("scope", [(), ("--project",)])
def test_uninstall_leaves_everything_as_it_was(desk, host, scope):
    desk.write(*OWN_SETTINGS[host])
    before = desk.snapshot()

    assert desk.json("install", host, *scope)["hosts"][0]["changes"]
    assert not desk.json("install", host, *scope)["hosts"][0]["changes"]
    desk.json("uninstall", *scope)

    assert desk.snapshot() == before


def test_calls_outlast_a_wait_and_no_setting_trusts_all_or_is_experimental(desk):
    notes = [x["notes"] for x in desk.json("install", "copilot", "gemini")["hosts"]]

    gemini, copilot = read(desk, ".gemini/settings.json"), read(desk, ".copilot/mcp-config.json")
    [rule] = tomllib.loads((desk.home / ".gemini/policies/ccwatch.toml").read_text())["rule"]
    for settings in (gemini, copilot):
        assert settings["mcpServers"]["ccwatch"]["timeout"] > LONGEST_WAIT_SECONDS * 1000
        assert "trust" not in settings["mcpServers"]["ccwatch"]
    assert "wait_for_session" in rule["toolName"]
    assert {"ask_session", "delete_bookmark"}.isdisjoint(rule["toolName"])
    assert gemini.keys() == {"mcpServers", "hooks"}
    assert not (desk.home / ".copilot/settings.json").exists()
    assert all("experimental" in " ".join(each) for each in notes)


def test_the_hooks_do_nothing_once_ccwatch_is_removed(desk):
    desk.json("install", "copilot", "gemini")
    groups = read(desk, ".gemini/settings.json")["hooks"].values()
    commands = [hook["command"] for [group] in groups for hook in group["hooks"]]
    commands += [read(desk, ".copilot/hooks/ccwatch.json")["hooks"]["permissionRequest"][0]["bash"]]
    (desk.home / "tools/ccwatch").unlink()

    for command in commands:
        done = subprocess.run(["/bin/bash", "-c", command], input=b"{}", capture_output=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("path", "hosts"),
    [
        (".copilot/config.json", ["codex", "copilot"]),
        (".gemini/tmp/app/.project_root", ["codex", "gemini"]),
        (".copilot/skills/mine/SKILL.md", ["codex"]),
        (".gemini/antigravity/notes", ["codex"]),
    ],
)
def test_each_is_found_by_its_own_files_and_not_by_a_neighbours(desk, path, hosts):
    desk.write(path, "{}")
    desk.program("codex")

    assert [each["host"] for each in desk.json("install")["hosts"]] == hosts


def test_the_variables_move_their_files(desk, monkeypatch):
    monkeypatch.setenv("COPILOT_HOME", str(desk.home / "c"))
    monkeypatch.setenv("GEMINI_CLI_HOME", str(desk.home / "g"))

    reports = desk.json("install", "copilot", "gemini")["hosts"]

    for report, folder in zip(reports, "cg", strict=True):
        assert all(x["path"].startswith(f"{desk.home}/{folder}/") for x in report["changes"])
