"""From the last of 100 sessions ending its turn to `wait --all` printing the result."""

import time

from benchmarks.measuring import Figure, pause, percentile, team

TARGETS, ROUNDS = 100, 15


def measure(box):
    agents = team(box, TARGETS)
    times = [_latency(box, agents[number:] + agents[:number]) for number in range(ROUNDS)]
    yield Figure("p50", percentile(times, 50), 25, "ms", f"at worst {max(times):.1f} ms")


def _latency(box, agents):
    waiter = box.start(
        "wait", "on", *(agent.id for agent in agents), "--until", "turn_end", "--all"
    )
    box.await_waits(1)
    *others, last = agents
    answer = "An answer that has to be cut to fit. " * 30
    for agent in others:
        agent.finish(answer)
    with last.draft() as ending:
        last.finish(answer)
    pause(1.0)
    began = time.perf_counter()
    last.append(ending)
    result = waiter.result()
    taken = (time.perf_counter() - began) * 1000
    assert [event["session_id"] for event in result["events"]] == [agent.id for agent in agents]
    for agent in agents:
        agent.prompt()
    return taken
