"""From an append to `wait --follow` printing the event, with a writer that never closes."""

from itertools import islice

from benchmarks.measuring import AGENTS, Figure, at_work, percentile, wake_times

TURNS = 500


def measure(box):
    for kind in AGENTS:
        times = list(islice(wake_times(box, at_work(kind(box))), TURNS))
        box.await_waits(0)
        yield Figure(f"{kind.provider}, p50", percentile(times, 50), 5, "ms")
        yield Figure(f"{kind.provider}, p99", percentile(times, 99), 25, "ms")
