"""What a load costs the daemon and its workers at full size, against a tenth of it.

Time is processor time, which other work on the machine disturbs least. It needs Linux.
"""

import re
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import Box, until

from benchmarks.measuring import Figure, connected

FACTOR = 10
#: The ratios allowed to a step that has ten times the work to do, and to one that has the same.
LINEAR, FLAT = FACTOR, 2

_SAMPLE_SECONDS = 0.2
_REST_SECONDS, _REST_SHARE = 1.5, 0.04  # A thousand waiters cost some pings and polls.
_PATIENCE = 1800


class Cost(NamedTuple):
    seconds: float
    #: The peak of the processes, with all that they held before the step.
    megabytes: float
    #: The ratio allowed to its time.
    at_most: float


class Meter:
    """A daemon of its own, and the cost of each step that it is put through."""

    def __init__(self, box):
        self.box = box
        self.costs = {}
        self._process = None

    def start(self):
        """Whatever was written before this is history to the daemon."""
        self.call = connected(self.box)
        self.attend(psutil.Process(self.box.daemon_status()["pid"]))

    def attend(self, process):
        self._process = process

    def settle(self):
        def is_resting():
            before = self._seconds()
            time.sleep(_REST_SECONDS)
            spent = self._seconds() - before
            return spent < _REST_SECONDS * _REST_SHARE and not self._process.children()

        until(is_resting, "the daemon to rest", _PATIENCE)

    @contextmanager
    def step(self, name, at_most, times=1):
        """``times`` is how often the block does the step."""
        Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")  # Forgets the peak so far.
        peaks, over = [], threading.Event()

        def sample():
            while not over.wait(_SAMPLE_SECONDS):
                peaks.append(self._peak_megabytes())

        sampler, before = threading.Thread(target=sample), self._seconds()
        sampler.start()
        try:
            yield
        finally:
            over.set()
            sampler.join()
        seconds = (self._seconds() - before) / times
        self.costs[name] = Cost(seconds, max([*peaks, self._peak_megabytes()]), at_most)

    def repeat(self, name, at_most, times, action):
        action()
        with self.step(name, at_most, times):
            for _ in range(times):
                action()

    def _seconds(self):
        # The id that clock_getcpuclockid gives. That clock is finer than the ticks in /proc.
        own = time.clock_gettime(~self._process.pid << 3 | 2)
        ended = self._process.cpu_times()
        return own + ended.children_user + ended.children_system

    def _peak_megabytes(self):
        kibibytes = 0
        for process in (self._process, *self._process.children()):
            with suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                kibibytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
        return kibibytes * 1024 / 1e6


def against_a_tenth(box, full_size, load):
    """Figures for each step that ``load(meter, size)`` takes."""
    tenth, full = (_costs(box, size, load) for size in (full_size // FACTOR, full_size))
    for name, large in full.items():
        small = tenth[name]
        times = f"{large.seconds * 1000:,.1f} ms against {small.seconds * 1000:,.1f} ms"
        sizes = f"{large.megabytes:.0f} MB against {small.megabytes:.0f} MB"
        yield Figure(f"{name}, time", large.seconds / small.seconds, large.at_most, "x", times)
        yield Figure(f"{name}, memory", large.megabytes / small.megabytes, LINEAR, "x", sizes)


def _costs(outer, size, load):
    with tempfile.TemporaryDirectory(dir=outer.home) as home, Box(home) as box:
        load(meter := Meter(box), size)
    return meter.costs
