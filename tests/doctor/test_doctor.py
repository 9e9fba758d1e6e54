import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import ClaudeActor
from harness.box import CCWATCH
from harness.conditions import NO_DAEMON, forbidden, obey_permissions

from watchd import __version__


@pytest.fixture
def sound(desk, claude, codex):
    """A home in which doctor has nothing to complain of."""
    claude.turn()
    codex.turn()
    desk.program("ccwatch")
    desk.json("install")
    return desk


def complaint(desk, level):
    """The only one. Problems, and not warnings, fail the command."""
    report = desk.json("doctor", code=int(level == "problem"))
    [finding] = (each for each in report["findings"] if each["level"] != "ok")
    assert finding["level"] == level
    assert finding["cure"] != finding["message"]
    return finding


def follow(desk, finding):
    """Run the command that the cure names, which must leave nothing to complain of."""
    desk.json(*finding["cure"].split("`")[1].split()[1:])
    assert "Problems: 0. Warnings: 0." in desk.run("doctor").out


def test_a_sound_home_is_described_and_left_as_it_is(sound):
    sound.program("codex", "echo codex-cli 1.2.3")
    before = sound.snapshot()

    code, out, _ = sound.run("doctor")

    assert (code, sound.snapshot()) == (0, before)
    assert f"Codex 1.2.3 is {sound.bin}/codex." in out
    assert f"Claude Code has 1 session in {sound.home}/.claude." in out
    assert out.endswith("Problems: 0. Warnings: 0.\n")


def test_an_empty_home_says_where_agents_were_looked_for(desk):
    desk.program("ccwatch")

    assert f"{desk.home}/.codex" in complaint(desk, "warning")["message"]
    assert not (desk.home / ".ccwatch").exists()


def test_a_command_that_is_not_on_the_path(sound):
    (sound.bin / "ccwatch").unlink()

    assert "not on PATH" in complaint(sound, "warning")["message"]


def test_an_agent_that_does_not_run(sound):
    sound.program("claude", "exit 1")

    assert "does not tell its version" in complaint(sound, "warning")["message"]


def test_unknown_record_types_are_counted(sound, agent):
    agent.write({"type": "hologram", "payload": {}}, {"type": "hologram", "payload": {}})

    finding = complaint(sound, "warning")

    assert (finding["provider"], finding["unknown_records"]) == (agent.provider, {"hologram": 2})


def test_a_transcripts_text_cannot_drive_the_terminal(sound, claude):
    claude.write({"type": "\x1b[2Jhologram"})

    out = sound.run("doctor").out

    assert "hologram" in out
    assert "\x1b" not in out


def test_a_damaged_transcript_is_named(sound, agent):
    agent.append(b"not a record\n")

    assert complaint(sound, "warning")["damaged_sessions"] == [agent.id]


def test_a_variable_that_names_no_folder(sound, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(sound.home / "typo"))

    assert f"CODEX_HOME names {sound.home}/typo" in sound.run("doctor").out


def test_a_folder_that_another_shell_has_shown_is_examined_too(sound, box):
    elsewhere = ClaudeActor(box, root=sound.home / "work")
    elsewhere.turn()
    box.arm(elsewhere.id, env=NO_DAEMON | {"CLAUDE_CONFIG_DIR": str(sound.home / "work")})

    assert f"has 1 session in {sound.home}/work." in sound.run("doctor").out


def test_bad_settings_are_one_problem_with_their_line(sound):
    path = sound.write(".ccwatch/config.toml", "[daemon]\nidle_exit = soon\n")

    message = complaint(sound, "problem")["message"]

    assert str(path) in message
    assert "line 2" in message


@pytest.mark.parametrize("name", ["state.db", "signals/signals.db"])
def test_a_damaged_store(sound, name):
    path = sound.write(f".ccwatch/{name}", "not a database" * 100)

    assert complaint(sound, "problem")["message"].startswith(f"{path} is damaged")


@pytest.mark.parametrize("name", ["state.db", "signals/signals.db", "index/index.db"])
def test_a_store_that_was_emptied_or_cut_is_not_sound(sound, engine, claude, name):
    claude.turn()
    engine.call("anchor_new")
    engine.call("signal", channel="a", body="b")
    engine.call("sync")
    engine.restart()
    whole = (path := sound.home / ".ccwatch" / name).read_bytes()
    for length in (len(whole) - 1, len(whole) - 8192, 8192, 100, 1, 0):
        path.write_bytes(whole[:length])
        assert complaint(sound, "problem")["message"].startswith(f"{path} is damaged")

    engine.call("anchor_new")
    engine.call("signal", channel="a", body="b")
    engine.call("sync")
    level = "warning" if "index" in name else "problem"  # Starting afresh does not hide it.
    assert "damaged" in complaint(sound, level)["message"]


def test_a_state_folder_that_others_can_enter(sound):
    (sound.home / ".ccwatch").chmod(0o755)

    assert "700" in complaint(sound, "warning")["cure"]


