"""Turns in which the model fails, refuses or is cut off."""

from __future__ import annotations

from ..record import Run, scenario
from .steps import AFTER


@scenario(headless=True)
def api_error(run: Run) -> None:
    """A turn that gets HTTP 400, then a normal turn."""
    run.turn("Summarise the log. [[http 400]]", "failed")
    run.turn(AFTER)


@scenario(headless=True)
def server_error(run: Run) -> None:
    """After a tool call the model answers HTTP 500 until the agent stops retrying."""
    run.turn("Deploy. [[say Deploying.]] [[sh echo ok]] [[http 500]]", "failed", quiet=6)


@scenario(headless=True)
def refusal(run: Run) -> None:
    """The model refuses: stop_reason refusal for Claude Code, a policy error for Codex."""
    run.turn("Do the thing. [[refuse]]", "refused")


@scenario("claude", headless=True)
def refusal_recovered(run: Run) -> None:
    """The model refuses once; Claude Code retries by itself and the turn completes."""
    run.send(prompt := "Try it. [[say Half an answer.]] [[refuse]] [[say Here is a safe answer.]]")
    run.world.replied(prompt)
    run.settle()
    run.expect(prompt, "completed")


@scenario(headless=True)
def dropped_stream(run: Run) -> None:
    """The connection closes after one whole text.

    Claude Code's terminal gives up; the others ask again and complete the turn.
    """
    if run.claude and not run.headless:
        run.turn("Report. [[say First half.]] [[drop]]", "failed", quiet=4)
    else:
        run.turn("Report. [[say First half.]] [[drop]] [[say Second half.]]", quiet=4)


@scenario(headless=True)
def output_limit(run: Run) -> None:
    """A reply is cut off by the output limit. Claude Code asks for the rest; Codex gives up."""
    if run.claude:
        run.turn("List all. [[say One, two,]] [[limit]] [[say three.]]", quiet=4)
    else:
        run.turn("List all. [[say One, two,]] [[limit]]", "failed", quiet=4)
