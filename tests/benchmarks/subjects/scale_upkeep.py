"""The daemon's time for a little new work, with 6,000 old sessions against 600."""

import os
import time

from harness import ClaudeActor, CodexActor
from harness.fleet import Fleet
from harness.postgres import Postgres

from benchmarks.measuring import Figure
from benchmarks.scaling import FACTOR, FLAT, Meter

SESSIONS, SESSIONS_PER_FOLDER = 6000, 10
TIMES = 8
# The index and the hub take a change up within this time.
STEP_SECONDS = 1.5
# Longer than the slowest of the daemon's regular looks, so that all of them are counted.
IDLE_SECONDS = 65


def measure(_):
    with Postgres(fsync="off") as postgres:
        tenth, full = (_costs(postgres, size) for size in (SESSIONS // FACTOR, SESSIONS))
    for name, large in full.items():
        small = tenth[name].seconds
        note = f"{large.seconds * 1000:,.1f} ms against {small * 1000:,.1f} ms"
        yield Figure(name, large.seconds / small, FLAT, "x", note)


def _costs(postgres, size):
    with Fleet(postgres) as fleet:
        box = fleet.machine("a")
        _write_history(box, size)
        box.join(fleet.url)
        box.sync()
        meter = Meter(box)
        meter.start()
        agent = ClaudeActor(box).launch().turn()
        meter.settle()
        steps = {
            "a turn sent to a hub": lambda _: agent.turn(),
            "a new session": lambda _: ClaudeActor(box, cwd="/old/0").turn(),
            "a new Codex thread": lambda _: CodexActor(box, cwd="/old/0").turn(),
            "a new folder": lambda n: (agent.path.parent / f"{n}/subagents").mkdir(parents=True),
            "a session in a new project": lambda n: ClaudeActor(box, cwd=f"/new/{n}").turn(),
        }
        for name, step in steps.items():
            with meter.step(name, FLAT, TIMES):
                for number in range(TIMES):
                    step(number)
                    time.sleep(STEP_SECONDS)
        with meter.step(f"{IDLE_SECONDS} s of nothing", FLAT):
            time.sleep(IDLE_SECONDS)
        return meter.costs


def _write_history(box, size):
    long_ago = time.time() - 20 * 86400
    for number in range(size // 2):
        folder = number // SESSIONS_PER_FOLDER
        day = f"{2000 + folder // 100}/{1 + folder // 10 % 10:02}/{1 + folder % 10:02}"
        for agent in (ClaudeActor(box, cwd=f"/old/{folder}"), CodexActor(box, day=day)):
            os.utime(agent.turn().path, (long_ago, long_ago))