def test_a_running_daemon_and_a_store_from_a_newer_version(sound, box):
    box.json("signal", "channel", "body")
    pid, store = box.daemon_status()["pid"], box.state / "signals/signals.db"
    out = sound.run("doctor").out
    assert f"Running as process {pid}." in out
    assert f"{store} is sound." in out

    with closing(sqlite3.connect(store, isolation_level=None)) as database:
        database.execute("UPDATE meta SET oldest_writer = 99")

    assert "Upgrade" in complaint(sound, "problem")["cure"]


def test_a_daemon_of_another_version(sound, box, monkeypatch):
    box.run("daemon", "start")
    monkeypatch.setattr("watchd.doctor.installation.__version__", "99.0")

    assert f"The daemon is version {__version__}" in complaint(sound, "warning")["message"]


@pytest.mark.parametrize(
    ("env", "code", "cure"),
    [({"CODEX_SANDBOX": "seatbelt"}, 0, "writable_roots"), ({}, 1, "permissions")],
)
def test_where_signals_cannot_be_written(sound, box, env, code, cure):
    with forbidden([box.state / "signals"]):
        doctor = box.start_program(
            [CCWATCH, "doctor", "--json"], env=env, preexec_fn=obey_permissions
        )
        findings = doctor.result()["findings"]

    last = [each for each in findings if each["check"] == "sandbox"][-1]
    assert (doctor.code(), last["can_signal"]) == (code, False)
    assert cure in last["cure"]


def test_a_host_without_ccwatch(sound):
    (sound.home / ".cursor").mkdir()

    follow(sound, complaint(sound, "warning"))


@pytest.mark.parametrize("scope", [(), ("--project",)])
def test_a_registered_command_that_has_gone(sound, monkeypatch, scope):
    lasting = sound.command
    sound.use_command(sound.program("ccwatch", folder=sound.home / "old"), monkeypatch)
    sound.json("install", "codex", *scope)
    sound.use_command(lasting, monkeypatch)
    shutil.rmtree(sound.home / "old")

    follow(sound, complaint(sound, "problem"))


def test_a_timeout_that_would_cut_long_waits(sound):
    path = sound.home / ".codex/config.toml"
    path.write_text(path.read_text().replace("7260", "300"))

    finding = complaint(sound, "warning")

    assert "tool_timeout_sec" in finding["message"]
    follow(sound, finding)


def test_a_host_that_has_ccwatch_switched_off(sound):
    denied = {"permissions": {"allow": ["mcp__ccwatch"], "deny": ["mcp__ccwatch"]}}
    path = sound.write(".claude/settings.json", json.dumps(denied))

    assert complaint(sound, "warning")["cure"] == f"Change permissions.deny in {path}."


def test_a_host_that_has_both_the_plugin_and_the_server(sound):
    sound.write(".claude/settings.json", '{"enabledPlugins": {"ccwatch@ccwatch": true}}')

    follow(sound, complaint(sound, "warning"))


def test_a_host_that_uses_another_state_folder(sound, monkeypatch):
    monkeypatch.setenv("CCWATCH_HOME", str(sound.home / "other"))
    sound.json("install", "cursor")
    monkeypatch.delenv("CCWATCH_HOME")

    assert "share no signals" in complaint(sound, "problem")["message"]


@pytest.mark.parametrize("name", [".claude/settings.json", ".claude.json", ".codex/hooks.json"])
def test_a_file_that_its_host_ignores_for_a_comment(sound, name):
    path = sound.write(name, "// mine\n" + (sound.home / name).read_text())

    finding = complaint(sound, "problem")

    assert f"ignores {path}, since it has a comment on line 1" in finding["message"]
    assert "remove its comments" in finding["cure"]


def test_a_plugin_that_is_switched_on_in_such_a_file(sound):
    sound.json("uninstall", "claude")
    sound.write(".claude/settings.json", '{"enabledPlugins": {"ccwatch@ccwatch": true}} // mine')

    assert "Claude Code ignores" in complaint(sound, "problem")["message"]


def test_a_hosts_broken_file_is_named_with_its_line(sound):
    path = sound.write(".claude.json", '{\n"theme": dark}')

    message = complaint(sound, "problem")["message"]

    assert str(path) in message
    assert "line 2" in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"sessionDir":\xa0"~/a"}', "NO-BREAK"), ("{}".encode("utf-16"), "UTF-16")],
)
def test_settings_that_may_hide_sessions_are_named(sound, content, cause):
    path = sound.write(".pi/agent/settings.json", content)
    sound.json("install", "pi")
    message = complaint(sound, "warning")["message"]
    assert (str(path) in message, cause in message) == (True, True)


@pytest.mark.parametrize(("env", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_levels_are_coloured_at_a_terminal_unless_that_is_turned_off(box, env, is_coloured):
    screen, terminal = os.openpty()
    doctor = subprocess.Popen([CCWATCH, "doctor"], env=box.env | env, cwd=box.cwd, stdout=terminal)
    os.close(terminal)
    with doctor, open(screen, "rb") as shown:
        first_line = shown.readline()
        doctor.kill()

    assert (b"\x1b[" in first_line) == is_coloured
