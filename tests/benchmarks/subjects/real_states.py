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
            *prompts, death = _latencies(box, agent, open_terminal(agent))
            yield Figure(f"{name}, prompt, at worst", max(prompts), TARGET_MS, "ms")
            yield Figure(f"{name}, kill", death, TARGET_MS, "ms")


def _latencies(box, agent, terminal):
    """One turn asks several times, and is then killed.

    A prompt's time includes the agent's own, from the model's call to the question.
    """
    world, gates = agent.world, [f"call{number}" for number in range(ROUNDS)]
    calls = " ".join(f"[[gate {gate}]] {guarded_call(agent, gate)}" for gate in gates)
    script = world.model.scripts["mark"] = f"{calls} [[gate never]] [[say Never said.]]"
    terminal.send("Mark it. [[play mark]]")
    world.requested(script)
    [session] = until(lambda: box.json("ps", "--json")["sessions"], "the session")
    cursor = box.arm(session["session_id"])
    for step, gate in enumerate(gates, 1):
        taken, result = _latency(box, cursor, world.model.gate(gate).set)
        assert [event["kind"] for event in result["events"]] == ["blocked"]
        yield taken
        cursor = result["cursor"]
        agent.allow(terminal)
        world.requested(script, step)
    taken, result = _latency(box, cursor, lambda: kill(agent, terminal.pid))
    assert [event["outcome"] for event in result["events"]] == ["interrupted"]
    yield taken


def _latency(box, cursor, cause):
    waiter = box.start("wait", cursor)
    box.await_waits(1)
    pause(0.6)
    assert waiter.running
    began = time.perf_counter()
    cause()
    result = waiter.result()
    return (time.perf_counter() - began) * 1000, result
