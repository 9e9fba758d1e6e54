"""The daemon's share of a core under 100 waits, each on a live session that writes nothing."""

import time

import psutil
from harness import CodexActor
from harness.app_server import AppServer

from benchmarks.measuring import Figure, resident_megabytes, team

WAITS = 100
SETTLING_SECONDS = 2
# Longer than the slowest of the daemon's regular looks, so that all of them are counted.
SECONDS = 65


def measure(box):
    agents = team(box, WAITS)
    states = "idle,blocked,stalled,exit"
    yield _cost(box, agents, "turn_end", "until turn_end", at_most=0.5)
    yield _cost(box, agents, states, "until the four states", at_most=1)

    AppServer(CodexActor(box))
    for agent in agents:
        agent.call("make test")
    yield _cost(box, agents, states, "the same, mid-call, with Codex's server", at_most=1)


def _cost(box, agents, until, what, at_most):
    box.run("daemon", "start")
    waiters = []
    for agent in agents:
        waiters.append(box.start("wait", "on", agent.id, "--until", until))
        box.await_waits(len(waiters))
    time.sleep(SETTLING_SECONDS)
    daemon = psutil.Process(box.daemon_status()["pid"])
    share = daemon.cpu_percent(SECONDS)
    note = f"{resident_megabytes(daemon.pid):.0f} MB resident"
    assert all(waiter.running for waiter in waiters)
    for waiter in waiters:
        waiter.close()
    box.run("daemon", "stop")
    return Figure(what, share, at_most, "%", note)
