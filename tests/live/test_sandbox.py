"""Codex's default sandbox allows no socket and no write to the home, and hides other processes."""

import pytest
from live.steps import ANSWER, PATIENCE, at_work, shown
from rig import until
from watch.scenes import only


@pytest.mark.parametrize("daemon", ["none", "running"])
def test_arming_and_waiting_work_inside_the_sandbox(world, box, claude, codex, daemon):
    _, worker = at_work(claude)
    if daemon == "running":
        box.run("daemon", "start")
    prompt = (
        f"Go. [[sh ccwatch wait arm {worker} --json | tee armed.json]]"
        " [[sh ccwatch wait $(grep -o 'cw1_[^\"]*' armed.json)]] [[say Heard.]]"
    )
    codex.headless(prompt, "--sandbox", "workspace-write")
    armed = shown(world, prompt, step=1)
    assert armed["targets"][0]["state"] == "unknown"
    assert "hides its process" in armed["warnings"][0]

    world.model.gate("work").set()
    assert only(shown(world, prompt, step=2), "session_id", "excerpt") == (worker, ANSWER)


def test_a_signal_from_outside_wakes_a_wait_inside(world, box, codex):
    cursor = box.arm("--channel", "news")
    prompt = f"Go. [[sh touch waiting; ccwatch wait {cursor}]] [[say Heard.]]"
    codex.headless(prompt, "--sandbox", "workspace-write")
    until((world.cwd / "waiting").exists, "the command")
    box.json("signal", "news", "Deployed.")
    assert only(shown(world, prompt, step=1), "body") == "Deployed."


def test_a_send_names_the_setting_that_allows_it(world, box, codex):
    cursor, folder = box.arm("--channel", "news"), str(box.state / "signals")
    prompt = "Go. [[sh ccwatch signal news Refused.]] [[say Tried.]]"
    codex.headless(prompt, "--sandbox", "workspace-write")
    refusal = shown(world, prompt, step=1)
    assert refusal["error"] == "read_only"
    for word in ("writable_roots", folder, "send_session_signal"):
        assert word in refusal["message"]

    waiter = box.start("wait", cursor)
    codex.settings["sandbox_workspace_write"] = {"writable_roots": [folder]}
    _, sender = at_work(codex, "Go. [[sh ccwatch signal news Allowed.]] [[say Sent.]]")
    assert only(waiter.result(PATIENCE), "body", "from_session_id") == ("Allowed.", sender)
