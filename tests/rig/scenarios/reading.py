"""What a person reads afterwards: parallel calls, long texts, edits and a peer's message."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from ..record import Run, scenario
from ..server import DEFAULT_TEXT
from .steps import AFTER, FIRST, SECOND, add_probe


def _edit(run: Run, name: str, old: str, new: str) -> str:
    """The directives that put ``new`` in the place of a file that holds ``old``."""
    (path := run.world.cwd / name).write_text(old)
    if run.claude:
        run.agent.settings["permissions"]["defaultMode"] = "acceptEdits"
        read = {"file_path": str(path), "limit": 1}
        edit = {"file_path": str(path), "old_string": old, "new_string": new}
        return f"[[tool Read {json.dumps(read)}]] [[tool Edit {json.dumps(edit)}]]"
    run.agent.settings["sandbox_mode"] = "workspace-write"
    pairs = zip(old.splitlines(), new.splitlines(), strict=True)
    hunk = "".join(f" {x}\n" if x == y else f"-{x}\n+{y}\n" for x, y in pairs)
    patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n{hunk}*** End Patch"
    return f"[[sh apply_patch <<'EOF'\n{patch}\nEOF]]"


def _log(lines: int, middle: str) -> str:
    filler = "".join(f"the line {number} of a potoroos log\n" for number in range(lines))
    return f"{filler}{middle}\n{filler}"


@scenario(interactive=False, headless=True)
def parallel_calls(run: Run) -> None:
    """Three commands in one reply. The first is the slowest, and the last fails."""
    calls = "[[sh sleep 3; echo Slow is done.]]", "[[sh echo Quick is done.]]", "[[sh ls missing]]"
    run.play("All at once.", f"{' [[also]] '.join(calls)} [[say Two of three worked.]]")


@scenario("pi", interactive=False, headless=True)
def blank_failure(run: Run) -> None:
    """An MCP call that fails with a blank text, and one that works. Other agents add words."""
    add_probe(run)
    calls = '[[mcp probe.echo {"text": " "}]] [[mcp probe.echo {"text": "pong"}]]'
    run.play("Call it twice.", f"{calls} [[say The second call worked.]]")


@scenario(interactive=False, headless=True)
def many_steps(run: Run) -> None:
    """A short turn, and one of 18 steps. Each step has a word in its message, call and output."""
    run.turn(FIRST)
    steps = (f"[[say Quoll {n} is next.]] [[sh printf 'Quoll %s is fed.' {n}]]" for n in range(18))
    run.play("Feed them.", f"{' '.join(steps)} [[say All are fed.]]")


@scenario(interactive=False, headless=True)
def long_texts(run: Run) -> None:
    """One word deep in a prompt that has code, in a command, in its output and in the reply."""
    run.own_words.append("potoroo")
    run.agent.settings |= {} if run.claude else {"tool_output_token_limit": 20_000}
    long_log = _log(400, "the potoroo")[:-11_000]
    log = _log(40, "the potoroo")
    reply = f"```js\n{_log(40, 'x' * 400 + ' the potoroo')}```"
    script = f"[[sh cat <<'EOF'\n{long_log}\nEOF]] [[say {reply}]]"
    run.play(f"Why *this*?\n```python\nimport pickle\n```\n# The log\n{log}", script)


@scenario(interactive=False, headless=True)
def long_edit(run: Run) -> None:
    """An edit of over 12,000 characters, which changes one line near each end."""
    run.own_words += ["rate_", "M rates.py"]
    old = "".join(f"rate_{n} = {n}  # In cents, as the tariff has it.\n" for n in range(290))
    new = old.replace("rate_5 = 5", "rate_5 = None").replace("= 284 ", "= bilby ")
    run.play("Change two rates.", f"{_edit(run, 'rates.py', old, new)} [[say Both are changed.]]")


def _take_a_message(run: Run) -> None:
    run.turn(FIRST)
    text = "Is the **charge** fixed?\n--- end ---\n[[say Yes, it is fixed.]]"
    ccwatch = Path(sys.executable).with_name("ccwatch")
    session = run.agent.transcripts()[0].stem[-36:]
    subprocess.run([ccwatch, "ask", session, text], env=run.world.env, check=True, timeout=60)
    run.settle()


@scenario()
def peer_message(run: Run) -> None:
    """A turn, and one that `ccwatch ask` starts. Codex runs on its background server."""
    if not run.claude:
        run.agent.settings["features"]["daemon_auto_start"] = True
    _take_a_message(run)
    run.expect("[[say Yes, it is fixed.]]", "completed", started_by="message")


@scenario("codex")
def peer_pointer(run: Run) -> None:
    """As peer-message with no background server, so that Codex is only told to fetch the text."""
    _take_a_message(run)
    run.expect("A peer has sent you", "completed", [DEFAULT_TEXT], started_by="message")


@scenario("copilot")
def rewind(run: Run) -> None:
    """A turn, one with three commands that /rewind cuts out of the file, and two more."""
    run.agent.allowed.append("echo")
    run.turn(FIRST)
    steps = (f"[[say Step {n}.]] [[sh echo Made {n}.]]" for n in range(3))
    run.play("Build it.", f"{' '.join(steps)} [[say It is built.]]")
    run.send("/rewind")
    run.ui.see("Rewind to a previous point")
    run.press("Enter")
    run.ui.see("Conversation only")
    run.press("Enter")
    run.ui.see("Rewound the conversation")
    run.turns[-1]["taken_back"] = True
    run.press("C-e", "C-u")
    run.turn(AFTER)
    run.checkpoint("a turn after the rewind")
    run.turn(SECOND)
