"""The memory that a whole `show` of a 150 MB session takes."""

import os
import random
import subprocess
import time
from contextlib import suppress

import psutil
from harness import ClaudeActor
from harness.box import CCWATCH

from benchmarks.measuring import Figure, resident_megabytes

SESSION_BYTES = 150_000_000
SAMPLE_SECONDS = 0.005


def measure(box):
    session = write_session(box)
    box.json("sync", "--json")
    daemon = box.daemon_status()["pid"]
    for options in ((), ("--tools",), ("--tools", "--json")):
        name = " ".join(("show", *options))
        command, engine, printed, seconds = peaks(box, daemon, "show", session.id, *options)
        note = f"{printed:.0f} MB printed in {seconds:.1f} s"
        yield Figure(f"{name}: the command's peak", command, 100, "MB", note)
        yield Figure(f"{name}: the daemon's peak", engine, 100, "MB")


def write_session(box):
    """A quarter of its text is prose."""
    chance, session = random.Random(0), ClaudeActor(box)
    words = ["".join(chance.choices("abcdefghijklmnop", k=7)) for _ in range(5000)]

    def text(count):
        return " ".join(chance.choices(words, k=count))

    session.turn()
    while session.path.stat().st_size < SESSION_BYTES:
        session.prompt(text(50))
        for call_id in [session.call(text(10)) for _ in range(3)]:
            session.result(call_id, text(1000))
        session.finish(text(1000))
    return session


def peaks(box, daemon, *arguments):
    """The command's and the daemon's megabytes, those that were printed, and the seconds."""
    output, began, command, engine = box.home / "shown", time.monotonic(), 0.0, 0.0
    with output.open("wb") as file:
        process = subprocess.Popen([CCWATCH, *arguments], env=box.env, cwd=box.cwd, stdout=file)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            command = max(command, resident_megabytes(process.pid))
        engine = max(engine, resident_megabytes(daemon))
        time.sleep(SAMPLE_SECONDS)
    assert process.returncode == 0
    return command, engine, os.path.getsize(output) / 1e6, time.monotonic() - began
