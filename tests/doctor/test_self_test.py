"""`doctor --self-test`: it passes here, each check can fail, and nothing is left."""

import getpass
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from harness.box import Box, until

from ccwatch_cli import self_test
from ccwatch_cli.self_test import checks, home, stand_ins


@pytest.fixture
def box(tmp_path):
    with Box(tmp_path / "private") as made:
        folder = made.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        made.env["TMPDIR"] = folder
        yield made


def left_in(folder):
    found = list(Path(folder).iterdir())
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME", "").startswith(f"{folder}/"):
                found.append(process)
    return found


def test_it_passes_says_nothing_private_and_leaves_nothing(box):
    own = {name: str(box.home / name) for name in ("CCWATCH_HOME", "CODEX_HOME")}
    report = box.json("doctor", "--self-test", "--json", env=own | {"CCWATCH_NO_DAEMON": "1"})
    found = {each["check"]: each for each in report["findings"]}
    assert " ".join(found) == "ccwatch daemon growth start kill lock wake sandbox"
    assert all("milliseconds" in found[name] for name in ("growth", "kill", "lock", "wake"))
    assert "/" not in str(report)
    assert not {getpass.getuser(), socket.gethostname()} & set(str(report).split())
    assert (list(box.home.rglob("*")), left_in(box.env["TMPDIR"])) == ([box.cwd], [])


def test_it_leaves_nothing_when_it_is_ended(box):
    command = box.start("doctor", "--self-test")
    until(lambda: list(Path(box.env["TMPDIR"]).glob("*/.codex/sessions/*")), "a stand-in")
    command.process.terminate()
    assert command.code() != 0
    assert left_in(box.env["TMPDIR"]) == []


def test_it_starts_nothing_in_a_sandbox(box):
    error = box.error("doctor", "--self-test", "--json", env={"CODEX_SANDBOX": "seatbelt"})
    assert "in a terminal" in error["message"]


def test_each_check_fails_when_its_event_does_not_come(box, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", box.env["TMPDIR"])
    time_wait = home.TemporaryHome.time_wait

    def time_ended_wait(temporary, cursor, cause):
        """Nothing is going to happen, so there is no need to wait for it."""
        cause()
        return temporary.run("wait", cursor, "--timeout", "0"), 0.0

    with home.TemporaryHome() as temporary:

        def failure(check):
            found = self_test._run(check, temporary)
            assert found["level"] == "problem", found
            return found["message"]

        agent = stand_ins.Codex(temporary)
        cursor = temporary.run("wait", "arm", agent.id, "--json")["cursor"]
        agent.kill()
        with monkeypatch.context() as patch:
            patch.setattr(home.control, "status", lambda _: {})
            with pytest.raises(home.Failed, match="`interrupted` while the agent still worked"):
                time_wait(temporary, cursor, agent.finish)

        with monkeypatch.context() as patch:
            patch.setattr(stand_ins, "_start_of", lambda *_: "Thu Jan  1 00:00:00 2026")
            assert "was not recognised" in failure(checks.start)

        monkeypatch.setattr(home.TemporaryHome, "time_wait", time_ended_wait)
        monkeypatch.setattr(checks, "PATIENCE_SECONDS", 1)
        monkeypatch.setattr(stand_ins.StandIn, "kill", lambda _: None)
        monkeypatch.setattr(stand_ins.Codex, "finish", lambda _: None)
        assert "`waiting` in place of `completed`" in failure(checks.growth)
        assert "`waiting` in place of `interrupted`" in failure(checks.kill)
        assert "`waiting` in place of `interrupted`" in failure(checks.lock)
        assert "did not arrive" in failure(checks.wake)

        monkeypatch.setattr(stand_ins.Claude, "finish", lambda _: None)
        monkeypatch.setattr(checks, "CONFINED", ("env",))
        assert "`waiting` in place of `completed`" in failure(checks.sandbox)
        monkeypatch.setattr(checks, "CONFINED", ("no-such-sandbox",))
        assert checks.sandbox(temporary)["level"] == "warning"

        monkeypatch.setattr(temporary, "run", lambda *_: Path("/private").read_text())
        assert failure(checks.daemon) == "The check stopped with FileNotFoundError."
    # The wake was still open, so there was a supervisor too.
    assert left_in(box.env["TMPDIR"]) == []
