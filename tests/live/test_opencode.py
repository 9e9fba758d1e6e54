"""What is particular to the real OpenCode, with the plugins that `install` gives it."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from live.steps import PATIENCE
from rig import OpenCode1, OpenCode2, RigError, until
from watch.scenes import only

from watchd.providers.opencode.provider import OpenCode


def installed(kind, world, box):
    try:
        agent = kind(world)
    except RigError as error:
        pytest.skip(str(error))
    agent.configure()
    box.json("install", "opencode", "--json")
    return agent


def begun(agent, box, prompt, *args):
    """A terminal whose first prompt has reached the model, and the id of its session."""
    terminal = agent.interactive(*args)
    terminal.send(prompt)
    # A terminal that is still loading drops the key.
    until(lambda: agent.world.model.find(prompt, 0) or terminal.press("Enter"), "a turn", PATIENCE)
    [row] = until(lambda: box.json("ps", "--json")["sessions"], "the session")
    return terminal, row["session_id"]


@pytest.mark.timeout(400)  # OpenCode 1 is slow to start, and starts twice.
@pytest.mark.parametrize("flags", [[], ["--port", "0"]], ids=["in one process", "over HTTP"])
def test_a_message_to_a_resumed_session_of_version_1_keeps_plan_mode(
    world, box, flags, monkeypatch
):
    monkeypatch.setenv("CCWATCH_HOME", str(box.state))
    agent = installed(OpenCode1, world, box)
    terminal, session_id = begun(agent, box, "Plan it. [[say A plan.]]", "--agent", "plan")
    box.start("wait", "on", session_id, "--since", "start").result(PATIENCE)
    terminal.kill()
    # No event tells the plugin of a session that is resumed.
    agent.ready_text = "A plan."
    agent.interactive("--continue", *flags)
    records = box.state / "presence/opencode"
    until(lambda: sum('"rules"' in x.read_text() for x in records.glob("*.json")) == 2, "a record")
    # Nothing shows whether auto-approve has been switched on in its palette.
    permissions = OpenCode(str(agent.transcripts()[0].parent)).permissions
    asks = {"shell(touch *)"}
    assert asks <= permissions.sender_rights(session_id, time.monotonic()).denied
    assert not asks & permissions.rights(session_id, time.monotonic()).denied
    asked = box.start("ask", session_id, "Now build it.", "--json").result(PATIENCE)
    assert only(asked, "kind", "outcome") == ("done", "completed"), asked

    sent = json.dumps(world.model.exchanges[-1].body)
    assert asked["message_id"] in sent and "Now build it." not in sent
    with closing(sqlite3.connect(agent.transcripts()[0])) as database:
        rows = [json.loads(data) for (data,) in database.execute("SELECT data FROM message")]
    assert [row["agent"] for row in rows] == ["plan"] * 4


def test_a_turn_of_version_2_outlasts_its_server_and_its_terminal(world, box):
    agent = installed(OpenCode2, world, box)
    terminal, session_id = begun(agent, box, prompt := "Go. [[gate work]] [[say At last.]]")
    waiter = box.start("wait", box.arm(session_id))
    for number in (signal.SIGKILL, signal.SIGTERM):
        request = world.requested(prompt)
        service = json.loads((world.home / ".local/state/opencode/service.json").read_text())
        os.kill(service["pid"], number)
        until(lambda old=request: world.requested(prompt) is not old, "the resumed turn", PATIENCE)
    terminal.kill()
    world.model.gate("work").set()
    assert only(waiter.result(PATIENCE), "outcome", "excerpt") == ("completed", "At last.")
