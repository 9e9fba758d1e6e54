"""`daemon enable` and `disable`, with a stand-in for the service manager."""

import json
import os
import plistlib
import sys
from pathlib import Path

import pytest
from harness import service_manager
from harness.box import CCWATCH, Box, until
from harness.sleeper import Sleeper

from watchd.errors import InvalidArgument
from watchd.install.autostart import Autostart
from watchd.settings.paths import Home
from watchd.system.service_managers import Launchd, Systemd


@pytest.fixture
def box(tmp_path_factory):
    with Box(tmp_path_factory.mktemp("s")) as made:
        service_manager.install(made)
        yield made


def finding(box, **options):
    report = box.run("doctor", "--json", **options).stdout
    return next((x for x in json.loads(report)["findings"] if x["check"] == "service"), None)


def definitions(box):
    return [*box.home.rglob("*.service"), *box.home.rglob("*.plist")]


def restart(box):
    """As a manager does once the service has ended."""
    until(lambda: not service_manager.process(box.home), "the service's end")
    box.run("start", program=[sys.executable, "-P", service_manager.__file__, "restart"])


def test_a_service_runs_from_odd_paths_until_it_is_disabled(box):
    (folder := box.home / "my 100%h $HOME é").mkdir()
    (program := folder / "ccwatch").symlink_to(CCWATCH)
    box.state = folder / 'st"a\\te'
    box.env["CCWATCH_HOME"] = str(box.state)
    assert finding(box) is None

    enabled = box.json("daemon", "enable", "--json", program=[program])
    assert (enabled["changed"], definitions(box)) == (True, [Path(enabled["path"])])
    assert box.daemon_status()["pid"] == (pid := service_manager.process(box.home).pid)
    assert not box.json("daemon", "enable", "--json", program=[program])["changed"]
    assert box.daemon_status()["pid"] == pid
    assert finding(box)["level"] == "ok"
    assert "daemon disable" in box.run("uninstall").stdout
    # Another state folder has a service of its own.
    assert not box.json("daemon", "disable", "--json", env={"CCWATCH_HOME": ""})["changed"]

    assert "Its service starts another" in box.run("daemon", "stop").stdout
    assert finding(box)["level"] == "warning"
    program.unlink()
    assert (finding(box)["level"], str(program) in finding(box)["message"]) == ("problem", True)
    assert box.json("daemon", "enable", "--json")["changed"]
    assert CCWATCH in finding(box)["message"]

    assert box.json("daemon", "disable", "--json")["changed"]
    assert (definitions(box), box.daemon_status()["running"]) == ([], False)


def test_a_service_keeps_a_running_daemon_and_a_wake_outlasts_it(box):
    sleeper, cursor = Sleeper(box), box.arm("--channel", "go")
    first = box.daemon_status()["pid"]
    box.json("daemon", "enable", "--json")
    box.await_clients(1)
    assert box.daemon_status()["pid"] == first

    box.run("daemon", "stop")
    restart(box)
    second = service_manager.process(box.home).pid
    until(lambda: box.daemon_status()["pid"] == second, "the service's own daemon")
    sleeper.set(cursor)
    box.json("daemon", "disable", "--json")
    until(lambda: box.daemon_status()["pid"] not in (None, second), "the supervisor's daemon")
    box.json("signal", "go", "now")
    assert cursor in sleeper.receive()


def test_a_service_does_not_exit_for_being_idle(box, tmp_path_factory):
    with Box(tmp_path_factory.mktemp("o")) as other:
        for each, seconds in ((box, 1), (other, 2)):
            each.state.mkdir()
            (each.state / "config.toml").write_text(f"[daemon]\nidle_exit = {seconds}\n")
        box.json("daemon", "enable", "--json")
        assert other.start("daemon", "run").code() == 0
    assert box.daemon_status()["pid"] == service_manager.process(box.home).pid


@pytest.mark.parametrize(
    ("refused", "env", "code", "advice"),
    [
        ("show print", {}, "unavailable", "daemon run --service"),
        ("", {"PATH": "/nowhere"}, "unavailable", "daemon run --service"),
        ("restart bootstrap", {}, "unavailable", "No medium found"),
        ("", {"CODEX_SANDBOX": "seatbelt"}, "not_allowed", "terminal"),
        ("", {"CCWATCH_HOME": "~/a\nExecStartPre=x"}, "invalid_argument", "control character"),
    ],
)
def test_a_refusal_leaves_nothing_enabled(box, refused, env, code, advice):
    (box.home / "refuse").write_text(refused)
    error = box.error("daemon", "enable", "--json", env=env)
    assert (error["error"], advice in error["message"]) == (code, True)
    assert (definitions(box), (box.home / "manager/enabled").exists()) == ([], False)


def test_a_file_that_the_user_wrote_is_left_alone():
    autostart = Autostart(Home.locate())
    autostart.manager.path.parent.mkdir(parents=True)
    autostart.manager.path.write_text(own := "[Service]\nExecStart=%h/bin/ccwatch daemon run\n")
    for change in (autostart.enable, autostart.disable):
        with pytest.raises(InvalidArgument, match="left alone"):
            change()
    assert autostart.manager.path.read_text() == own


def test_a_unit_refuses_a_program_that_systemd_would_not_run():
    with pytest.raises(ValueError, match="quote"):
        Systemd("ccwatch").definition(["/home/o'brien/ccwatch"], {})


def test_a_launchd_agent_is_loaded_replaced_and_removed(box, monkeypatch):
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("watchd.install.autostart.service_manager", Launchd)
    autostart = Autostart(Home(box.state))
    assert autostart.enable()
    job = plistlib.loads(autostart.manager.path.read_bytes())
    assert autostart.manager.path == box.home / f"Library/LaunchAgents/{job['Label']}.plist"
    assert (job["KeepAlive"], job["RunAtLoad"], autostart.program) == (True, True, CCWATCH)
    assert not autostart.enable()

    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/a <b> & c")
    assert autostart.enable()
    pid = service_manager.process(box.home).pid
    until(lambda: box.daemon_status()["pid"] == pid, "the agent's daemon")
    assert autostart.disable()
    assert (definitions(box), service_manager.process(box.home)) == ([], None)
