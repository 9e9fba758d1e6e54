"""Workers that are started in the background, and waited on before their id is known."""

from uuid import uuid4

import pytest
from live.steps import ANSWER, PATIENCE, QUICK, command_line, sessions_of
from watch.scenes import excerpts, only

WAIT = "ccwatch wait on --expect --check --full"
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
    cursor = box.arm(*(f"pid:{worker.pid}" for worker in workers), "--expect", "--all")
    world.model.gate("work").set()
    assert excerpts(box.json("wait", cursor)) == ["From a.", "From b.", "From c."]
