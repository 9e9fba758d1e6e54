"""``ccwatch doctor --self-test``: the real commands and daemon, on stand-ins for the agents.

The report is meant to be pasted in public. So it has fixed sentences, versions, times and the codes
of errors, and never a path or the text of an error.
"""

import platform
import signal
import sqlite3
from collections.abc import Callable
from typing import Any

from ccwatch_cli.self_test import checks
from ccwatch_cli.self_test.home import Failed, TemporaryHome
from watchd.doctor.findings import Finding, ok, problem
from watchd.errors import Unavailable
from watchd.system.sandbox import in_sandbox
from watchd.version import __version__

_CHECKS = {
    "daemon": checks.daemon,
    "growth": checks.growth,
    "start": checks.start,
    "kill": checks.kill,
    "lock": checks.lock,
    "wake": checks.wake,
    "sandbox": checks.sandbox,
}


def self_test() -> dict[str, Any]:
    """A report in the form of the doctor's."""
    if in_sandbox():
        raise Unavailable(
            "The self-test needs a daemon, which cannot run in an agent's sandbox. "
            "Run it in a terminal."
        )
    for ending in (signal.SIGTERM, signal.SIGHUP):  # These too must leave nothing behind.
        signal.signal(ending, signal.default_int_handler)
    findings = [{"check": "ccwatch", **_versions()}]
    with TemporaryHome() as home:
        findings += ({"check": name, **_run(check, home)} for name, check in _CHECKS.items())
    return {"ok": all(each["level"] != "problem" for each in findings), "findings": findings}


def _versions() -> Finding:
    # The rest of a kernel's release is free text, which can name a company or a machine.
    system = f"{platform.system()} {platform.release().partition('-')[0]} {platform.machine()}"
    return ok(
        f"ccwatch {__version__}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}, {system}."
    )


def _run(check: Callable[[TemporaryHome], Finding], home: TemporaryHome) -> Finding:
    try:
        return check(home)
    except Failed as failure:
        message = str(failure)
    except Exception as error:
        message = f"The check stopped with {type(error).__name__}."
    return problem(message, "Run it again. If it fails again, send this report with a bug report.")
