"""A lead learns the truth about real workers: finished, stuck, dead, or still at work."""

import pytest
from live.steps import ANSWER, GATED, PATIENCE, at_work, state_of, use_background_server
from watch.scenes import only

ASKS = "Mark it. [[gate work]] [[escalate touch marker]] [[say Marked.]]"
QUESTION = {"claude": "Do you want to proceed", "codex": "Would you like to run"}
JOB = "until test -e over; do sleep 0.1; done"


def ask_before_commands(agent):
    if agent.name == "claude":
        agent.settings["permissions"]["allow"] = []
    else:
        use_background_server(agent)


@pytest.mark.timeout(400)
def test_a_lead_learns_the_truth_about_each_worker(world, box, claude, codex):
    terminals, expected, doomed = {}, {}, []
    for agent in (claude, codex):
        ask_before_commands(agent)
        terminal, asking = at_work(
            agent, f"{agent.name}: {ASKS} [[next]] [[say {agent.name}]]", headless=False
        )
        terminals[asking] = terminal, QUESTION[agent.name]
        _, completing = at_work(agent, f"Go. [[gate work]] [[say From {agent.name}.]]")
        _, failing = at_work(agent, f"Go. [[gate work]] [[http 400 Not {agent.name}.]]")
        process, killed = at_work(agent, f"Go. [[gate never]] [[say From {agent.name}.]]")
        doomed.append(process)
        expected |= {
            asking: ("completed", "Marked."),
            completing: ("completed", f"From {agent.name}."),
            failing: ("failed", None),
            killed: ("interrupted", None),
        }
    armed = box.json("wait", "arm", *expected, "--all", "--until", "idle,blocked", "--json")
    assert {target["state"] for target in armed["targets"]} == {"running"}
    world.model.gate("work").set()
    for process in doomed:
        process.kill()

    result = armed
    while terminals:
        result = box.json("wait", result["cursor"], "--check", code=4)
        assert terminals.keys() <= set(result["pending"])
        for event in result["events"]:
            asked = event["kind"], event["reason"], event["excerpt"]
            assert asked == ("blocked", "permission", "touch marker")
            terminal, question = terminals.pop(event["session_id"])
            terminal.asked(question)
            terminal.press("Enter")

    events = box.json("wait", result["cursor"], "--check", code=4)["events"]
    assert {event["kind"] for event in events} == {"idle"}
    assert {e["session_id"]: (e["outcome"], e.get("excerpt")) for e in events} == expected


def test_each_of_two_prompts_in_a_turn_is_reported(box, agent):
    ask_before_commands(agent)
    prompt = "Go. [[escalate touch one]] [[escalate touch two]] [[say Marked.]]"
    terminal, session = at_work(agent, prompt, headless=False)
    cursor = box.arm(session, "--until", "idle,blocked")
    for command in ("touch one", "touch two"):
        result = box.json("wait", cursor)
        assert only(result, "kind", "excerpt") == ("blocked", command)
        terminal.asked(QUESTION[agent.name])
        terminal.press("Enter")
        cursor = result["cursor"]
    assert only(box.json("wait", cursor), "kind", "excerpt") == ("idle", "Marked.")


def test_a_subagents_prompt_blocks_its_parent(world, box, agent):
    ask_before_commands(agent)
    prompt = f"Go. [[gate lead]] [[agent {ASKS}]] [[say Handed over.]]"
    _, session = at_work(agent, prompt, headless=False)
    waiter = box.start("wait", box.arm(session, "--until", "idle,blocked"))
    world.model.gate("lead").set()
    world.replied(prompt)
    world.model.gate("work").set()
    asked = only(waiter.result(PATIENCE), "kind", "reason", "excerpt")
    assert asked == ("blocked", "permission", "touch marker")


@pytest.mark.parametrize(
    "work", [f"[[bg {JOB}]]", f"[[agent {GATED}]]"], ids=["command", "subagent"]
)
@pytest.mark.parametrize(
    ("name", "headless"),
    [("claude", False), ("claude", True), ("codex", False)],
    ids=["claude-terminal", "claude-headless", "codex-terminal"],
)
def test_background_work_keeps_a_session_from_being_idle(world, box, request, name, headless, work):
    prompt = f"Go. [[gate lead]] {work} [[say Started.]] [[next]] [[gate report]] [[say {ANSWER}]]"
    _, session = at_work(request.getfixturevalue(name), prompt, headless=headless)
    idle, said = box.arm(session, "--until", "idle"), box.arm(session, "--until", "message")
    waiter = box.start("wait", idle)
    world.model.gate("lead").set()
    assert only(box.json("wait", said), "excerpt") == "Started."
    assert box.json("wait", idle, "--timeout", "1s", code=2)["targets"][0]["state"] == "running"

    (world.cwd / "over").touch()
    world.model.gate("work").set()
    if name == "claude":  # The work's end starts a turn, which it does not in Codex.
        world.requested(prompt, step=2)
        assert state_of(box, idle) == "running"
        world.model.gate("report").set()
    answer = ANSWER if name == "claude" else "Started."
    assert only(waiter.result(PATIENCE), "outcome", "excerpt") == ("completed", answer)
