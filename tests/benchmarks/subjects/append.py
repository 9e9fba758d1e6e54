"""From an append to `wait --follow` printing the event, with a writer that never closes."""

import time

from benchmarks.measuring import AGENTS, Figure, at_work, pause, percentile

TURNS = 500


def measure(box):
    for kind in AGENTS:
        times = list(_latencies(box, at_work(kind(box))))
        yield Figure(f"{kind.provider}, p50", percentile(times, 50), 5, "ms")
        yield Figure(f"{kind.provider}, p99", percentile(times, 99), 25, "ms")


def _latencies(box, agent):
    follower = box.start("wait", "on", agent.id, "--follow")
    box.await_waits(1)
    with agent.path.open("ab", buffering=0) as transcript:
        for number in range(TURNS):
            with agent.draft() as ending:
                agent.finish(f"Answer {number}")
            pause(0.01)
            began = time.perf_counter()
            transcript.write(ending)
            result = follower.result()
            yield (time.perf_counter() - began) * 1000
            assert [event["excerpt"] for event in result["events"]] == [f"Answer {number}"]
            with agent.draft() as opening:
                agent.prompt()
            transcript.write(opening)
    follower.close()
    box.await_waits(0)
