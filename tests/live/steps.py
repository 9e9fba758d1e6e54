"""Steps that are the same for either real agent."""

import json
import shlex
import subprocess

from rig import until
from rig.driver import Terminal

from ccwatch_mcp.server import TOOLS

ANSWER = "All 12 tests pass."
#: The model has the prompt, and answers once the test opens the gate.
GATED = f"Run the tests. [[gate work]] [[say {ANSWER}]]"
QUICK = f"Run the tests. [[say {ANSWER}]]"
PATIENCE = 90


def sessions_of(agent):
    """The ids in its transcripts' names."""
    return [path.stem[-36:] for path in agent.transcripts()]


def at_work(agent, prompt=GATED, *, headless=True):
    """A new session whose prompt has reached the model: its process, and its id."""
    earlier = set(sessions_of(agent))
    if headless:
        process = agent.headless(prompt)
    else:
        (process := agent.interactive()).send(prompt)
    agent.world.requested(prompt)
    (session_id,) = until(lambda: set(sessions_of(agent)) - earlier, "a transcript")
    return process, session_id


def hook_question(codex):
    """A terminal in which Codex asks, as it does once, whether to trust a new hook."""
    terminal = Terminal(codex.world, [codex.binary], codex.env)
    terminal.asked("Trust all and continue")
    return terminal


def approve_by_name(agent):
    """Every tool, since `ask_session` refuses to run under an approval of the whole server."""
    agent.approved_tools["ccwatch"] = list(TOOLS)


def use_background_server(codex):
    """As Codex does by default."""
    codex.settings["features"]["daemon_auto_start"] = True


def in_a_repository(world):
    identity = "-c", "user.name=Someone", "-c", "user.email=someone@example.org"
    for step in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", *step], cwd=world.cwd, env=world.env, check=True)


def command_line(agent, prompt, *args):
    agent.configure()
    return shlex.join(agent.headless_command(prompt, *args))


def shown(world, prompt, step):
    """The JSON that the model was shown of the call before reply number ``step``."""
    output = world.requested(prompt, step).tool_output
    assert "{" in output, output
    return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]


def state_of(box, cursor):
    """That of a watch's one target, when it has nothing to report."""
    (target,) = box.json("wait", cursor, "--timeout", "0", code=2)["targets"]
    return target["state"]
