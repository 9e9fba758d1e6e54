"""Figures, and the ways to take them."""

import math
import random
import statistics
import subprocess
import time
from contextlib import closing
from itertools import count
from typing import NamedTuple

import psutil
from harness import ClaudeActor, CodexActor

from watchd.client.connection import Connection
from watchd.settings.paths import Home

AGENTS = (ClaudeActor, CodexActor)

_random = random.Random(0)


class Figure(NamedTuple):
    what: str
    value: float
    #: None for a figure that is only for comparison.
    target: float | None
    unit: str
    note: str = ""
    is_floor: bool = False

    @property
    def met(self):
        if self.target is None:
            return True
        return self.value >= self.target if self.is_floor else self.value <= self.target

    def __str__(self):
        figure = f"{self.value:.2f} {self.unit}"
        target = verdict = ""
        if self.target is not None:
            target = f"{'>=' if self.is_floor else '<='} {self.target:g} {self.unit}"
            verdict = "met" if self.met else "MISSED"
        return f"{self.what:<48} {figure:>10}  {target:<11} {verdict:<6}  {self.note}".rstrip()


def ratio(what, times, baseline, at_most=None):
    own, other = statistics.median(times), statistics.median(baseline)
    return Figure(
        what,
        own / other,
        at_most,
        "x",
        f"{own:.1f} ms against {other:.{1 if other >= 1 else 2}f} ms",
    )


def percentile(values, share):
    return sorted(values)[math.ceil(len(values) * share / 100) - 1]


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def in_turns(rounds, *actions):
    """The times of each action. Taking turns spreads the machine's noise over all of them."""
    for action in actions:
        action()
    return zip(*([milliseconds(each) for each in actions] for _ in range(rounds)), strict=True)


def pause(seconds):
    """About that long, so that no timer of the product can keep step with the benchmark."""
    time.sleep(_random.uniform(seconds / 2, seconds * 3 / 2))


def process(box, *argv, code=0):
    """An action that runs a whole process."""

    def run():
        done = subprocess.run(argv, env=box.env, cwd=box.cwd, capture_output=True)
        assert done.returncode == code, done.stderr

    return run


def resident_megabytes(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def connected(box, env=None):
    """A function that calls the daemon over one lasting connection."""
    box.run("daemon", "start")
    connection = box.enter_context(closing(Connection(Home(box.state))))
    caller = {"home": str(box.home), "cwd": str(box.cwd), "env": env or {}}
    return lambda method, **params: connection.call(caller, method, params)


def at_work(actor):
    """In a live process, and in the middle of a turn."""
    actor.launch()
    if actor.provider == "claude":
        actor.announce("busy")
    actor.prompt()
    return actor


def team(box, size):
    return [at_work(AGENTS[number % len(AGENTS)](box)) for number in range(size)]


def wake_times(box, agent, name=None):
    """From the end of a turn to `wait --follow` printing it, again and again."""
    follower = box.start("wait", "on", name or agent.id, "--until", "turn_end", "--follow")
    box.await_waits(1)
    with closing(follower), agent.path.open("ab", buffering=0) as transcript:
        for number in count():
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
