"""What a check says. A problem breaks something; a warning may be as the user wants it."""

from typing import Any

from watchd.errors import WatchError

#: One line of the report, as `doctor --json` prints it. ``facts`` are its further fields.
Finding = dict[str, Any]


def ok(message: str, **facts: Any) -> Finding:
    return {"level": "ok", "message": message, **facts}


def warning(message: str, cure: str, **facts: Any) -> Finding:
    return {"level": "warning", "message": message, "cure": cure, **facts}


def problem(message: str, cure: str, **facts: Any) -> Finding:
    return {"level": "problem", "message": message, "cure": cure, **facts}


def problem_of(error: WatchError, **facts: Any) -> Finding:
    """An error's last sentence is its next step."""
    message, stop, cure = str(error).rpartition(". ")
    return problem(f"{message}." if stop else cure, cure, **facts)


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
