"""A wait with no options on the real agents in terminals."""

import json

import pytest
from live.steps import ANSWER, PATIENCE, QUICK, at_work, state_of, use_background_server
from watch.scenes import only

DONE = ("kind", "outcome", "excerpt")
COMPLETED = ("done", "completed", ANSWER)
HELD = f"[[gate last]] [[say {ANSWER}]]"


def after_a_task(box, agent):
    terminal, session = at_work(agent, "Hello. [[say Hello to you.]]", headless=False)
    first = box.json("wait", "on", session, "--since", "prompt")
    assert only(first, "excerpt") == "Hello to you."
    return terminal, session


def is_held_then_done(world, box, cursor, waiter, prompt, step=0):
    """The work is not done while the model has yet to give its last reply."""
    world.requested(prompt, step)
    assert state_of(box, cursor) == "running" and waiter.running
    world.model.gate("last").set()
    return waiter.result(PATIENCE)


def test_clear_and_then_a_task_and_then_a_death(box, agent):
    terminal, session = after_a_task(box, agent)
    waiter = box.start("wait", box.arm(session))
    terminal.send("/clear")
    terminal.send(QUICK)
    result = waiter.result(PATIENCE)
    assert only(result, *DONE, "predecessor_id") == (*COMPLETED, session)
    assert only(result, "session_id") != session
    waiter = box.start("wait", result["cursor"], "--check")
    terminal.kill()
    assert (only(waiter.result(PATIENCE), "outcome"), waiter.code()) == ("gone", 4)


def test_a_subagent(world, box, agent):
    child = f"Test. {HELD}"
    prompt = f"Go. [[gate lead]] [[agent {child}]] [[say Started.]] [[next]] [[say {ANSWER}]]"
    _, session = at_work(agent, prompt, headless=False)
    waiter = box.start("wait", cursor := box.arm(session))
    world.model.gate("lead").set()
    world.replied(prompt, 1)
    box.json("wait", cursor, "--timeout", "1s", code=2)
    result = is_held_then_done(world, box, cursor, waiter, child)
    # Only in Claude Code does the subagent's end start a turn.
    answer = ANSWER if agent.name == "claude" else "Started."
    assert only(result, *DONE) == ("done", "completed", answer)


@pytest.mark.parametrize("name", ["claude", "codex", "codex on its server"])
def test_a_queued_prompt(world, box, request, name):
    agent = request.getfixturevalue(name.split()[0])
    if name.endswith("server"):
        use_background_server(agent)
    terminal, session = at_work(agent, "One. [[gate first]] [[say First.]]", headless=False)
    waiter = box.start("wait", cursor := box.arm(session))
    terminal.send(prompt := f"Two. {HELD}", "Enter" if name == "claude" else "Tab")
    world.model.gate("first").set()
    assert only(is_held_then_done(world, box, cursor, waiter, prompt), *DONE) == COMPLETED


def test_a_dev_server(world, box, claude, codex):
    prompt = "Serve. [[gate lead]] [[bg sleep 600]] [[say It is up.]]"
    workers = [at_work(each, f"{each.name}: {prompt}", headless=False) for each in (claude, codex)]
    cursors = [box.arm(session) for _, session in workers]
    world.model.gate("lead").set()
    for (terminal, _), cursor in zip(workers, cursors, strict=True):
        result = box.start("wait", cursor).result(PATIENCE)
        assert only(result, *DONE) == ("background", "completed", "It is up.")
        [job] = only(result, "background")
        assert (job["kind"], job["command"]) == ("command", "sleep 600")
        terminal.send(QUICK)
        assert only(box.json("wait", result["cursor"]), *DONE) == COMPLETED


def test_a_team(world, box, claude):
    claude.env["CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"] = "1"
    task = "Count. [[gate last]] [[say Three.]]"
    world.model.scripts["task"] = task
    spawn = {"description": "count", "name": "one", "team_name": "crew", "prompt": "[[play task]]"}
    steps = f"[[tool Agent {json.dumps(spawn)}]] [[say On it.]] [[next]] [[say {ANSWER}]]"
    _, session = at_work(claude, prompt := f"Lead. [[gate lead]] {steps}", headless=False)
    waiter = box.start("wait", cursor := box.arm(session))
    world.model.gate("lead").set()
    world.replied(prompt, 1)
    box.json("wait", cursor, "--timeout", "4s", code=2)
    assert only(is_held_then_done(world, box, cursor, waiter, task), *DONE) == COMPLETED


def test_a_review(world, box, codex):
    terminal, session = after_a_task(box, codex)
    waiter = box.start("wait", cursor := box.arm(session))
    terminal.send(f"/review {(prompt := f'Look. {HELD}')}")
    result = is_held_then_done(world, box, cursor, waiter, prompt)
    assert only(result, "kind", "outcome") == ("done", "completed")
    assert ANSWER in only(result, "excerpt")


def test_a_worker_asleep_on_a_channel(world, box, agent):
    wake = json.dumps({"cursor": box.arm("--channel", "review")})
    steps = f"[[mcp ccwatch.request_wake {wake}]] [[say Asleep.]] [[next]] [[say {ANSWER}]]"
    _, session = at_work(agent, f"Go. [[gate lead]] {steps}", headless=False)
    waiter = box.start("wait", box.arm(session))
    world.model.gate("lead").set()
    result = waiter.result(PATIENCE)
    assert only(result, "kind", "reason", "excerpt") == ("blocked", "signal", "review")
    box.json("signal", "review", "Approved.")
    assert only(box.start("wait", result["cursor"]).result(PATIENCE), *DONE) == COMPLETED


def test_two_agents_that_wait_on_each_other(world, box, claude, codex):
    workers = {agent.name: after_a_task(box, agent) for agent in (claude, codex)}
    (one, first), (two, second) = workers.values()
    lead = box.start("wait", box.arm(first))
    prompts = []
    for terminal, other in ((one, second), (two, first)):
        wait = json.dumps({"cursor": box.arm(other), "max_wait_seconds": 100})
        prompts.append(f"Wait. [[mcp ccwatch.wait_for_session {wait}]] [[say Freed.]]")
        terminal.send(prompts[-1])
    circle = f"{first} waits for {second} waits for {first}"
    assert only(lead.result(PATIENCE), "reason", "excerpt") == ("deadlock", circle)
    assert all("deadlock" in world.requested(each, 1).tool_output for each in prompts)
