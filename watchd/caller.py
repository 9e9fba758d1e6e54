"""How a client describes itself to the engine. Standard library only."""

import os
from collections.abc import Iterable
from typing import Any

from watchd import procfs
from watchd.providers import CALLER_VARIABLES


def describe_self(sessions: Iterable[str] = ()) -> dict[str, Any]:
    """The fields of ``model.Caller``. Each ``pid:N`` among ``sessions`` is looked at now."""
    named = [name.removeprefix("pid:") for name in sessions if name.startswith("pid:")]
    pids = [os.getpid(), *(int(pid) for pid in named if pid.isdecimal() and len(pid) < 10)]
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = None
    return {
        "home": os.path.expanduser("~"),
        "cwd": cwd,
        "pid": os.getpid(),
        "pid_namespace": procfs.pid_namespace(),
        "glimpses": {
            str(pid): {"started_at": status.started_at, "cwd": procfs.directory(pid)}
            for pid in pids
            if (status := procfs.status(pid))
        },
        "env": {name: os.environ[name] for name in CALLER_VARIABLES if name in os.environ},
    }
