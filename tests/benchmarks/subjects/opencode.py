"""From a commit to `wait --follow` printing it, in databases of 100 and of 10,000 sessions."""

import time

import psutil
from harness import Box
from harness.opencode import OpenCodeStore

from benchmarks.measuring import Figure, connected, pause, percentile, ratio

SIZES = 100, 10_000
TURNS = 200
SEARCHES = 50
SETTLING_SECONDS = 4


def measure(box):
    for version in (1, 2):
        with Box(box.home / f"{version}-small") as one, Box(box.home / f"{version}-large") as other:
            yield from _compare(
                version, _Bench(one, version, SIZES[0]), _Bench(other, version, SIZES[1])
            )


def _compare(version, small, large):
    time.sleep(SETTLING_SECONDS)
    began = small.cpu(), large.cpu()
    # Taking turns spreads the machine's noise over both.
    few, many = zip(*((small.wake(n), large.wake(n)) for n in range(TURNS)), strict=True)
    spent = [(small.cpu() - began[0]) / TURNS], [(large.cpu() - began[1]) / TURNS]
    searches = zip(*((large.search(n), small.search(n)) for n in range(SEARCHES)), strict=True)
    for size, times in zip(SIZES, (few, many), strict=True):
        yield Figure(f"{version}.x, {size:,} sessions, p50", percentile(times, 50), 30, "ms")
    yield ratio(f"{version}.x, write to wake, large over small", many, few, 2)
    yield ratio(f"{version}.x, the daemon's CPU a turn, likewise", spent[1], spent[0], 2)
    yield ratio(f"{version}.x, a search just after a change, likewise", *searches, 2)


class _Bench:
    def __init__(self, box, version, size):
        self._store = OpenCodeStore(box, version)
        self._sessions = self._store.fill(size)
        self._call = connected(box)
        self._call("sync")
        self._daemon = psutil.Process(box.daemon_status()["pid"])
        self._follower = box.start(
            "wait", "on", self._sessions[0].id, "--until", "turn_end", "--follow"
        )
        box.await_waits(1)

    def cpu(self):
        """In milliseconds, with the indexing that goes on behind the wait."""
        return sum(self._daemon.cpu_times()[:2]) * 1000

    def wake(self, number):
        self._sessions[0].prompt()
        self._store.holding = True
        self._sessions[0].finish(f"Answer {number}")
        pause(0.02)
        began = time.perf_counter()
        self._store.commit()
        result = self._follower.result()
        taken = (time.perf_counter() - began) * 1000
        assert [event["excerpt"] for event in result["events"]] == [f"Answer {number}"]
        return taken

    def search(self, number):
        """It has to index a turn of a session that has long been quiet."""
        self._sessions[number + 1].turn(answer=f"needle{number}x")
        began = time.perf_counter()
        assert self._call("search", query=f"needle{number}x")["sessions"]
        return (time.perf_counter() - began) * 1000
