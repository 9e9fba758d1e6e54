"""How a client describes itself to the engine. Standard library only."""

import os
import resource
import time
from collections.abc import Iterable
from contextlib import suppress

from watchd.agents import AGENTS, CALLER_VARIABLES
from watchd.system import kernel
from watchd.system.interface import CannotTell, ProcessStatus
from watchd.util.wire import Json

_MOST_CHARACTERS = 20_000  # Of a command line.


def describe_self(sessions: Iterable[str] = (), asked_at: float | None = None) -> Json:
    """The fields of ``model.Caller``. Each ``pid:N`` among ``sessions`` is looked at now.

    ``asked_at`` is the moment that a request means by "now"; by default when this command began.
    """
    named = [name.removeprefix("pid:") for name in sessions if name.startswith("pid:")]
    pids = [int(pid) for pid in named if pid.isdecimal() and len(pid) < 10]
    try:
        cwd = os.getcwd()
    except OSError:
        cwd = None
    glimpses = {str(pid): glimpse for pid in pids if (glimpse := _glimpse(pid))}
    glimpses[str(os.getpid())] = {"started_at": asked_at or _command_began_at(), "cwd": cwd}
    return {
        "home": os.path.expanduser("~"),
        "cwd": cwd,
        "pid": os.getpid(),
        "pid_namespace": kernel.pid_namespace(),
        "glimpses": glimpses,
        "env": {name: os.environ[name] for name in CALLER_VARIABLES if name in os.environ},
    }


def describe_nobody() -> Json:
    """For requests that come from outside: the same agents' folders, but no session or place."""
    own = describe_self()
    roots = {name for agent in AGENTS.values() for name in agent.variables}
    return {
        "home": own["home"],
        "pid_namespace": own["pid_namespace"],
        "env": {name: value for name, value in own["env"].items() if name in roots},
    }


def _status(pid: int) -> ProcessStatus | None:
    with suppress(CannotTell):
        return kernel.status(pid)
    return None


def _glimpse(pid: int) -> Json | None:
    if (status := _status(pid)) is None:
        return None
    line = kernel.command_line(pid) or []
    # A shell that has yet to become the worker still shows its parent's arguments.
    if line == kernel.command_line(status.parent) or sum(map(len, line)) > _MOST_CHARACTERS:
        line = []
    return {"started_at": status.started_at, "cwd": kernel.directory(pid), "arguments": line}


def _command_began_at() -> float:
    """``sh -c`` turns into its last command, whose process is then as old as the whole script."""
    status = _status(os.getpid())
    ran_others = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt > 0
    if status and not ran_others:
        return status.started_at
    reckoned = time.time() - time.process_time() - (kernel.seconds_kept_waiting() or 0.0)
    return max(reckoned, status.started_at if status else 0.0)
