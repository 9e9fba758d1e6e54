"""Work that goes on beside a turn, or after it."""

from __future__ import annotations

import time

from ..record import Run, scenario
from .steps import FIRST


@scenario(headless=True)
def subagent(run: Run) -> None:
    """A subagent does one turn while its parent's turn is still running."""
    child = "Count the files. [[say Counting.]] [[sh echo 3]] [[say There are three files.]]"
    prompt = (
        f"Delegate. [[say Handing over.]] [[agent {child}]] [[sh sleep 5]] [[say All counted.]]"
    )
    run.send(prompt)
    run.world.replied(child)
    run.world.replied(prompt)
    run.settle(3)
    run.expect(child, "completed", subagent=True)
    run.expect(prompt, "completed")


@scenario(headless=True)
def subagent_outlives_turn(run: Run) -> None:
    """The parent stops while its subagent works on. In Claude Code the result starts a turn."""
    child = "Count slowly. [[wait 6]] [[say There are three files.]]"
    prompt = (
        f"Delegate. [[agent {child}]] [[say It is running.]] [[next]] [[say It reported back.]]"
    )
    run.send(prompt)
    run.world.replied(prompt, 1)
    time.sleep(2.5)
    run.expect(prompt, "completed", ["It is running."])
    run.checkpoint("parent stopped, subagent running")
    if run.headless and not run.claude:  # `codex exec` exits with its own turn.
        run.settle()
        run.expect(child, "interrupted", [], subagent=True)
        return
    run.world.replied(child)
    run.settle(3)
    run.expect(child, "completed", subagent=True)
    if run.world.model.find(prompt, 2):
        run.expect(prompt, "completed", ["It reported back."], started_by="subagent")


@scenario("codex")
def code_mode_subagent(run: Run) -> None:
    """Codex's default model spawns a subagent, which inherits the conversation so far."""
    del run.agent.settings["model"]
    run.turn(FIRST)
    child = "Count. [[wait 1]] [[say There are three files.]]"
    spawn = f'[[tool collaboration.spawn_agent {{"task_name": "count", "message": "{child}"}}]]'
    run.send(prompt := f"Delegate. {spawn} [[tool collaboration.wait_agent]] [[say All counted.]]")
    run.world.replied(prompt)
    run.settle()
    run.expect(child, "completed", subagent=True)
    run.expect(prompt, "completed")


@scenario("codex")
def shared_server(run: Run) -> None:
    """Codex's default set-up: a background server runs the turn, which outlives its terminal."""
    run.agent.settings["features"]["daemon_auto_start"] = True
    run.send(prompt := "Build. [[say Building.]] [[sh sleep 6]] [[say Built without a terminal.]]")
    run.world.replied(prompt, 0)
    run.kill()
    run.checkpoint("terminal killed")
    run.world.replied(prompt)
    run.settle()
    run.expect(prompt, "completed")


@scenario(headless=True)
def background_command(run: Run) -> None:
    """A background command outlives the turn. In Claude Code its end starts another turn."""
    prompt = "Go. [[bg sleep 6; echo over]] [[say Job started.]] [[next]] [[say Job finished.]]"
    run.send(prompt)
    run.world.replied(prompt, 1)
    time.sleep(2)
    run.expect(prompt, "completed", ["Job started."])
    run.checkpoint("first turn over")
    run.settle(8)
    if run.world.model.find(prompt, 2):
        run.expect(prompt, "completed", ["Job finished."], started_by="background command")
