"""The recipes of docs/recipes.md that start no agent."""

import json
from pathlib import Path

import pytest
from harness import McpClient
from harness.box import CCWATCH
from harness.receiver import Receiver
from harness.recipes import blocks_under, start_script
from watch.scenes import begin, finish, only


@pytest.fixture
def path(box):
    """A PATH with ccwatch."""
    return f"{Path(CCWATCH).parent}:{box.env['PATH']}"


def test_a_session_in_another_terminal_gives_its_answer(box, agent, path):
    latest = blocks_under("Hand over a task")[-1]
    finish(begin(agent), "An earlier answer.").skew = 1
    begin(agent)
    waiter = start_script(box, latest, PATH=path, SESSION=agent.id)
    box.await_waits(1)
    finish(agent, "All 12 tests pass.")
    assert (waiter.line(), waiter.code()) == ("All 12 tests pass.\n", 0)

    latecomer = start_script(box, latest, PATH=path, SESSION=agent.id)
    assert (latecomer.line(), latecomer.code()) == ("All 12 tests pass.\n", 0)


def test_a_busy_session_is_asked_from_the_shell_and_with_one_tool_call(box, path):
    _, script, call, _ = blocks_under("Hand over a task")
    receiver = Receiver(box)
    receiver.begin()
    asker = start_script(box, script, PATH=path, SESSION=receiver.actor.id, TASK="Review it.")
    box.await_waits(1)
    receiver.finish("An earlier answer.")
    assert "\nReview it.\n" in receiver.take()
    receiver.finish("Approved.")
    assert (asker.line(), asker.code()) == ("Approved.\n", 0)

    tool, arguments = call.replace("SESSION", receiver.actor.id).split(" ", 1)
    client = McpClient(box)
    request = client.begin(tool, **json.loads(arguments))
    assert "\nTASK\n" in receiver.take()
    receiver.finish("Done.")
    assert only(client.outcome(request), "excerpt") == "Done."
