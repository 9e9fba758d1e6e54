"""From a kill or a permission prompt to the wait's result, at worst."""

import time

from harness import CodexActor
from harness.app_server import AppServer

from benchmarks.measuring import AGENTS, Figure, at_work, pause, percentile

ROUNDS = 10


def measure(box):
    server = AppServer(CodexActor(box))

    def kill(agent):
        agent.kill()

    def ask_permission(agent):
        if agent.provider == "claude":
            agent.announce("waiting", "permission prompt")
        else:
            server.flags[agent.id] = ["waitingOnApproval"]

    for kind in AGENTS:
        for what, cause, until in (
            ("kill", kill, "turn_end"),
            ("prompt", ask_permission, "blocked"),
        ):
            times = [_latency(box, at_work(kind(box)), cause, until) for _ in range(ROUNDS)]
            note = f"p50 {percentile(times, 50):.0f} ms"
            yield Figure(f"{kind.provider}, {what}", max(times), 1000, "ms", note)


def _latency(box, agent, cause, until):
    agent.call("rm -r build")
    waiter = box.start("wait", "on", agent.id, "--until", until)
    box.await_waits(1)
    pause(0.6)
    began = time.perf_counter()
    cause(agent)
    result = waiter.result()
    taken = (time.perf_counter() - began) * 1000
    assert [event["kind"] for event in result["events"]] == [until]
    return taken
