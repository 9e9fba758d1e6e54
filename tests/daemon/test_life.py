import os
import shutil
import signal
import stat
from itertools import pairwise

import psutil
import pytest
from harness import until
from harness.box import CCWATCH
from harness.conditions import altered
from harness.sleeper import Sleeper

from watchd import __version__
from watchd.util.wire import is_older

IMPATIENT = altered(
    {
        "watchd.client.connection._HELLO_SECONDS": 0.2,
        "watchd.client.connection.SILENCE_SECONDS": 0.5,
    }
)


def log_of(box):
    return (box.state / "daemon.log").read_text()


def test_start_status_and_stop(box):
    assert box.json("daemon", "status", "--json", code=1) == {"running": False, "pid": None}
    assert not box.state.exists()

    started = box.json("daemon", "start", "--json")
    assert [process.pid for process in box.background()] == [started["pid"]]
    assert box.json("daemon", "status", "--json")["pid"] == started["pid"]
    assert stat.S_IMODE(box.state.stat().st_mode) == 0o700

    assert box.json("daemon", "stop", "--json") == {"stopped": True, "pid": started["pid"]}
    assert box.background() == []
    assert box.run("daemon", "stop").stdout == "No daemon is running.\n"


def test_20_racing_commands_start_one_daemon(box, engine):
    commands = [box.start("signal", "race", number) for number in range(20)]
    assert [command.code() for command in commands] == [0] * 20

    assert len(box.background()) == log_of(box).count("is listening") == 1
    events, _ = engine.drain(engine.arm(channels=["race"], since="start"))
    assert sorted(int(event["body"]) for event in events) == list(range(20))


