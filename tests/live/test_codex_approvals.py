"""Seeing the real Codex's approvals, and leaving it as it is while there are none."""

import json
import sys
from pathlib import Path

import pytest
import rig
from live.steps import PATIENCE, at_work, hook_question, state_of, use_background_server
from rig import Codex, until
from watch.scenes import only

JOB = "touch begun; until test -e over; do sleep 0.1; done"
ASKS = "Would you like to run"
ESCALATED = {"cmd": JOB, "sandbox_permissions": "require_escalated", "justification": "May I?"}


@pytest.fixture
def agents_sent(monkeypatch):
    """The User-Agent of each model request."""
    sent, answer = [], rig.server._Handler.do_POST

    def note(handler):
        sent.append(handler.headers["User-Agent"])
        answer(handler)

    monkeypatch.setattr(rig.server._Handler, "do_POST", note)
    return sent


@pytest.fixture
def hooked(world, box, codex):
    """Gives a terminal that has trusted the hook, with the settings made by then."""

    def start():
        codex.mcp_servers.pop("ccwatch")
        codex.configure()
        assert box.run("install", "codex", "--approval-hook").returncode == 0
        terminal = hook_question(codex)
        terminal.press("Down", "Enter")
        terminal.see(Codex.ready_text)
        return terminal

    return start


def session_after(codex, terminal, prompt):
    terminal.send(prompt)
    codex.world.requested(prompt)
    return until(codex.transcripts, "a transcript")[0].stem[-36:]


@pytest.mark.parametrize("on_server", [False, True], ids=["alone", "on its server, in a script"])
def test_the_hook_shows_an_approval_until_it_is_answered(
    world, box, codex, hooked, agents_sent, on_server
):
    call = f"[[escalate {JOB}]]"
    if on_server:
        use_background_server(codex)
        del codex.settings["model"]
        call = f"[[js await tools.exec_command({json.dumps(ESCALATED)})]]"
    terminal = hooked()
    session = session_after(codex, terminal, f"Go. [[gate work]] {call} [[say Done.]]")
    armed = box.json("wait", "arm", session, "--until", "done", "--json")
    assert not armed.get("warnings")
    waiter = box.start("wait", armed["cursor"])
    world.model.gate("work").set()
    result = waiter.result(PATIENCE)
    assert only(result, "kind", "reason", "excerpt") == ("blocked", "permission", JOB)

    terminal.asked(ASKS)
    terminal.press("Enter")
    until((world.cwd / "begun").exists, "the command")
    assert state_of(box, result["cursor"]) == "running"
    (world.cwd / "over").touch()
    assert only(box.json("wait", result["cursor"]), "kind", "excerpt") == ("done", "Done.")
    assert not any("ccwatch" in each for each in agents_sent)


def test_the_automatic_reviewer_is_no_person(world, box, codex, hooked):
    codex.settings["approvals_reviewer"] = "auto_review"
    prompt = "Go. [[gate work]] [[escalate true]] [[say Done.]]"
    session = session_after(codex, hooked(), prompt)
    waiter = box.start("wait", box.arm(session, "--until", "done"))
    assert [row["session_id"] for row in box.json("ps", "--json")["sessions"]] == [session]
    world.model.gate("work").set()
    assert only(waiter.result(PATIENCE), "kind", "excerpt") == ("done", "Done.")
    assert list((box.state / "approvals").iterdir())


def test_ordinary_work_is_watched_without_a_question_to_the_server(world, box, codex, agents_sent):
    use_background_server(codex)
    del codex.settings["model"]
    probe = Path(rig.__file__).with_name("probe_mcp.py")
    codex.add_mcp_server("probe", [sys.executable, str(probe), str(world.root / "mcp.log")])
    slow = "sleep 4"  # Longer than any call is left unexplained.
    calls = (
        f"[[sh true]] [[sh {slow}]] [[js await tools.exec_command({{cmd: '{slow}'}})]] "
        '[[js await tools.apply_patch("*** Begin Patch\\n*** Add File: a\\n+a\\n*** End Patch")]] '
        '[[mcp probe.echo {"text": "pong", "seconds": 4}]]'
    )
    prompt = f"Go. [[gate work]] {calls} [[say Done.]]"
    _, session = at_work(codex, prompt, headless=False)
    waiter = box.start("wait", box.arm(session, "--until", "done"))
    world.model.gate("work").set()
    while waiter.running:
        assert box.json("ps", "--json")["sessions"][0]["state"] != "blocked"
    assert only(waiter.result(), "kind", "files_changed") == ("done", [str(world.cwd / "a")])
    assert "pong" in world.requested(prompt, 5).tool_output
    assert len(agents_sent) > 5
    assert set(agents_sent) == {agents_sent[0]}


def test_with_no_hook_the_server_is_asked_once_an_approval_is_likely(
    world, box, codex, agents_sent
):
    use_background_server(codex)
    prompt = "Go. [[escalate true]] [[say Done.]]"
    terminal, session = at_work(codex, prompt, headless=False)
    asked = box.json("wait", "on", session, "--until", "blocked")
    assert only(asked, "reason", "excerpt") == ("permission", "true")
    terminal.asked(ASKS)
    terminal.press("Enter")
    world.replied(prompt)
    assert "(ccwatch; " in agents_sent[-1]  # This is the trace that the docs tell of.


def test_the_hook_shows_a_subagents_approval_and_an_mcp_tools(world, box, codex, hooked):
    probe = [sys.executable, str(Path(rig.__file__).with_name("probe_mcp.py")), world.root / "log"]
    codex.add_mcp_server("probe", list(map(str, probe)), default_tools_approval_mode="prompt")
    terminal = hooked()
    call = '[[mcp probe.echo {"text": "pong", "seconds": 600}]]'
    session = session_after(codex, terminal, f"Go. {call}")
    result = box.json("wait", "on", session, "--until", "blocked")
    assert only(result, "reason", "excerpt") == (
        "permission",
        "mcp__probe__echo\ntext: pong\nseconds: 600",
    )
    terminal.asked("to run tool")
    terminal.press("Enter")
    until(lambda: state_of(box, result["cursor"]) == "running", "the answer to be seen")
    terminal.press("Escape")

    terminal.send("Delegate. [[agent Work. [[escalate touch marker]]]] [[say Handed over.]]")
    assert only(box.json("wait", result["cursor"]), "excerpt") == "touch marker"
