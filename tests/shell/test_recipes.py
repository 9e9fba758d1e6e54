"""The recipes of docs/recipes.md that start no agent."""

import shutil
from pathlib import Path

import pytest
from harness import ClaudeActor
from harness.box import CCWATCH
from harness.recipes import blocks_under, start_script
from watch.scenes import only


@pytest.fixture
def path(box):
    """A PATH with ccwatch, and with a ``notify-send`` that prints its arguments on one line."""
    stand_in = box.home / "bin" / "notify-send"
    stand_in.parent.mkdir()
    stand_in.write_text('#!/bin/sh\nIFS="|"\nprintf "%s\\n" "$*"\n')
    stand_in.chmod(0o755)
    return f"{stand_in.parent}:{Path(CCWATCH).parent}:{box.env['PATH']}"


def test_a_session_in_another_terminal_gives_its_answer(box, agent, path):
    _, script = blocks_under("Delegate and wait")
    agent.launch().turn("All 12 tests pass.")
    waiter = start_script(box, script, PATH=path, SESSION=agent.id)
    assert (only(waiter.result(), "excerpt"), waiter.code()) == ("All 12 tests pass.", 0)


def test_each_blocked_agent_raises_a_notification(box, path):
    if not shutil.which("jq", path=path):
        pytest.skip("jq is not installed")

    def block_on(command):
        agent = ClaudeActor(box).launch("busy")
        agent.prompt()
        agent.call(command)
        agent.announce("waiting", "permission prompt")

    [script] = blocks_under("A notification when any agent is blocked")
    block_on("make deploy")
    notifier = start_script(box, script, PATH=path)
    assert notifier.line() == "--|claude needs you: permission|make deploy\n"

    block_on("sort <names\nls $HOME")
    assert notifier.line() == "--|claude needs you: permission|sort &lt;names\\nls $HOME\n"
