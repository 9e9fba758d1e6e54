"""A temporary home, and the commands that run in it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from watchd.client import control
from watchd.client.connection import PYTHON
from watchd.daemon.supervision import replace_supervisor
from watchd.errors import Unavailable
from watchd.settings.paths import Home
from watchd.util.wire import Json

PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.02
_LONGEST_FOLDER_BYTES = 55  # The names of the sockets within it must fit in an address.


class Failed(Exception):
    """A check has found a fault. The text holds nothing private."""


class TemporaryHome(ExitStack):
    """Closing it ends every process that was started in it, and removes it."""

    def __init__(self) -> None:
        super().__init__()
        try:
            is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER_BYTES
            folder = tempfile.TemporaryDirectory(
                prefix="ccwatch-", dir=None if is_short else "/tmp"
            )
        except OSError as error:
            raise Unavailable(
                f"Cannot make a temporary folder: {error.strerror}. Set TMPDIR to one."
            ) from None
        self.path = Path(self.enter_context(folder))
        self.state = Home(self.path / ".ccwatch")
        self.state.create()
        # The daemon then soon ends by itself, even if this process is killed.
        self.state.config.write_text("[daemon]\nidle_exit = 60\n")
        self.callback(self._stop_daemon)

    def spawn(
        self, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> "subprocess.Popen[bytes]":
        """The process gets none of the user's environment, and so finds none of their folders."""
        process = subprocess.Popen(
            command,
            env={"HOME": str(self.path), "PATH": os.defpath, **(env or {})},
            cwd=self.path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start(
        self, *arguments: str, env: Mapping[str, str] | None = None, within: Sequence[str] = ()
    ) -> "subprocess.Popen[bytes]":
        return self.spawn([*within, *PYTHON, "-m", "ccwatch_cli", *arguments], env)

    def run(
        self, *arguments: str, env: Mapping[str, str] | None = None, within: Sequence[str] = ()
    ) -> Json:
        return result_of(self.start(*arguments, env=env, within=within))

    def time_wait(self, cursor: str, cause: Callable[[], None]) -> tuple[Json, float]:
        """Blocks a wait, and calls ``cause``. Returns the result, and the seconds that it took."""
        waiter = self.start("wait", cursor, "--timeout", str(PATIENCE_SECONDS))
        give_up = time.monotonic() + PATIENCE_SECONDS
        while waiter.poll() is None and not control.status(self.state).get("waits"):
            if time.monotonic() > give_up:
                raise Failed("A wait did not reach the daemon.")
            time.sleep(_POLL_SECONDS)
        if waiter.poll() is not None:
            raise Failed(f"A wait gave {summary(result_of(waiter))} while the agent still worked.")
        began = time.monotonic()
        cause()
        return result_of(waiter), time.monotonic() - began

    def _stop_daemon(self) -> None:
        # A supervisor restarts the daemon, and a daemon with an open wake starts a supervisor.
        while True:
            replace_supervisor(self.state, None)
            if control.stop(self.state) is None:
                return


def result_of(command: "subprocess.Popen[bytes]") -> Json:
    try:
        output, errors = command.communicate(timeout=2 * PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        command.kill()
        raise Failed("A command hung.") from None
    try:
        result: Json = json.loads(output or errors.splitlines()[-1])
    except (ValueError, IndexError):
        raise Failed(f"A command gave no result, and the exit code {command.returncode}.") from None
    if "error" in result:
        raise Failed(f"A command failed with the error `{result['error']}`.")
    return result


def summary(result: Json) -> str:
    """The outcome of a wait, in ccwatch's own words alone."""
    words = [event.get("outcome") or event["kind"] for event in result.get("events", ())]
    return f"`{', '.join(words) or result['status']}`"
