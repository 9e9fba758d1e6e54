"""Workers that are started in the background, and waited on before their id is known."""

import json
import subprocess
from uuid import uuid4

import pytest
from live.steps import (
    ANSWER,
    PATIENCE,
    QUICK,
    command_line,
    sessions_of,
    state_of,
    use_background_server,
)
from rig import until
from rig.driver import Terminal
from watch.scenes import excerpts, only

WAIT = "ccwatch wait on --check --full"
UNSEEN = "</dev/null >/dev/null 2>&1"


def shell(box, agent, script):
    return box.start_program(["bash", "-c", script], env=agent.env)


def waited_on(box, agent, command, name="pid:$!"):
    return shell(box, agent, f"{command} {UNSEEN} & {WAIT} {name}")


@pytest.mark.parametrize("daemon", ["cold", "warm"])
def test_a_quick_worker_gives_its_whole_answer(box, agent, daemon):
    if daemon == "warm":
        box.run("daemon", "start")
    answer = "Passed. " * 500 + "That is all."
    waiter = waited_on(box, agent, command_line(agent, f"Go. [[say {answer}]]"))
    assert (only(waiter.result(PATIENCE), "excerpt"), waiter.code()) == (answer, 0)


def test_a_worker_that_fails_fails_the_check(box, agent):
    waiter = waited_on(box, agent, command_line(agent, "Go. [[http 400 No such model.]]"))
    outcome, failure = only(waiter.result(PATIENCE), "outcome", "failure")
    assert (outcome, waiter.code()) == ("failed", 4)
    assert "No such model." in failure["message"]


def test_a_worker_that_resumes_a_session_gives_the_new_answer(box, agent):
    agent.headless("Go. [[say An old answer.]]").communicate()
    (session,) = sessions_of(agent)
    resume = {"claude": "--resume", "codex": "resume"}[agent.name]
    waiter = waited_on(box, agent, command_line(agent, QUICK, resume, session))
    assert only(waiter.result(PATIENCE), "session_id", "excerpt") == (session, ANSWER)


def test_a_worker_that_dies_before_it_starts_a_session_is_not_found(box, agent):
    agent.headless("Go. [[say An old answer.]]").communicate()
    waiter = waited_on(box, agent, command_line(agent, QUICK, "--no-such-option"))
    assert (waiter.line(PATIENCE), waiter.code()) == (None, 1)
    assert b'"not_found"' in waiter.process.stderr.read()


def test_a_worker_is_found_by_its_directory(box, agent):
    script = f"cursor=$(ccwatch wait arm cwd:. --expect); {command_line(agent, QUICK)} {UNSEEN} &"
    waiter = shell(box, agent, f"{script} ccwatch wait $cursor")
    assert only(waiter.result(PATIENCE), "excerpt") == ANSWER


def test_claude_is_found_by_the_id_that_it_is_given(box, claude):
    session = str(uuid4())
    waiter = shell(box, claude, f"ccwatch wait {box.arm(session, '--expect')}")
    claude.headless(QUICK, "--session-id", session)
    assert only(waiter.result(PATIENCE), "session_id", "excerpt") == (session, ANSWER)


def test_workers_in_one_directory_each_give_their_own_answer(world, box, claude, codex):
    prompts = {name: f"Go. [[gate work]] [[say From {name}.]]" for name in "abc"}
    workers = list(
        map(lambda agent, p: agent.headless(p), (codex, claude, codex), prompts.values())
    )
    for prompt in prompts.values():
        world.requested(prompt)
    cursor = box.arm(*(f"pid:{worker.pid}" for worker in workers), "--all")
    world.model.gate("work").set()
    assert excerpts(box.json("wait", cursor)) == ["From a.", "From b.", "From c."]


def terminal_of(agent, *arguments):
    """It may not be ready for input."""
    return Terminal(agent.world, [agent.binary, *arguments], agent.env)


