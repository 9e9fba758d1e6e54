"""From a headless process's end, or a terminal's last write, to `done`, at worst."""

import os
import time
from contextlib import closing

from harness import Box, works
from live.conftest import another_world
from live.steps import ANSWER, PATIENCE, at_work
from rig import Claude, Codex
from rig.isolate import is_isolated
from watch.scenes import begin, finish, only

from benchmarks.measuring import AGENTS, Figure, pause, percentile

ROUNDS, REAL_ROUNDS = 20, 5
HEADLESS_MS, TERMINAL_MS = 50, 600
#: With `exec` after them, these make a command line that of a headless run.
_HEADLESS_FLAGS = {"claude": ["-p"], "codex": []}


def measure(box):
    os.mkfifo(box.cwd / "exec")
    for kind in AGENTS:
        times = [_headless(box, kind) for _ in range(ROUNDS)]
        yield _figure(f"{kind.provider}, headless", times, HEADLESS_MS)
        times = [_terminal(box, kind) for _ in range(ROUNDS)]
        yield _figure(f"{kind.provider}, terminal", times, TERMINAL_MS)
    if not is_isolated():
        print("  The real agents are left out: they run only under `rig isolate`.")
        return
    for kind in (Claude, Codex):
        with another_world() as world, Box(world.home, world.cwd, world.env) as real_box:
            agent = kind(world)
            times = [_real_headless(real_box, agent, f"run{n}") for n in range(REAL_ROUNDS)]
            yield _figure(f"the real {agent.name}, headless", times, HEADLESS_MS)
            times = [_real_terminal(real_box, agent, f"turn{n}") for n in range(REAL_ROUNDS)]
            yield _figure(f"the real {agent.name}, terminal", times, TERMINAL_MS)


def _figure(what, seconds, target):
    note = f"p50 {percentile(seconds, 50) * 1000:.1f} ms"
    return Figure(what, max(seconds) * 1000, target, "ms", note)


def _waiter(box, session):
    waiter = box.start("wait", "on", session, "--until", "done")
    box.await_waits(1)
    return closing(waiter)


def _done_at(waiter):
    result, at = waiter.result(PATIENCE), time.time()
    assert only(result, "kind", "outcome", "excerpt") == ("done", "completed", ANSWER)
    return at


def _headless(box, kind):
    agent = kind(box, headless=True)
    # The shell waits for ever to open its script, which is a pipe.
    agent.command = ["bash", *_HEADLESS_FLAGS[kind.provider], "exec"]
    with _waiter(box, begin(agent).id) as waiter:
        finish(agent, ANSWER)
        pause(0.05)
        assert waiter.running
        ended_at = time.time()
        agent.leave()
        return _done_at(waiter) - ended_at


def _terminal(box, kind):
    """The last turn of a work that has had a subagent."""
    agent = begin(kind(box))
    with _waiter(box, agent.id) as waiter:
        works.start_job(agent, "subagent", "1")
        works.end_job(agent, "subagent", "1")
        pause(0.05)
        written_at = time.time()
        finish(agent, ANSWER)
        taken = _done_at(waiter) - written_at
    agent.leave()
    return taken


def _real_headless(box, agent, gate):
    process, session = at_work(agent, f"Go. [[gate {gate}]] [[say {ANSWER}]]")
    with _waiter(box, session) as waiter:
        agent.world.model.gate(gate).set()
        process.wait()
        ended_at = time.time()
        return _done_at(waiter) - ended_at


def _real_terminal(box, agent, gate):
    terminal, session = at_work(agent, f"Go. [[gate {gate}]] [[say {ANSWER}]]", headless=False)
    [transcript] = (path for path in agent.transcripts() if session in path.name)
    with _waiter(box, session) as waiter:
        agent.world.model.gate(gate).set()
        taken = _done_at(waiter) - transcript.stat().st_mtime
    terminal.kill()
    return taken
