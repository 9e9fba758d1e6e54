"""Work that only Codex has: goals, and further tasks for a subagent."""

from __future__ import annotations

import json

from ..record import Run, scenario


def _collaborate(tool: str, **arguments: str) -> str:
    return f"[[tool collaboration.{tool} {json.dumps(arguments)}]]"


@scenario("codex", headless=True)
def goal(run: Run) -> None:
    """The model sets a goal, and Codex starts turns until it is met. `codex exec` exits instead."""
    del run.agent.settings["model"]
    create = "[[js await tools.goals__create_goal({objective: 'Win.'})]]"
    complete = "[[js await tools.goals__update_goal({status: 'complete'})]]"
    prompt = (
        f"Go. {create} [[say First.]] [[next]] [[say Second.]] [[next]] {complete} [[say Won.]]"
    )
    run.send(prompt)
    run.world.replied(prompt, 1 if run.headless else None)
    run.settle()
    run.expect(prompt, "completed", ["First."])
    for said in () if run.headless else ("Second.", "Won."):
        run.expect(prompt, "completed", [said], started_by="goal")


@scenario("codex")
def followup_task(run: Run) -> None:
    """A subagent that has reported gets a message, which starts nothing, and then another task."""
    del run.agent.settings["model"]
    first, second = "Count. [[say Three.]]", "Again. [[wait 2]] [[say Four.]]"
    calls = (
        _collaborate("spawn_agent", task_name="count", message=first),
        _collaborate("wait_agent"),
        _collaborate("send_message", target="count", message="Thanks."),
        _collaborate("followup_task", target="count", message=second),
    )
    run.send(prompt := f"Delegate. {' '.join(calls)} [[say It is on it again.]]")
    run.world.replied(second)
    run.settle()
    for task in (first, second):
        run.expect(task, "completed", subagent=True)
    run.expect(prompt, "completed")
