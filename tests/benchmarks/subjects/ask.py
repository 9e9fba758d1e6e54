"""From `ask` to the model request of an idle receiver, with the real agents."""

import time
from contextlib import closing

from harness import Box, McpClient
from live.conftest import another_world
from live.steps import PATIENCE, QUICK, use_background_server
from rig import Claude, Codex, until
from rig.isolate import is_isolated
from watch.scenes import only

from benchmarks.measuring import Figure, pause, percentile

ROUNDS = 15
TARGET_MS = 250
#: Even its shortest is over the half second for which Codex does not yet count as idle.
_REST_SECONDS = 1.2


def measure(_):
    if not is_isolated():
        print("  It is left out: the real agents run only under `rig isolate`.")
        return
    for kind in (Claude, Codex):
        with another_world() as world, Box(world.home, world.cwd, world.env) as box:
            agent = kind(world)
            session = _idle_terminal(box, agent)
            for face, ask in (("shell", _by_shell(box, session)), ("MCP", _by_mcp(box, session))):
                # The first round loads what the daemon needs, and is not counted.
                times = [_round(world, ask, f"{face} {n}") for n in range(ROUNDS + 1)][1:]
                what, note = f"the real {agent.name}, {face}, p50", f"at worst {max(times):.0f} ms"
                yield Figure(what, percentile(times, 50), TARGET_MS, "ms", note)


def _idle_terminal(box, agent):
    if agent.name == "codex":  # Off its server, Codex looks at its queue only every 10 s.
        use_background_server(agent)
    terminal = agent.interactive()
    [session] = until(lambda: box.json("ps", "--json")["sessions"], "the session", PATIENCE)
    first = box.arm(session["session_id"])
    terminal.send(QUICK)
    box.json("wait", first, "--check")
    return session["session_id"]


def _by_shell(box, session):
    """Its time includes the command's start."""

    def ask(text):
        with closing(box.start("ask", session, text)) as command:
            return command.result(PATIENCE)

    return ask


def _by_mcp(box, session):
    client = McpClient(box)
    return lambda text: client.call("ask_session", session_id=session, text=text)


def _round(world, ask, name):
    answer = f"Answer {name}."
    text = f"Go. [[say {answer}]]"
    pause(_REST_SECONDS)
    asked_at = time.time()
    assert only(ask(text), "outcome", "excerpt") == ("completed", answer)
    return (world.requested(text).started - asked_at) * 1000
