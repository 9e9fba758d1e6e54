"""What is particular to the real Copilot CLI and Gemini CLI, after `ccwatch install`."""

import json

import pytest
from live.steps import PATIENCE, shown
from rig import Copilot, Gemini, RigError, until

SELF = '{"session_id": "self"}'


@pytest.fixture
def agent(request, world, box):
    try:
        agent = request.param(world)
    except RigError as error:
        pytest.skip(str(error))
    agent.configure()
    box.json("install", agent.name, "--json")
    return agent


def states(box):
    return {row["session_id"]: row["state"] for row in box.json("ps", "--json")["sessions"]}


def refusing_hook(world, decision, prompt):
    """A command that takes a while, and then once gives the agent another prompt."""
    (answer := world.home / "answer").write_text(
        json.dumps({"decision": decision, "reason": prompt})
    )
    return f"if [ -e {answer} ]; then sleep 2; cat {answer}; rm {answer}; fi"


def own_id(world, prompt, step):
    return shown(world, prompt, step)["targets"][0]["session_id"]


@pytest.mark.parametrize("agent", [Copilot], indirect=True)
def test_copilots_stop_hook_a_message_beside_a_shell_and_self_after_new(world, box, agent):
    hook = {"type": "command", "bash": refusing_hook(world, "block", "Go on. [[say All.]]")}
    hooks = {"version": 1, "hooks": {"agentStop": [hook]}}
    (world.home / ".copilot/hooks/own.json").write_text(json.dumps(hooks))
    terminal = agent.interactive("--experimental")
    until(lambda: list(box.state.glob("presence/copilot/*.sock")), "the extension")
    (first,) = states(box)
    cursor = box.arm(first, "--until", "done", "--ignore-background")
    shell = '{"command": "sleep 600", "description": "Serve", "mode": "async"}'
    terminal.send(f"Begin. [[tool bash {shell}]] [[say Half.]]")
    [event] = box.start("wait", cursor).result(PATIENCE)["events"]
    assert (event["kind"], event["excerpt"]) == ("done", "All.")
    assert states(box) == {first: "running"}

    # Copilot's own queue would keep this until the shell ends.
    [event] = box.start("ask", first, "Hello").result(PATIENCE)["events"]
    assert (event["kind"], event["outcome"]) == ("done", "completed")

    who = "until [ -e go ]; do sleep 0.2; done; ccwatch wait arm self --json\n"
    (world.cwd / "who.sh").write_text(who)
    call = json.dumps({"command": "sh who.sh", "description": "Who", "initial_wait": 300})
    terminal.send(old := f"One. [[tool bash {call}]] [[say First.]]")
    world.replied(old, 0)
    terminal.send("/new")
    until(lambda: len(list(box.state.glob("presence/copilot/*.sock"))) == 2, "its extension")
    (second,) = states(box).keys() - {first}
    terminal.send(new := f"Two. [[tool ccwatch-wait_for_session {SELF}]] [[say Second.]]")
    assert own_id(world, new, 1) == second
    (world.cwd / "go").touch()
    assert own_id(world, old, 1) == first


@pytest.mark.parametrize("agent", [Gemini], indirect=True)
def test_geminis_after_agent_hook_an_approved_command_and_self_after_clear(world, box, agent):
    settings = json.loads((path := world.home / ".gemini/settings.json").read_text())
    hook = {"type": "command", "command": refusing_hook(world, "deny", "Go on. [[say All.]]")}
    settings["hooks"]["AfterAgent"].append({"hooks": [hook]})
    path.write_text(json.dumps(settings))
    terminal = agent.interactive()
    (first,) = until(lambda: states(box), "the session")
    cursor = box.arm(first, "--until", "done")
    (world.cwd / "slow.sh").write_text("until [ -e go ]; do sleep 0.2; done\n")
    terminal.send("Begin. [[sh touch marker; sh slow.sh]] [[say Half.]]")
    blocked = box.start("wait", cursor).result(PATIENCE)
    assert [(x["kind"], x["excerpt"]) for x in blocked["events"]] == [
        ("blocked", "touch marker; sh slow.sh")
    ]

    terminal.see(agent.permission_text)
    until(lambda: terminal.press("Enter") or (world.cwd / "marker").exists(), "the command")
    until(lambda: states(box) == {first: "running"}, "the approval to show")
    waiter = box.start("wait", blocked["cursor"])
    box.await_waits(1)
    (world.cwd / "go").touch()
    assert [(x["kind"], x["excerpt"]) for x in waiter.result(PATIENCE)["events"]] == [
        ("done", "All.")
    ]

    terminal.send("/clear")
    (second,) = until(lambda: states(box).keys() - {first}, "the new session")
    calls = f"[[tool mcp_ccwatch_wait_for_session {SELF}]] [[sh ccwatch wait arm self --json]]"
    terminal.send(prompt := f"Two. {calls} [[say Second.]]")
    assert own_id(world, prompt, 1) == own_id(world, prompt, 2) == second
    assert list(states(box)) == [second]
