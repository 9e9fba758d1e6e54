"""Start times that drift, sandboxes that refuse, and locks whose holders are not listed."""

import ast
import sys
from pathlib import Path

import psutil
import pytest
from harness import CodexActor, until
from harness.conditions import NO_DAEMON
from simulated_mac.processes import _Native
from watch.scenes import begin, finish, only, quiet_state

from watchd.system import processes
from watchd.system.macos import holders

EVERYTHING = "--until=turn_end,idle,exit"
SEATBELT = {"CODEX_SANDBOX": "seatbelt"}


def look(box, cursor, **options):
    return box.json("wait", cursor, "--timeout=0", code=2, **options)


def test_a_drift_of_the_boot_time_ends_nothing(box, agent):
    (drift := box.home / "boottime-shift").write_text("0")
    cursor = box.arm(begin(agent).id, EVERYTHING)
    drift.write_text("3600")
    assert quiet_state(look(box, cursor)) == "running"
    agent.kill()
    assert box.json("wait", cursor)["events"][0]["reason"] == "agent_gone"


def test_a_worker_is_found_by_its_pid_after_a_drift(box, claude):
    begin(claude)
    waiter = box.start("wait", "on", f"pid:{claude.process.pid}", "--expect")
    until(lambda: not waiter.running or box.daemon_status().get("waits"), "the wait")
    finish(claude, "Found.")
    assert only(waiter.result(), "excerpt") == "Found."


def test_claudes_own_start_time_counts_though_the_clock_was_set_back(box, claude):
    begin(claude).announce("busy", startedAt=claude.entry["startedAt"] - 60_000)
    assert claude.entry["procStart"].count(":") == 2
    assert quiet_state(look(box, box.arm(claude.id, EVERYTHING))) == "running"


def test_codexs_sandbox_lists_no_processes_and_commands_work_all_the_same(box, codex):
    inside = {"env": SEATBELT | begin(codex).env}
    cursor = box.arm(codex.id, EVERYTHING, **inside)
    assert quiet_state(look(box, cursor, **inside)) == "unknown"
    assert codex.id in box.run("list", "--json", **inside).stdout
    assert codex.id in box.run("recover", "--json", **inside).stdout
    finish(codex, "Seen.")
    assert only(box.json("wait", "on", codex.id, "--since=start", **inside), "excerpt") == "Seen."


@pytest.mark.parametrize("variable", ["CURSOR_SANDBOX=seatbelt", "SANDBOX=sandbox-exec"])
def test_no_daemon_starts_in_cursors_or_geminis_sandbox(box, variable):
    env = dict([variable.split("=")])
    assert "sandbox" in box.error("daemon", "start", env=env)["message"]
    assert box.background() == []


def test_a_process_of_which_nothing_is_told_is_not_dead(box, agent):
    inside = {"env": NO_DAEMON | {"CURSOR_SANDBOX": "seatbelt"}}
    cursor = box.arm(begin(agent).id, f"{EVERYTHING},done", **inside)
    assert quiet_state(look(box, cursor, **inside)) == "unknown"


def test_processes_are_not_listed_again_for_a_lock_that_has_not_changed(box, codex, calls):
    killed = begin(CodexActor(box))
    killed.kill()
    cursor = box.arm(begin(codex).id, "--until=exit")
    box.json("ps", "--json")
    before = calls().count("list of processes")
    for _ in range(4):
        assert quiet_state(look(box, cursor)) == "running"
    assert calls().count("list of processes") - before <= 1  # A stale lock is seldom checked.
    codex.kill()
    assert only(box.json("wait", cursor), "kind") == "exit"


def fails_with(error):
    def call(*_):
        raise error

    return call


def test_psutils_failures_with_no_errno_mean_that_it_cannot_tell(box, codex, monkeypatch):
    pid = begin(codex).process.pid
    for name in ("cmdline", "environ"):
        monkeypatch.setattr(_Native, name, fails_with(SystemError))
    for name in ("open_files", "cwd", "exe"):
        monkeypatch.setattr(_Native, name, fails_with(RuntimeError))
    assert processes.command_line(pid) == processes.open_files(pid) == []
    assert (processes.environment_of(pid), processes.program_of(pid)) == ({}, None)
    assert processes.glimpse(pid).cwd is None


def test_a_lock_is_not_free_when_neither_it_nor_its_holder_can_be_read(box, codex, monkeypatch):
    pid, table = begin(codex).process.pid, holders.LockTable("codex")
    (lock,) = box.home.rglob(f"{codex.id}.lock")
    question = str(lock), lock.stat().st_ino, 0.0
    assert table.holder(*question) == pid
    monkeypatch.setattr(holders, "_is_locked", lambda _: None)
    monkeypatch.setattr(holders.calls, "all_pids", lambda: [pid])
    monkeypatch.setattr(_Native, "open_files", fails_with(psutil.AccessDenied(pid)))
    assert table.holder(*question) is None
    assert table.may_be_hidden(str(lock), was_seen=True)
    codex.kill()
    assert not table.may_be_hidden(str(lock), was_seen=True)


#: Linux's own `ps` rounds the time of the boot, and so can be a second out.
PS = """
import sys, time
from simulated_mac.system import started_at
assert sys.argv[1:4] == ["-o", "lstart=", "-p"]
ticks = open(f"/proc/{sys.argv[4]}/stat").read().rpartition(")")[2].split()[19]
print(time.asctime(time.localtime(started_at(int(ticks)))), "   ")
"""


def test_the_self_test_passes_and_takes_a_start_from_ps(box):
    (ps := box.home / "ps").write_text(f"#!{sys.executable}{PS}")
    ps.chmod(0o755)
    env = {"PATH": f"{box.home}:{box.env['PATH']}", "TZ": "EST5"}
    report = box.json("doctor", "--self-test", "--json", env=env)
    assert {x["check"]: x["level"] for x in report["findings"]}["start"] == "ok"


def test_psutils_macos_build_still_has_the_call_for_the_kernels_start_time():
    tree = ast.parse(Path(psutil.__file__).with_name("_psosx.py").read_text())
    (call,) = (x for x in ast.walk(tree) if getattr(x, "name", "") == "create_time")
    assert "if not monotonic:\n        ctime = adjust_proc_create_time" in ast.unparse(call)
