"""What a person who watches a team needs to see of one member."""

from __future__ import annotations

import json
import subprocess

from ..record import Run, scenario
from ..server import DEFAULT_TEXT
from .steps import add_probe

#: Its last command comes after 300 bytes. The brace keeps `redact` from taking it for a vendor's.
SCRIPT = "\n".join(
    [
        "{",
        *(f"touch build/part-{number}.tar" for number in range(40)),
        f"touch build/{'x' * 200}",
        "} && rm -rf build",
    ]
)
ARGUMENTS = {"text": "DROP TABLE orders;\nCOMMIT;", "seconds": 0}


def send_unseen(run: Run, words: str, script: str) -> str:
    """The replies stay out of the prompt, so a test that finds one has not found the prompt."""
    name = words.split()[0].lower()
    run.world.model.scripts[name] = script
    run.send(prompt := f"{words} [[play {name}]]")
    return prompt


def play(run: Run, words: str, script: str, outcome: str, said: list[str]) -> None:
    prompt = send_unseen(run, words, script)
    run.world.replied(script)
    run.settle()
    run.expect(prompt, outcome, said)


@scenario()
def named_and_retried(run: Run) -> None:
    """On a branch: a task, /rename, a turn that gets HTTP 400, and a retry with "yes".

    Before its first prompt, Claude Code shows a dialog.
    """
    name, topic = ("api", "login") if run.claude else ("db", "schema")
    identity = "-c", "user.name=Someone", "-c", "user.email=someone@example.org"
    for step in (["init", "-qb", f"fix/{topic}"], [*identity, "commit", "--allow-empty", "-qm."]):
        subprocess.run(["git", *step], cwd=run.world.cwd, env=run.world.env, check=True)
    run.ui.see(run.agent.ready_text)
    run.checkpoint("no prompt yet")
    if run.claude:
        run.send("/model")
        run.settle()
        run.checkpoint("dialog")
        run.press("Escape")
    play(run, f"Fix the {topic}.", "[[say Planned.]]", "completed", ["Planned."])
    run.send(f"/rename {name}")
    run.settle()
    run.checkpoint("named")
    play(run, "Ship it.", "[[http 400 No such model.]]", "failed", [])
    run.checkpoint("failed")
    script = "[[sh until test -e go; do sleep 1; done]] [[say Shipped.]]"
    prompt = send_unseen(run, "yes", script)
    run.world.replied(script, 0)
    run.settle()
    run.checkpoint("tool running")
    (run.world.cwd / "go").touch()
    run.world.replied(script)
    run.settle()
    run.expect(prompt, "completed", ["Shipped."])


@scenario()
def long_permissions(run: Run) -> None:
    """One turn asks to run a long script, and the next to call an MCP tool. Both are dismissed.

    Codex then goes on without the MCP call.
    """
    add_probe(run)
    run.agent.approved_tools["probe"] = []
    if run.claude:
        run.agent.settings["permissions"]["allow"] = []
    calls = {
        "Release it.": ("script", f"[[escalate {SCRIPT}]]"),
        "Clean up.": ("MCP call", f"[[mcp probe.echo {json.dumps(ARGUMENTS)}]]"),
    }
    for words, (name, script) in calls.items():
        prompt = send_unseen(run, words, script)
        run.world.replied(script)
        run.settle(4)
        run.checkpoint(name)
        run.interrupt()
        if run.claude or name == "script":
            run.expect(prompt, "interrupted", [])
        else:
            run.expect(prompt, "completed", [DEFAULT_TEXT])
