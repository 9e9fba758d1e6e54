"""One real agent waits for the other, or signals to it, over MCP."""

import json

import pytest
from live.steps import ANSWER, at_work, sessions_of, shown, use_background_server
from watch.scenes import only


@pytest.fixture(params=["claude-leads", "codex-leads"])
def pair(request, claude, codex):
    return (claude, codex) if request.param == "claude-leads" else (codex, claude)


def calling(tool, **arguments):
    return f"Go. [[mcp ccwatch.{tool} {json.dumps(arguments)}]] [[say Called.]]"


def waiting_on(cursor):
    return calling("wait_for_session", cursor=cursor, max_wait_seconds=100)


def test_a_lead_arms_waits_and_gets_the_other_agents_answer(world, box, pair):
    lead, worker = pair
    _, session = at_work(worker)
    if lead.name == "codex":
        use_background_server(lead)
    terminal = lead.interactive()
    terminal.send(prompt := calling("wait_for_session", session_id=session, until="turn_end"))
    armed = shown(world, prompt, step=1)
    assert (armed["status"], armed["targets"][0]["state"]) == ("armed", "running")
    (own,) = sessions_of(lead)
    box.json("wait", "on", own, "--until", "idle")

    terminal.send(prompt := waiting_on(armed["cursor"]))
    world.replied(prompt, step=0)
    box.await_waits(1)
    world.model.gate("work").set()

    ended = only(shown(world, prompt, step=1), "session_id", "provider", "outcome", "excerpt")
    assert ended == (session, worker.name, "completed", ANSWER)


def test_a_signal_goes_from_one_agent_to_the_other(world, box, pair):
    receiver, sender = pair
    receiver.headless(waiting := waiting_on(box.arm("--channel", "review")))
    box.await_waits(1)

    sending = calling("send_session_signal", channel="review", body="Ready for review.")
    _, session = at_work(sender, sending)

    heard = only(shown(world, waiting, step=1), "signal_id", "body", "from_session_id")
    assert heard == (shown(world, sending, step=1)["signal_id"], "Ready for review.", session)


@pytest.mark.parametrize("how", ["escape", "kill"])
def test_a_wait_that_its_agent_abandons_ends_and_consumes_nothing(box, agent, how):
    cursor = box.arm("--channel", "review")
    terminal = agent.interactive()
    terminal.send(waiting_on(cursor))
    box.await_waits(1)

    if how == "escape":
        terminal.press("Escape")
    else:
        terminal.kill()

    box.await_waits(0)
    box.json("signal", "review", "Still here.")
    assert only(box.json("wait", cursor), "body") == "Still here."
