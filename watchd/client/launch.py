"""Starting a process that outlives its caller: a daemon or a supervisor. Standard library only."""

import os
import select
import subprocess
from collections.abc import Sequence

from watchd.settings.paths import Home

START_SECONDS = 20.0
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER")


def spawn(home: Home, command: Sequence[str]) -> None:
    """Start a process that belongs to no caller. Returns once it closes its output, or ends."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    with subprocess.Popen(
        command,
        cwd="/",
        env=environment | {"CCWATCH_HOME": str(home.path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        if not select.select([process.stdout], [], [], START_SECONDS)[0]:
            raise TimeoutError("The daemon did not start")


def detach() -> None:
    """The spawned side: leave the caller's process tree, which an agent may kill as a whole."""
    if os.fork():
        os._exit(0)


def announce_ready() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
