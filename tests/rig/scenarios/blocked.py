"""Turns that wait for a person."""

from __future__ import annotations

from ..record import Run, scenario


def ask_permission(run: Run) -> str:
    if run.claude:
        run.agent.settings["permissions"]["allow"] = []
    prompt = "Mark it. [[say I need to write a file.]] [[escalate touch marker]] [[say Marked.]]"
    run.send(prompt)
    run.ui.see("Do you want to proceed" if run.claude else "Would you like to run")
    run.settle()
    run.checkpoint("blocked on permission")
    return prompt


@scenario()
def permission_approved(run: Run) -> None:
    """The turn blocks on a permission prompt, which is then approved."""
    prompt = ask_permission(run)
    run.press("Enter")
    run.world.replied(prompt)
    run.settle()
    run.expect(prompt, "completed")


@scenario()
def permission_denied(run: Run) -> None:
    """The turn blocks on a permission prompt, which is dismissed with Esc."""
    prompt = ask_permission(run)
    run.interrupt()
    run.expect(prompt, "interrupted", ["I need to write a file."])


@scenario()
def question(run: Run) -> None:
    """The turn blocks on a question to the user (Codex: in plan mode), which is then answered."""
    if not run.claude:
        run.send("/plan")
    prompt = "Plan it. [[say One question first.]] [[ask Keep the old API?]] [[say Keeping it.]]"
    run.send(prompt)
    run.ui.see("Answer Yes.")
    run.settle()
    run.checkpoint("blocked on a question")
    run.press("Enter")
    run.world.replied(prompt)
    run.settle()
    run.expect(prompt, "completed")
