"""Steps that the tests of workers share."""

import psutil

from watchd.system.processes import is_alive

NEVER = "after:/nowhere"


def started(box, *options, prompt=NEVER, command=("claude", "-p"), **where):
    return box.json("run", "--no-wait", "--json", *options, "--", *command, prompt, **where)


def has_ended(pid):
    return not is_alive(pid)


def children_of(pid):
    return [child.pid for child in psutil.Process(pid).children()]
