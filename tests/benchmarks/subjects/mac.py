"""An idle daemon's share of a core on the macOS module, simulated, among 500 processes."""

import time

import psutil
from harness import ClaudeActor, CodexActor
from simulated_mac.environment import create
from watch.scenes import begin, bystander

from benchmarks.measuring import Figure

PROCESSES = 500
SETTLING_SECONDS = 5
# Longer than the slowest of the daemon's regular looks, so that all of them are counted.
SECONDS = 65


def measure(box):
    mac = {"program": [create(box.home / "mac")]}
    for _ in range(PROCESSES):
        bystander(box)
    begin(ClaudeActor(box))
    begin(CodexActor(box)).kill()  # Its lock file stays.
    codex = begin(CodexActor(box))
    box.json("list", "--json", **mac)
    listed = {each["session_id"]: each for each in box.json("ps", "--json", **mac)["sessions"]}
    assert listed[codex.id]["state"] == "running"
    time.sleep(SETTLING_SECONDS)
    share = psutil.Process(box.daemon_status()["pid"]).cpu_percent(SECONDS)
    yield Figure("with two live sessions and a stale lock", share, 1, "%")
