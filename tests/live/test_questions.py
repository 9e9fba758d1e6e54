"""A real headless worker asks its lead, and gets the answer."""

import pytest
from harness.mcp import McpClient
from live.steps import ANSWER, PATIENCE, at_work, shown
from live.test_each_other import calling, waiting_on
from watch.scenes import only

QUESTION, REPLY = "Which database is meant?", "The one called staging."
# `claude -p` may make its first request before its MCP server is up, so the question comes later.
ASKING = (
    "Migrate it. [[gate work]] [[sh ls]] "
    f'[[mcp ccwatch.ask_waiter {{"text": "{QUESTION}", "max_wait_seconds": 55}}]] [[say {ANSWER}]]'
)


@pytest.fixture(autouse=True)
def _warm_daemon(box):
    """It takes seconds to load the tools for its first client."""
    McpClient(box)


def test_a_headless_worker_asks_the_script_that_waits_on_its_process(world, box, agent):
    worker, _ = at_work(agent, ASKING)
    waiter = box.start("wait", "on", f"pid:{worker.pid}")
    box.await_waits(1)
    box.await_clients(3)  # With the worker's MCP server.
    world.model.gate("work").set()
    asked = waiter.result(PATIENCE)
    assert only(asked, "kind") == "blocked", world.requested(ASKING, 2).tool_output
    assert only(asked, "reason", "excerpt") == ("message", QUESTION)
    box.json("answer", only(asked, "message_id"), REPLY)
    assert only(shown(world, ASKING, step=2), "kind", "excerpt") == ("done", REPLY)
    done = box.start("wait", asked["cursor"]).result(PATIENCE)
    assert only(done, "kind", "outcome", "excerpt") == ("done", "completed", ANSWER)


@pytest.mark.parametrize("leader", ["claude", "codex"])
def test_a_lead_of_the_other_make_answers(world, box, claude, codex, leader):
    lead, worker = (claude, codex) if leader == "claude" else (codex, claude)
    _, session = at_work(worker, ASKING)
    terminal = lead.interactive()
    terminal.send(prompt := waiting_on(box.arm(session)))
    box.await_waits(1)
    world.model.gate("work").set()

    asked = shown(world, prompt, step=1)
    assert only(asked, "reason", "session_id", "excerpt") == ("message", session, QUESTION)
    world.replied(prompt, step=1)
    message_id = only(asked, "message_id")
    terminal.send(prompt := calling("answer_message", message_id=message_id, text=REPLY))
    assert shown(world, prompt, step=1)["status"] == "answered"
    assert only(shown(world, ASKING, step=2), "kind", "excerpt") == ("done", REPLY)
