"""Ordinary turns, and prompts that arrive during one."""

from __future__ import annotations

import time

from ..record import Run, scenario
from ..server import DEFAULT_TEXT
from .steps import FIRST, SECOND, add_hook, add_probe


@scenario(headless=True)
def plain(run: Run) -> None:
    """One turn with one message. An interactive session is left running, idle."""
    run.turn(FIRST)


@scenario(headless=True)
def two_turns(run: Run) -> None:
    """Two turns, then a clean exit. Headless, the second run resumes the first one's session."""
    run.turn(FIRST)
    run.checkpoint("between turns")
    run.turn(SECOND)
    run.exit()


@scenario(headless=True)
def tool_use(run: Run) -> None:
    """One turn with thinking, a shell command, a failing shell command and an MCP call."""
    add_probe(run)
    run.turn(
        "Check the build. [[think Private reasoning.]] [[say Looking.]] [[sh echo built]]"
        ' [[sh exit 3]] [[say Asking the server.]] [[mcp probe.echo {"text": "pong"}]]'
        " [[say The build is fine.<nl><nl>Naïve café ✓]]"
    )


@scenario(headless=True)
def multi_block(run: Run) -> None:
    """A slow final reply made of thinking and two texts, with a checkpoint between the texts."""
    prompt = "Explain. [[think Private reasoning.]] [[say Part one.]] [[wait 5]] [[say Part two.]]"
    run.send(prompt)
    run.world.requested(prompt)
    time.sleep(3)
    run.checkpoint("first text complete, reply still streaming")
    run.world.replied(prompt)
    run.settle()
    # A headless Claude Code's result has all the texts of its last reply.
    joined = {"final_text": "Part one.Part two."} if run.claude and run.headless else {}
    run.expect(prompt, "completed", None, **joined)


@scenario(headless=True)
def silent_end(run: Run) -> None:
    """After a tool call the model ends the turn without any content."""
    run.turn("Tidy up. [[sh echo tidied]] [[next]]", quiet=4)


@scenario()
def queued_prompt(run: Run) -> None:
    """A prompt queued (Claude Code: Enter, Codex: Tab) during a text-only turn gets its own."""
    slow = "Take your time. [[wait 6]] [[say Slow answer.]]"
    run.send(slow)
    run.world.requested(slow)
    run.send(SECOND, "Enter" if run.claude else "Tab")
    run.world.replied(SECOND)
    run.settle()
    run.expect(slow, "completed")
    run.expect(SECOND, "completed")


@scenario()
def steered_prompt(run: Run) -> None:
    """A prompt entered while a tool runs joins the running turn: two prompts, one turn."""
    slow = "Run it. [[say Running.]] [[sh sleep 6]] [[say Unreached.]]"
    run.send(slow)
    run.world.replied(slow, 0)
    run.send(SECOND)
    run.world.replied(SECOND)
    run.settle()
    run.expect(slow, "completed", ["Running.", "Metrics are on port 9090."], joined_by=SECOND)


@scenario()
def local_commands(run: Run) -> None:
    """A turn, then /rename and a ! shell command typed by the user.

    Claude Code has the model answer the command's output, which is a turn. Codex does not, so
    none is listed, although it brackets the command like one.
    """
    run.turn(FIRST)
    run.send("/rename ports")
    run.settle()
    run.checkpoint("renamed")
    run.ui.press("!")
    run.send("echo typed-by-the-user")
    run.settle(3)
    if run.world.model.find(FIRST, 1):
        run.expect("echo typed-by-the-user", "completed", [DEFAULT_TEXT], started_by="! command")


@scenario(headless=True)
def stop_hook(run: Run) -> None:
    """A Stop hook takes two seconds, then sends the agent back to work once: one turn."""
    block = """echo '{"decision": "block", "reason": "Run the tests first."}'"""
    add_hook(run, "Stop", f"[ -e ~/blocked ] && exit 0; touch ~/blocked; sleep 2; {block}")
    run.turn("Finish up. [[say I think I am done.]] [[next]] [[say Tests pass; really done.]]")


@scenario("codex", headless=True)
def code_mode(run: Run) -> None:
    """Codex's default model, which calls tools from JavaScript and can message the user early."""
    del run.agent.settings["model"]
    add_probe(run)
    code = 'text(await tools.exec_command({cmd: "echo hi"}));'
    code += ' text(await tools.mcp__probe__echo({text: "pong"}))'
    early = '[[tool send_message_to_user_async {"message": "Halfway there."}]]'
    run.send(prompt := f"Check. [[say Checking.]] [[js {code}]] {early} [[say All good.]]")
    run.world.replied(prompt)
    run.settle()
    run.expect(prompt, "completed", ["Checking.", "Halfway there.", "All good."])
