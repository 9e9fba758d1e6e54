"""A daemon that knows every agent and finds two, against one that knows only those two."""

import time
from contextlib import closing

import psutil
from harness import Box
from harness.box import until

from benchmarks.measuring import Figure, milliseconds, ratio, resident_megabytes, team
from watchd.client.connection import Connection
from watchd.settings.paths import Home

STARTS = 20
SETTLING_SECONDS = 5
# Longer than the slowest of the daemon's regular looks, so that all of them are counted.
SECONDS = 65
# No setting removes an agent, so Python does as it starts. Both sides run this, to cost the same.
START_UP = """
from watchd.agents import AGENTS, USUAL
for name in [each for each in AGENTS if {trims} and each not in USUAL]:
    del AGENTS[name]
"""


def measure(box):
    boxes = [_home(box, "all", trims=False), _home(box, "two", trims=True)]
    teams = [team(each, 2) for each in boxes]
    for each in boxes:
        _start_to_answer(each)
    times = [[_start_to_answer(each) for each in boxes] for _ in range(STARTS)]
    yield ratio("daemon start to first answer", *zip(*times, strict=True), at_most=1.05)

    for each, agents in zip(boxes, teams, strict=True):
        _start(each)
        each.start("wait", "on", *(agent.id for agent in agents), "--until", "turn_end")
        each.await_waits(1)
    time.sleep(SETTLING_SECONDS)
    daemons = [psutil.Process(each.daemon_status()["pid"]) for each in boxes]
    before = list(map(_cpu_seconds, daemons))
    time.sleep(SECONDS)
    own, other = (
        (_cpu_seconds(x) - y) / SECONDS * 100 for x, y in zip(daemons, before, strict=True)
    )
    # Both are close to nothing, so their ratio would be noise.
    yield Figure("idle CPU, added", own - other, 0.05, "%", f"{own:.2f} % against {other:.2f} %")
    own, other = (resident_megabytes(daemon.pid) for daemon in daemons)
    yield Figure("idle memory", own / other, 1.02, "x", f"{own:.1f} MB against {other:.1f} MB")

    known = [{x["provider"] for x in _call(each, "sources")["sources"]} for each in boxes]
    assert known[0] > known[1] == {"claude", "codex"}


def _home(box, name, *, trims):
    inner = box.enter_context(Box(box.home / name))
    (inner.home / "sitecustomize.py").write_text(START_UP.format(trims=trims))
    inner.env["PYTHONPATH"] = str(inner.home)
    return inner


def _start(box):
    """In the foreground, since a daemon that a command starts gets no PYTHONPATH."""
    daemon = box.start("daemon", "run")
    until(lambda: box.daemon_status()["pid"] or not daemon.running, "the daemon")
    assert daemon.running, daemon.process.stderr.read()
    assert len(_call(box, "ps")["sessions"]) == 2


def _call(box, method):
    with closing(Connection(Home(box.state))) as connection:
        return connection.call({"home": str(box.home), "cwd": str(box.cwd)}, method, {})


def _start_to_answer(box):
    took = milliseconds(lambda: _start(box))
    box.run("daemon", "stop")
    return took


def _cpu_seconds(process):
    return sum(process.cpu_times()[:2])
