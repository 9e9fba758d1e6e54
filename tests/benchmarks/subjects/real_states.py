"""From a real agent's permission prompt, or its kill, to the wait's result."""

import time

from harness import Box
from live.conftest import another_world
from live.installed import (
    ask_before_commands,
    guarded_call,
    install,
    kill,
    open_terminal,
    signed_in,
)
from rig import until
from rig.support import SUPPORT

from benchmarks.measuring import Figure, pause

ROUNDS = 3
TARGET_MS = 2000


def measure(_):
    for name in (name for name, support in SUPPORT.items() if support.has_states):
        with another_world() as world, Box(world.home, world.cwd, world.env) as box:
            ask_before_commands(agent := signed_in(name, world))
            install(box, agent)
            terminal = open_terminal(agent)
            terminal.send(prompt := "Hello. [[say Hello.]]")
            world.replied(prompt)
            session = _only_session(box)
            times = [_prompt(box, agent, terminal, session, number) for number in range(ROUNDS)]
            yield Figure(f"{name}, prompt, at worst", max(times), TARGET_MS, "ms")
            yield Figure(f"{name}, kill", _kill(box, agent, terminal, session), TARGET_MS, "ms")


def _only_session(box):
    [session] = until(lambda: box.json("list", "--json")["sessions"], "a session")
    box.json("wait", "on", session["session_id"], "--since", "prompt")
    return session["session_id"]


def _prompt(box, agent, terminal, session, number):
    """The time includes the agent's own, from the model's call to the question."""
    gate = f"call{number}"
    prompt = f"Mark it. [[gate {gate}]] {guarded_call(agent, gate)} [[say Marked.]]"
    taken, result = _latency(box, terminal, session, prompt, agent.world.model.gate(gate).set)
    assert [event["kind"] for event in result["events"]] == ["blocked"]
    agent.allow(terminal)
    box.json("wait", "on", session, "--until", "idle")
    return taken


def _kill(box, agent, terminal, session):
    prompt = "Go on. [[gate never]] [[say Never said.]]"
    taken, result = _latency(box, terminal, session, prompt, lambda: kill(agent, terminal.pid))
    assert [event["outcome"] for event in result["events"]] == ["interrupted"]
    return taken


def _latency(box, terminal, session, prompt, cause):
    terminal.send(prompt)
    terminal.world.requested(prompt)
    waiter = box.start("wait", "on", session)
    box.await_waits(1)
    pause(0.6)
    began = time.perf_counter()
    cause()
    result = waiter.result()
    return (time.perf_counter() - began) * 1000, result
