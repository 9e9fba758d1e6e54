"""What a check is given, and what it says."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from watchd.errors import WatchError
from watchd.install.clients.base import Scope
from watchd.settings.paths import Home


class Setup(NamedTuple):
    """The state folder and the user whose set-up is examined."""

    home: Home
    scope: Scope


class Finding(NamedTuple):
    """One line of the report, with the next step if something is wrong."""

    #: A problem breaks something; a warning may be as the user wants it.
    level: Literal["ok", "warning", "problem"]
    message: str
    cure: str | None
    #: Further fields for the JSON report.
    facts: dict[str, Any]


Check = Callable[[Setup], Iterator[Finding]]


def ok(message: str, **facts: Any) -> Finding:
    return Finding("ok", message, None, facts)


def warning(message: str, cure: str, **facts: Any) -> Finding:
    return Finding("warning", message, cure, facts)


def problem(message: str, cure: str, **facts: Any) -> Finding:
    return Finding("problem", message, cure, facts)


def problem_of(error: WatchError, **facts: Any) -> Finding:
    """An error's last sentence is its next step."""
    message, stop, cure = str(error).rpartition(". ")
    return problem(f"{message}." if stop else cure, cure, **facts)
