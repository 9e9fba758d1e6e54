"""``ccwatch demo``: the real commands and daemon hand a task to a stand-in for an agent."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from ccwatch_cli.display import styled
from ccwatch_cli.output import say
from watchd.client import control
from watchd.client.connection import PYTHON
from watchd.errors import Unavailable
from watchd.settings.paths import Home

#: The session's name. It is passed to the stand-in.
_RECEIVER = "fixer"
_FAILED = "A step of the demo failed. `ccwatch doctor` may show why."


@click.command()
def demo() -> None:
    """Hand a task to a stand-in for an agent and get its answer, in a temporary home."""
    with tempfile.TemporaryDirectory(prefix="ccwatch-demo-") as folder:
        home = _DemoHome(folder)
        try:
            with home.busy_session() as let_finish:
                _run_steps(home, let_finish)
        finally:
            control.stop(Home(Path(folder, ".ccwatch")))
    _narrate("That home is now removed. `ccwatch install` gives your own agents these tools.")


def _run_steps(home: "_DemoHome", let_finish: Callable[[], None]) -> None:
    _narrate(f"A stand-in for Claude Code, named {_RECEIVER}, is at work. The commands are real.")
    home.run("ps")

    _narrate("Any session can be watched. A cursor marks the place, so that nothing is missed.")
    cursor = home.capture("wait", "arm", _RECEIVER)

    _narrate("Hand it a task. It gets the message after its turn, and you get that task's answer.")
    let_finish()
    home.run("ask", _RECEIVER, "Review the billing change.", "--text", "--timeout", "60")

    _narrate("The message was on disk throughout.")
    home.run("inbox")

    _narrate("The cursor has missed nothing. Into a pipe, a wait prints JSON.")
    home.run("wait", cursor, "--check", "--timeout", "60")


def _narrate(text: str) -> None:
    say(styled(f"\n# {text}", bold=True))


class _DemoHome:
    def __init__(self, folder: str) -> None:
        shown_by = {name: os.environ[name] for name in ("NO_COLOR", "TZ") if name in os.environ}
        self._env = {"HOME": folder, "PATH": os.defpath} | shown_by

    @contextmanager
    def busy_session(self) -> Iterator[Callable[[], None]]:
        """Gives a function that lets its first task end."""
        command, pipe = [*PYTHON, "-m", "ccwatch_cli.demo.stand_in", _RECEIVER], subprocess.PIPE
        with subprocess.Popen(command, env=self._env, stdin=pipe, stdout=pipe, bufsize=0) as agent:
            assert agent.stdin is not None and agent.stdout is not None
            orders = agent.stdin

            def let_finish() -> None:
                orders.write(b"\n")

            try:
                if not agent.stdout.readline():
                    raise Unavailable(_FAILED)
                yield let_finish
            finally:
                agent.terminate()

    def run(self, *arguments: str, stdout: int | None = None) -> str:
        """The command writes to the demo's own output, so it prints as it would for the user."""
        say(styled(f"$ ccwatch {shlex.join(arguments)}", fg="cyan"))
        command = [*PYTHON, "-m", "ccwatch_cli", *arguments]
        done = subprocess.run(command, env=self._env, stdout=stdout, encoding="utf-8")
        if done.returncode:
            raise Unavailable(_FAILED)
        return done.stdout or ""

    def capture(self, *arguments: str) -> str:
        say(output := self.run(*arguments, stdout=subprocess.PIPE).strip())
        return output
