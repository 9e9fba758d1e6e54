"""Starting a worker under its recorder."""

import errno
import marshal
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, TypeVar

from watchd.agents import AGENTS, LEAD_VARIABLE
from watchd.api.workers import Run
from watchd.errors import InvalidArgument, NotFound, Unavailable, quoted
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.store.workers import EXIT, LOG, Worker
from watchd.system import kernel, processes
from watchd.workers import recorder, tabs

_PATIENCE_SECONDS = 20.0
_POLL_SECONDS = 0.005
T = TypeVar("T")


def checked_command(command: Sequence[str], directory: str) -> list[str]:
    """A relative program is made absolute, since a worktree may lack it."""
    if not (command and command[0]):
        raise InvalidArgument("There is no command to run. Give one, such as `codex exec TASK`.")
    if any("\0" in word for word in command):
        raise InvalidArgument("The command holds a NUL character. Remove it.")
    program = os.path.join(directory, command[0]) if "/" in command[0] else command[0]
    if not shutil.which(program):
        raise NotFound(
            f"There is no program {quoted(command[0])} that can be run. Check your PATH, and give "
            "the program and each of its arguments as a word of its own."
        )
    return [program, *command[1:]]


def start(request: Run, command: list[str], directory: str, stem: str, home: Home) -> Worker:
    """Returns once its process exists. Its files begin with ``stem``."""
    pipe, start_file = f"{stem}.orders", f"{stem}.start"
    orders = recorder.Orders(
        [os.fsencode(word) for word in command],
        os.fsencode(directory),
        {os.fsencode(k): os.fsencode(v) for k, v in _environment(directory).items()},
        log=os.fsencode(stem + LOG),
        start_file=os.fsencode(start_file),
        exit_file=os.fsencode(stem + EXIT),
        in_terminal=request.terminal,
    )
    line = [sys.executable, "-I", "-S", recorder.__file__, pipe]
    os.mkfifo(pipe, 0o600)
    try:
        if request.terminal:
            template, title = Settings.load(home).new_tab, request.name or "worker"
            tabs.open_tab(line, directory, template, home, behind_as=title)
        else:
            _spawn([*line, "--detach"], request)
        with _await(lambda: _open_if_read(pipe)) as file:
            file.write(marshal.dumps(tuple(orders)))
        report = _await(lambda: _text_of(start_file))
    finally:
        for path in (pipe, start_file):
            Path(path).unlink(missing_ok=True)
    pid, _, time_of_start = report.partition(" ")
    if not pid.isdecimal():
        raise Unavailable(f"The worker cannot be started: {report}. Check the command.")
    seen = processes.glimpse(int(pid))
    return Worker(
        stem=os.fsencode(stem),
        name=request.name,
        pid=int(pid),
        started_at=seen.started_at if seen else float(time_of_start),
        namespace=kernel.pid_namespace(),
        directory=os.fsencode(directory),
    )


def _environment(directory: str) -> dict[str, str]:
    """The caller's, but for what would make the worker pass for the caller's own session.

    The variables by which an agent restricts the programs that it starts are all kept.
    """
    environment = os.environ | {"PWD": directory}
    leads = []
    for agent in AGENTS.values():
        if given := [name for name in agent.session_variables if environment.get(name)]:
            leads.append(environment[given[0]] if given[0] == agent.session_variables[0] else "?")
            environment[LEAD_VARIABLE] = " ".join(leads)
        for name in given:
            del environment[name]
        for marker, needed in agent.nested_variables.items():
            if marker in environment:
                environment.setdefault(needed, "1")
    return environment


def _spawn(line: list[str], request: Run) -> None:
    nowhere = subprocess.DEVNULL
    with ExitStack() as stack:
        stdin: IO[bytes] | int = 0 if request.passes_stdin else nowhere
        if request.input is not None:
            stdin = stack.enter_context(tempfile.TemporaryFile())
            stdin.write(request.input.encode())
            stdin.seek(0)
        subprocess.run(
            line, cwd="/", stdin=stdin, stdout=nowhere, stderr=nowhere, start_new_session=True
        )


def _open_if_read(pipe: str) -> IO[bytes] | None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
    os.set_blocking(descriptor, True)
    return open(descriptor, "wb")


def _text_of(path: str) -> str | None:
    with suppress(FileNotFoundError):
        return Path(path).read_text("utf-8")
    return None


def _await(look: Callable[[], T | None]) -> T:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while (found := look()) is None:
        if time.monotonic() > give_up:
            raise Unavailable(
                f"The worker was not started within {_PATIENCE_SECONDS:.0f} s. With --terminal, "
                "check that a new tab opens on this machine, and runs its command."
            )
        time.sleep(_POLL_SECONDS)
    return found
