"""The recipes of docs/recipes.md that start no agent."""

from pathlib import Path

import pytest
from harness import ClaudeActor
from harness.box import CCWATCH
from harness.recipes import blocks_under, start_script
from watch.scenes import begin, finish, only


@pytest.fixture
def path(box):
    """A PATH with ccwatch, and with a ``notify-send`` that prints its arguments on one line."""
    stand_in = box.home / "bin" / "notify-send"
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\nIFS="|"\nprintf "%s\\n" "$*"\n')
    stand_in.chmod(0o755)
    return f"{stand_in.parent}:{Path(CCWATCH).parent}:{box.env['PATH']}"


def test_a_session_in_another_terminal_gives_its_answer(box, agent, path):
    _, present, latest = blocks_under("Delegate and wait")
    finish(begin(agent), "An earlier answer.").skew = 1
    begin(agent)
    waiter = start_script(box, present, PATH=path, SESSION=agent.id)
    box.await_waits(1)
    finish(agent, "All 12 tests pass.")
    assert (only(waiter.result(), "excerpt"), waiter.code()) == ("All 12 tests pass.", 0)

    latecomer = start_script(box, latest, PATH=path, SESSION=agent.id)
    assert (latecomer.line(), latecomer.code()) == ("All 12 tests pass.\n", 0)


def test_each_blocked_agent_raises_a_notification(box, path):
    def block_on(command):
        agent = ClaudeActor(box).launch("busy")
        agent.prompt()
        agent.call(command)
        agent.announce("waiting", "permission prompt")

    [script] = blocks_under("A notification when any agent is blocked")
    block_on("make deploy")
    notifier = start_script(box, script, PATH=path)
    first = notifier.line()
    assert first.startswith("--|An agent needs you|")
    assert first.endswith("  app  blocked (permission)  make deploy\n")

    block_on("sort <names &\nls $HOME")
    assert notifier.line().endswith("blocked (permission)  sort &lt;names &amp; ls $HOME\n")
