"""Running the user's `amp`, which talks to Amp's server."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from tempfile import TemporaryFile

TIMEOUT_SECONDS = 30.0
_QUOTED_CHARACTERS = 200
_SIGNED_OUT = re.compile(
    r"(?i)log(ged)?[ -]?(in|out)|sign(ed)?[ -]?(in|out)|api[ _]key|unauth|\b401\b"
)
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x1f\x7f]")


class Failed(Exception):
    """`amp` did not do what was asked. The message says what happened, and what to do."""

    def __init__(self, message: str, *, hopeless: bool = False, slow: bool = False) -> None:
        super().__init__(message)
        #: Any further call would fail too.
        self.hopeless = hopeless
        self.slow = slow


def run(*arguments: str) -> bytes:
    """What it prints. That goes to a file, since Amp cuts long output short on a pipe."""
    line = f"`amp {' '.join(arguments)}`"
    with TemporaryFile() as output, TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["amp", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env=os.environ | {"NO_COLOR": "1"},
                start_new_session=True,  # So that its children can be ended with it.
            )
        except OSError as error:
            why = "is not on PATH" if isinstance(error, FileNotFoundError) else "cannot be run"
            raise Failed(
                f"`amp` {why}. Install Amp, or set `amp_enabled = false` in config.toml.",
                hopeless=True,
            ) from None
        try:
            code = process.wait(TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failed(
                f"{line} did not finish in {TIMEOUT_SECONDS:g} s. "
                "Check the network, and run `ccwatch sync` again.",
                slow=True,
            ) from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        errors.seek(0)
        if code == 0:
            return output.read()
        said = (errors.read() or output.read()).decode(errors="replace")
    reason = " ".join(_UNPRINTABLE.sub(" ", said).split())[:_QUOTED_CHARACTERS] or f"exit {code}"
    if _SIGNED_OUT.search(reason):
        raise Failed(f"`amp` is not signed in ({reason}). Run `amp login`.", hopeless=True)
    raise Failed(f"{line} failed ({reason}). Run it yourself to see why.")
