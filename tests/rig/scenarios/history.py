"""Whatever moves, copies or shortens a session's history."""

from __future__ import annotations

import os
import time

from ..record import Run, scenario
from .steps import AFTER, FIRST, SECOND, add_hook, thread_id


@scenario()
def compact(run: Run) -> None:
    """A turn, /compact with a SessionStart hook that adds context, and another turn.

    The compaction is not listed as a turn, although Codex brackets it like one.
    """
    add_hook(run, "SessionStart", "echo 'Anchor: the port is fixed.'", "compact")
    run.turn(FIRST)
    run.checkpoint("before compact")
    run.send("/compact")
    run.world.replied(FIRST, 1)
    run.settle(3)
    run.checkpoint("after compact")
    run.turn(SECOND)
    sent = "Anchor: the port is fixed." in str(run.world.requested(SECOND).body)
    run.observer.log("hook context reached the model", value=sent)


@scenario(headless=True)
def auto_compact(run: Run) -> None:
    """The context fills up mid-turn; the agent compacts by itself and carries on: one turn."""
    run.turn(FIRST)
    # The summary carries the rest of the script. Claude Code keeps the last reply after it.
    rest = ("[[next]] " if run.claude else "") + "[[say Migration done.]]"
    prompt = (
        f"Migrate. [[say Migrating.]] [[tokens 990000]] [[sh echo big]] [[say Summary: {rest}]]"
    )
    run.send(prompt)
    run.world.replied(rest)
    run.settle()
    run.expect(prompt, "completed", ["Migrating.", "Migration done."])


@scenario()
def clear(run: Run) -> None:
    """A turn, /clear (Codex: /new), and a turn in the new session of the same process."""
    run.turn(FIRST)
    run.send("/clear" if run.claude else "/new")
    run.settle(3)
    run.checkpoint("cleared")
    run.turn(SECOND)


@scenario()
def resume(run: Run) -> None:
    """A turn, a clean exit, and a second turn in a new process that resumes the session."""
    run.turn(FIRST)
    run.exit()
    run.checkpoint("exited")
    run.args = run.resume_args()
    run.turn(SECOND)


@scenario(headless=True)
def fork(run: Run) -> None:
    """A turn, a clean exit, and a second turn in a fork of that session.

    Claude Code's fork begins with a copy of the first turn, which is not listed again.
    """
    run.turn(FIRST)
    run.exit()
    run.args = ["--continue", "--fork-session"] if run.claude else ["fork", thread_id(run)]
    run.turn(SECOND)


def take_back(run: Run) -> None:
    run.checkpoint("before rewind")
    if run.claude:
        run.send("/rewind")
        run.press("Up", "Enter")
        run.ui.see("Restore conversation")
        run.press("Enter")
    else:
        run.press("Escape", "Escape", "Enter")
    run.settle(3)
    run.checkpoint("after rewind")
    run.turns[-1]["taken_back"] = True
    run.press("C-e", "C-u")


@scenario()
def rewind(run: Run) -> None:
    """Two turns, the second taken back (/rewind; Codex: Esc Esc Enter), and a third."""
    run.turn(FIRST)
    run.turn(SECOND)
    take_back(run)
    run.turn(AFTER)
    assert "9090" not in str(run.world.requested(AFTER).body), "the turn was not taken back"


@scenario("codex")
def rewind_twice(run: Run) -> None:
    """Two separate rewinds, so the thread's history is a chain of three rollout files."""
    run.turn(FIRST)
    run.turn(SECOND)
    take_back(run)
    run.turn(AFTER)
    run.turn("Which database? [[say SQLite.]]")
    take_back(run)
    run.turn("Which queue? [[say None yet.]]")


@scenario("claude")
def branch(run: Run) -> None:
    """A turn, /branch, and a turn in the branch, whose file begins with a copy of the first."""
    run.turn(FIRST)
    run.send("/branch")
    run.settle(3)
    run.checkpoint("branched")
    run.turn(SECOND)


@scenario("codex", interactive=False, headless=True)
def compressed(run: Run) -> None:
    """With compression switched on, a rollout aged by a month is compressed by the next run."""
    run.agent.settings["features"]["local_thread_store_compression"] = True
    run.turn(FIRST)
    old, then = run.agent.transcripts()[0], time.time() - 30 * 86400
    for path in (old, *run.world.home.glob(".codex/.tmp/rollout-compression*")):
        os.utime(path, (then, then))
    run.args = []
    run.turn("Wait a little. [[wait 3]] [[say Waited.]]")
    assert not old.exists(), "the rollout was not compressed"


@scenario("codex", interactive=False, headless=True)
def archive(run: Run) -> None:
    """A turn, then `codex archive` on its session."""
    run.turn(FIRST)
    run.agent.spawn("archive", thread_id(run)).communicate()
    run.settle(1)
