"""Searching from Codex's sandbox, and getting the past back after a real compaction."""

import json

import pytest
from live.steps import hook_question, sessions_of, shown
from live.test_install import as_a_new_user, look_up
from rig import until

FACT = "The staging port is 8143."
REMINDER = "This conversation was compacted."


@pytest.mark.parametrize("daemon", ["none", "stopped", "running"])
def test_search_works_inside_the_sandbox(world, box, claude, codex, daemon):
    claude.headless(f"Note it. [[say {FACT}]]").communicate()
    if daemon != "none":
        box.json("sync", "--json")
    if daemon == "stopped":
        box.run("daemon", "stop")
    prompt = "Look up staging. [[sh ccwatch search staging --json]] [[say Found.]]"
    codex.headless(prompt, "--sandbox", "workspace-write")

    result = shown(world, prompt, step=1)

    assert set(result) == {"sessions"}
    sessions = {each["provider"]: each for each in result["sessions"]}
    assert FACT in [match["snippet"] for match in sessions["claude"]["matches"]]
    assert sessions["codex"]["is_self"]


def test_an_agent_gets_a_fact_and_its_watch_back_after_compaction(world, box, agent):
    as_a_new_user(agent)
    box.json("install", "--json")
    terminal = agent.interactive(*["--dangerously-bypass-hook-trust"] * (agent.name == "codex"))
    arm = '[[mcp ccwatch.wait_for_session {"channel": "deploys"}]]'
    first = f"{FACT} {look_up(agent)} {arm} [[say Armed.]] [[next]] [[say A summary.]]"
    steps = 2 if look_up(agent) else 1
    terminal.send(first)
    cursor = shown(world, first, steps)["cursor"]
    world.replied(first, steps)
    [session_id] = sessions_of(agent)
    box.json("wait", "on", session_id, "--since", "prompt", "--timeout", "60", "--until=turn_end")

    terminal.send("/compact")
    until(lambda: box.json("recover", "--session", session_id, "--json")["compacted"], "compaction")
    recover = '[[mcp ccwatch.recover_context {"query": "which port?"}]]'
    second = f"Go on. {look_up(agent)} {recover} [[say Recovered.]]"
    terminal.send(second)

    told = json.dumps(world.requested(second).body)
    assert cursor in told[told.index(REMINDER) :]
    past = shown(world, second, steps)
    assert past["session_id"] == session_id
    assert [watch["cursor"] for watch in past["watches"]] == [cursor]
    assert FACT in past["messages"][0]["text"]


def test_an_untrusted_hook_stops_no_headless_run_and_a_terminal_can_skip_it(world, box, codex):
    as_a_new_user(codex)
    box.json("install", "--json")
    assert "Ran." in codex.headless("Go. [[say Ran.]]").communicate()[0].splitlines()

    terminal = hook_question(codex)
    terminal.press("Escape")
    terminal.see(codex.ready_text)
    terminal.send(prompt := "Go. [[say Started.]]")
    assert world.replied(prompt)
