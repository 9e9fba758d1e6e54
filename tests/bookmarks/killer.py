"""For each line of input, runs a call in a child that is killed at its Nth step on the disk."""

import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

from watchd.api.watches import WhoAmI
from watchd.client.clients import Client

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
    caller = {"home": str(Path.home())}
    with Client(caller=caller, in_process=True) as client:
        client.call(WhoAmI())  # So that no child has anything left to import.
    for line in sys.stdin:
        step, names, method, params = json.loads(line)
        if not (child := os.fork()):
            with Client(caller=caller, in_process=True) as client:
                client.call(WhoAmI())
                die_at(step, names)  # Only now, since starting clears up after the last kill.
                getattr(client, method)(**params)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