def test_the_daemon_takes_nothing_from_the_shell_that_starts_it(box):
    for package in ("ccwatch_cli", "watchd"):
        (box.cwd / package).mkdir()
        (box.cwd / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    # The substitution ends only when every holder of its pipe has closed it.
    script = f'exec 7>held; echo "$("{CCWATCH}" wait arm --channel a 2>&1 8>&1)"'
    env = {"SECRET": "1", "CODEX_THREAD_ID": "x"}
    assert box.run("-c", script, program=["sh"], env=env).stdout.startswith("cw1_")

    [daemon] = box.background()
    assert daemon.cwd() == "/"
    assert not daemon.environ().keys() & env.keys()
    assert str(box.cwd / "held") not in [file.path for file in daemon.open_files()]
    assert daemon not in psutil.Process().children(recursive=True)


def test_it_exits_when_idle_but_not_under_a_wait(box, engine):
    cursor = engine.arm(channels=["a"])
    (box.state / "config.toml").write_text('[daemon]\nidle_exit = "200ms"\n')
    assert box.json("wait", cursor, "--timeout", "1", code=2)["status"] == "waiting"

    until(lambda: not box.background(), "the idle exit")
    assert log_of(box).count("Stopping") == log_of(box).count("Stopping: idle") == 1
    assert not (box.state / "daemon.sock").exists()


def test_it_exits_when_its_home_is_deleted(box):
    box.run("daemon", "start")
    shutil.rmtree(box.state)
    until(lambda: not box.background(), "the daemon's exit")
    assert not box.state.exists()


def test_in_the_foreground_it_refuses_a_rival_and_ends_on_sigterm(box):
    daemon = box.start("daemon", "run")
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the daemon")
    rival = altered({"watchd.daemon.server._HANDOVER_SECONDS": 0})
    assert "already running" in box.error("daemon", "run", program=rival)["message"]

    daemon.process.terminate()
    assert (daemon.code(), daemon.process.stderr.read()) == (0, b"")
    assert not (box.state / "daemon.sock").exists()


def test_a_home_too_deep_for_a_socket_s_name_has_a_daemon_too(box):
    env = {"CCWATCH_HOME": str(box.home / ("deep" * 30))}
    assert box.json("daemon", "start", "--json", env=env)["running"]


def test_a_newer_client_replaces_the_daemon_and_its_waits_carry_on(box, engine):
    old = altered({"watchd.version.__version__": "0.0.9"})
    daemon = box.start("daemon", "run", program=old)
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the old daemon")
    waiter = box.start("wait", engine.arm(channels=["a"]), program=old)
    box.await_waits(1)
    box.json("signal", "a", "upgraded")

    assert waiter.result()["events"][0]["body"] == "upgraded"
    assert daemon.code() == 0
    assert box.daemon_status()["version"] == __version__


def test_an_older_client_that_cannot_talk_to_the_daemon_works_without_it(box, engine):
    newer = altered({"watchd.version.__version__": "99.0.0", "watchd.util.wire.PROTOCOL": 99})
    daemon = box.start("daemon", "run", program=newer)
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the newer daemon")
    cursor = engine.arm(channels=["a"])
    box.json("signal", "a", "from the past")

    assert engine.look(cursor)["events"][0]["body"] == "from the past"
    assert box.daemon_status()["pid"] == daemon.pid


def test_a_wait_outlives_a_daemon_that_hangs_and_stop_ends_it(box, engine):
    daemon = box.start("daemon", "run", program=altered({"watchd.util.wire.PING_SECONDS": 0.05}))
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the daemon")
    waiter = box.start(
        "wait",
        engine.arm(channels=["a"]),
        program=altered(
            {
                "watchd.client.connection.SILENCE_SECONDS": 0.5,
                "watchd.client.connection._HELLO_SECONDS": 1,
            }
        ),
    )
    box.await_waits(1)
    daemon.process.send_signal(signal.SIGSTOP)
    engine.call("signal", channel="a", body="despite the hang")

    assert waiter.result()["events"][0]["body"] == "despite the hang"
    assert box.json("daemon", "stop", "--json", program=IMPATIENT)["pid"] == daemon.pid
    assert daemon.code() == -signal.SIGKILL


def test_versions_are_in_the_order_of_pep_440():
    versions = "0.1.0 0.1.1rc1 0.1.1 0.1.1.post1 0.2.0.dev2 0.2.0.dev10 0.2.0a1 0.2.0 0.10.0"
    for earlier, later in pairwise([None, *versions.split()]):
        assert is_older(earlier, later) and not is_older(later, later)
        assert earlier is None or not is_older(later, earlier)


def test_a_reinstall_replaces_the_daemon_and_a_second_installation_does_not(box):
    record = box.home / "other" / f"ccwatchd-{__version__}.dist-info" / "RECORD"
    record.parent.mkdir(parents=True)
    record.touch()
    daemon = box.start("daemon", "run", env={"PYTHONPATH": str(box.home / "other")})
    until(lambda: box.daemon_status()["pid"] == daemon.pid, "the other installation's daemon")
    assert box.json("daemon", "start", "--json")["pid"] == daemon.pid

    os.utime(record, (0, 0))
    replacement = box.json("daemon", "start", "--json")["pid"]
    assert (daemon.code(), box.json("daemon", "start", "--json")["pid"]) == (0, replacement)


@pytest.mark.parametrize("is_wake_open", [True, False])
def test_the_supervisor_of_another_protocol_is_ended(box, engine, is_wake_open):
    cursor = engine.arm(channels=["a"], name="creates the store")
    if is_wake_open:
        Sleeper(box).set(cursor)
        box.end_background()
    old = altered({"watchd.util.wire.PROTOCOL": 0})
    box.run("daemon", "keep", "--detach", program=old, env={"CCWATCH_HOME": str(box.state)})

    def supervisors():
        lines = (each.as_dict(["cmdline"])["cmdline"] or [] for each in box.background())
        return [line for line in lines if "keep" in line]

    until(lambda: box.daemon_status()["running"], "the daemon that it starts")
    until(lambda: not any("-c" in each for each in supervisors()), "the old supervisor's end")
    until(lambda: len(supervisors()) == is_wake_open, "one supervisor for an open wake")
