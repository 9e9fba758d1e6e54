"""From starting a sender's process to a blocked waiter printing the message, beside hcom."""

import time
from contextlib import closing

from harness import Box

from benchmarks.measuring import Figure, pause, ratio, resident_megabytes
from benchmarks.peers import Ccwatch, Hcom

MESSAGES = 30


def measure(box):
    tools = [kind(box.enter_context(Box(box.home / kind.name))) for kind in (Ccwatch, Hcom)]
    rounds = [[_carry(tool, f"message-{n}") for tool in tools] for n in range(MESSAGES)]
    (own_times, own_sizes), (times, sizes) = (
        zip(*each, strict=True) for each in zip(*rounds, strict=True)
    )
    yield ratio("a send from the shell to the wake, to hcom", own_times, times, 5)
    own, other = max(own_sizes), max(sizes)
    note = f"{own:.1f} MB against {other:.1f} MB"
    yield Figure("a blocked waiter's memory, to hcom", own / other, None, "x", note)


def _carry(tool, body):
    with closing(tool.listen()) as waiter:
        pause(0.6)  # hcom gives no sign that it has begun to listen.
        size, began = resident_megabytes(waiter.pid), time.perf_counter()
        with closing(tool.send(body)) as sender:
            line = waiter.line()
            taken = (time.perf_counter() - began) * 1000
            assert body in line and (sender.code(), waiter.code()) == (0, 0), line
    return taken, size
