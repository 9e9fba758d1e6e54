"""ccwatch itself: its version, its settings, its daemon, and the sandbox it may be in."""

import os
import platform
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from watchd.client import control
from watchd.discovery.registry import sandbox_settings
from watchd.doctor.findings import Finding, ok, problem, warning
from watchd.install.autostart import Autostart
from watchd.settings.config import Settings
from watchd.settings.paths import Home
from watchd.system.sandbox import in_sandbox
from watchd.version import __version__


def version(home: Home) -> Iterator[Finding]:
    python, sqlite = platform.python_version(), sqlite3.sqlite_version
    yield ok(f"ccwatch {__version__}, Python {python}, SQLite {sqlite}.", version=__version__)
    if not shutil.which("ccwatch"):
        yield warning(
            "`ccwatch` is not on PATH, where the plugins and an agent's shell look for it.",
            "Add its folder to PATH, or install it with `uv tool install` or `pipx install`.",
        )


def settings(home: Home) -> Iterator[Finding]:
    Settings.load(home)
    path = str(home.config)
    state = "is valid" if os.path.exists(path) else "does not exist, so the defaults hold"
    yield ok(f"{path} {state}.", path=path)


def daemon(home: Home) -> Iterator[Finding]:
    status = control.status(home)
    facts = {"running": status["running"], "pid": status["pid"]}
    restart = "Run `ccwatch daemon stop`. The next command starts another."
    if "problem" in status and in_sandbox():
        yield ok("Out of reach from this sandbox. Commands work without it.", **facts)
    elif "problem" in status:
        yield problem(status["problem"], f"{restart} Its log is {home.log}.", **facts)
    elif not status["running"]:
        yield ok("Not running. A command starts it when it can, and works without it.", **facts)
    elif status["version"] != __version__:
        message = f"The daemon is version {status['version']}, and this command {__version__}."
        yield warning(message, f"Keep one copy of ccwatch. {restart}", **facts)
    else:
        yield ok(f"Running as process {status['pid']}. Its log is {status['log']}.", **facts)


def service(home: Home) -> Iterator[Finding]:
    autostart = Autostart(home)
    if (program := autostart.program) is None:
        return
    manager, again = autostart.manager, "Run `ccwatch daemon enable` again"
    facts = {"path": str(manager.path)}
    if not os.access(program, os.X_OK):
        message = f"The daemon's service runs {program}, which is gone."
        yield problem(message, f"{again}, or `ccwatch daemon disable`.", **facts)
    elif in_sandbox():
        yield ok(f"Enabled. {manager.title} cannot be asked from this sandbox.", **facts)
    elif not manager.is_running():
        message = f"The daemon's service is enabled, but {manager.title} is not seen to run it."
        yield warning(message, f"`{manager.diagnosis}` may show why. {again}.", **facts)
    else:
        yield ok(f"{manager.title} runs {program}, by {manager.path}.", **facts)


def sandbox(home: Home) -> Iterator[Finding]:
    folder, sandboxed = home.signals_db.parent, in_sandbox()
    refusal = _refusal_to_write(folder)
    facts = {"sandboxed": sandboxed, "can_signal": refusal is None}
    if sandboxed:
        yield warning(
            "This is an agent's sandbox, which hides other processes, so a state may be unknown.",
            "To wait for idle, blocked or exit, use the MCP tool wait_for_session.",
            **facts,
        )
    if refusal is None:
        where = "From here" if sandboxed else "This is no sandbox, and"
        yield ok(f"{where} signals can be sent.", **facts)
    elif sandboxed:
        ways = sandbox_settings(folder)
        yield warning(
            f"This shell cannot send signals, since it cannot write {folder}: {refusal}.",
            f"Use the MCP tool send_session_signal. To let the shell send, the user can {ways}.",
            **facts,
        )
    else:
        yield problem(
            f"Signals cannot be sent, since {folder} cannot be written: {refusal}.",
            "Check its permissions and the disk, or set CCWATCH_HOME to another folder.",
            **facts,
        )


def _refusal_to_write(folder: Path) -> str | None:
    """It tries a write, because a sandbox's rules do not show in permissions."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"\0")
    except OSError as error:
        return error.strerror
    return None
