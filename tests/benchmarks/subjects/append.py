"""From an append to `wait --follow` printing the event, with a writer that never closes."""

import time
from itertools import islice

from benchmarks.measuring import AGENTS, Figure, at_work, pause, percentile, ratio, wake_times

TURNS = 500


def measure(box):
    floor = list(_tail_times(box))
    for kind in AGENTS:
        times = list(islice(wake_times(box, at_work(kind(box))), TURNS))
        box.await_waits(0)
        yield Figure(f"{kind.provider}, p50", percentile(times, 50), 5, "ms")
        yield Figure(f"{kind.provider}, p99", percentile(times, 99), 25, "ms")
        yield ratio(f"{kind.provider}, p50, to `tail -f`", times, floor, 6)


def _tail_times(box):
    """The floor: a program that only passes the line on, read as the follower is."""
    path, line = box.home / "floor.log", "x" * 999 + "\n"
    path.write_text(line)
    tail = box.start_program(["tail", "-f", path])
    assert tail.line() == line
    with path.open("ab", buffering=0) as log:
        for _ in range(TURNS):
            pause(0.01)
            began = time.perf_counter()
            log.write(line.encode())
            passed_on = tail.line()
            yield (time.perf_counter() - began) * 1000
            assert passed_on == line
