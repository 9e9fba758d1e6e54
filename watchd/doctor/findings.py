"""What a check is given, and what it says."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from watchd.errors import WatchError
from watchd.install.clients.base import Scope
from watchd.settings.paths import Home


class Setup(NamedTuple):
    home: Home
    scope: Scope


class Finding(NamedTuple):
    #: A problem breaks something; a warning may be as the user wants it.
    level: Literal["ok", "warning", "problem"]
    message: str
    cure: str | None
    #: The same for programs.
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