def test_two_terminals_on_codexs_server_each_give_their_own_answer(world, box, codex):
    use_background_server(codex)
    codex.configure()
    prompts = [f"Go. [[gate {name}]] [[say From {name}.]]" for name in "ab"]
    terminals = [terminal_of(codex, prompt) for prompt in prompts]
    waiters = [box.start("wait", "on", f"pid:{each.pid}") for each in terminals]
    for name, waiter in zip("ba", reversed(waiters), strict=True):
        world.model.gate(name).set()
        assert only(waiter.result(PATIENCE), "excerpt") == f"From {name}."


def test_terminals_that_started_apart_are_told_apart_by_when_their_threads_began(world, box, codex):
    use_background_server(codex)
    codex.configure()
    terminals = []
    for count in (1, 2):
        terminals.append(terminal_of(codex))
        until(lambda n=count: len(box.json("ps", "--json")["sessions"]) == n, "its thread")
    cursors = [box.arm(f"pid:{each.pid}") for each in terminals]
    for number in (1, 0):
        terminals[number].see("scripted-model")
        terminals[number].send(f"Go. [[say From {number}.]]")
        assert only(box.json("wait", cursors[number]), "excerpt") == f"From {number}."
        if number:
            assert state_of(box, cursors[0]) == "expected"


def test_a_terminal_on_codexs_server_is_not_taken_for_the_thread_that_it_left(world, box, codex):
    use_background_server(codex)
    name = f"pid:{(terminal := codex.interactive(QUICK)).pid}"
    box.json("wait", "on", name, "--since", "prompt")
    terminal.send("/new")
    until(lambda: len(box.json("ps", "--json")["sessions"]) == 2, "its new thread")
    cursor = box.arm(name)
    terminal.send("Go. [[say After /new.]]")
    assert only(box.json("wait", cursor), "excerpt") == "After /new."
    assert box.error("wait", "on", name, "--since", "prompt")["error"] == "ambiguous"


def test_two_terminals_that_nothing_tells_apart_are_ambiguous(world, box, codex):
    use_background_server(codex)
    codex.configure()
    first, second = terminal_of(codex), terminal_of(codex)
    cursor = box.arm(f"pid:{first.pid}")
    second.see("scripted-model")
    second.send(QUICK)
    world.replied(QUICK)
    error = box.error("wait", cursor)
    assert error["error"] == "ambiguous"
    assert [each["session_id"] for each in error["candidates"]] == sessions_of(codex)


@pytest.mark.parametrize("dialog", ["claude", "codex", "codex on its server", "hooks"])
def test_a_worker_at_its_opening_dialog_is_blocked(world, box, claude, codex, dialog):
    subprocess.run(["git", "init", "-q"], cwd=world.cwd, env=world.env, check=True)
    agent, question, keys = codex, "Trust this folder?", ["Enter"]
    if dialog == "claude":
        agent, keys = claude, ["Down", "Enter"]
        (world.home / ".claude.json").write_text(json.dumps({"projects": {}}))
    elif dialog == "hooks":
        codex.add_hook("Stop", "true")
        question, keys = "Hooks need review", ["Down", "Enter"]
    else:
        codex.settings["projects"] = {}
    if "server" in dialog:
        use_background_server(codex)
    agent.configure()
    terminal = terminal_of(agent, QUICK)
    result = box.start("wait", "on", f"pid:{terminal.pid}").result(PATIENCE)
    assert only(result, "kind", "reason", "pid") == ("blocked", "dialog", terminal.pid)
    assert only(result, "excerpt").startswith(question)
    if agent is codex:
        terminal.asked(question)
    else:
        terminal.see("Yes, I trust")
    waiting = box.json("wait", result["cursor"], "--timeout", "0", code=2)
    assert question in waiting["targets"][0]["warning"]
    terminal.press(*keys)
    assert only(box.start("wait", result["cursor"]).result(PATIENCE), "excerpt") == ANSWER
