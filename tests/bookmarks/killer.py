"""For each line of input, runs a call in a child that is killed at its Nth step on the disk."""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from watchd.service.in_process import local_engine
from watchd.settings.paths import Home

STEPS = ("fsync", "mkdir", "link", "rename", "unlink", "rmdir")


def die_at(last, names):
    steps = count(1)

    def watched(function):
        def step(*args, **options):
            if next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **options)

        return step

    for name in names or STEPS:
        setattr(os, name, watched(getattr(os, name)))


if __name__ == "__main__":
    with local_engine(Home.locate()) as engine:  # So that no child has anything left to import.
        engine.call(caller := {"home": str(Path.home())}, "whoami", {})
    for line in sys.stdin:
        step, names, method, params = json.loads(line)
        if not (child := os.fork()):
            with local_engine(Home.locate()) as engine:
                engine.call(caller, "whoami", {})
                die_at(step, names)  # Only now, since any call first clears up after the last kill.
                engine.call(caller, method, params)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
