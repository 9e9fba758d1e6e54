"""Turns that a person or a signal cuts short."""

from __future__ import annotations

import signal
import time

from ..driver import until
from ..record import Run, scenario
from .steps import AFTER, FIRST


def start_slow_tool(run: Run) -> str:
    prompt = "Run the slow suite. [[say Starting the suite.]] [[sh touch started; sleep 25]]"
    run.send(prompt)
    until((run.world.cwd / "started").exists, "the command to start")
    time.sleep(1.5)
    run.checkpoint("tool running")
    return prompt


@scenario(headless=True)
def interrupt_stream(run: Run) -> None:
    """Esc (headless: SIGINT) while a text is half streamed, then a normal turn."""
    prompt = "Write an essay. [[stall 25 The essay begins<nl>and goes]]"
    run.send(prompt)
    run.world.requested(prompt)
    time.sleep(2)
    run.interrupt()
    run.expect(prompt, "interrupted", [], partial_text="The essay begins\nand goes")
    run.checkpoint("interrupted")
    run.turn(AFTER)


@scenario()
def interrupt_early(run: Run) -> None:
    """After one turn, Esc before the model has produced anything for the second.

    Claude Code writes nothing for this interrupt; only its registry entry goes back to idle.
    """
    run.turn(FIRST)
    prompt = "Think hard. [[wait 25]] [[say Unreached.]]"
    run.send(prompt)
    run.world.requested(prompt)
    time.sleep(2)
    run.checkpoint("waiting for the model")
    run.interrupt()
    run.expect(prompt, "interrupted", [], **({"end_not_in_transcript": True} if run.claude else {}))


@scenario(headless=True)
def interrupt_tool(run: Run) -> None:
    """Esc (headless: SIGINT) while a shell command runs."""
    prompt = start_slow_tool(run)
    run.interrupt()
    run.expect(prompt, "interrupted", ["Starting the suite."])


@scenario(headless=True)
def kill_mid_turn(run: Run) -> None:
    """SIGKILL while a shell command runs: the turn never ends."""
    prompt = start_slow_tool(run)
    run.kill()
    run.expect(prompt, None, ["Starting the suite."])


@scenario(headless=True)
def terminate_mid_turn(run: Run) -> None:
    """SIGTERM while a shell command runs. Only `codex exec` treats it as an interrupt."""
    prompt = start_slow_tool(run)
    run.kill(signal.SIGTERM)
    run.expect(
        prompt, "interrupted" if run.headless and not run.claude else None, ["Starting the suite."]
    )


@scenario()
def kill_then_resume(run: Run) -> None:
    """SIGKILL mid-turn, then the session is resumed and given a new prompt."""
    prompt = start_slow_tool(run)
    run.kill()
    run.expect(prompt, None, ["Starting the suite."])
    run.checkpoint("killed")
    run.args = run.resume_args()
    run.turn(AFTER)
