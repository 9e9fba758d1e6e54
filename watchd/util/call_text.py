"""A tool's call as text."""

from collections.abc import Iterator
from typing import Any

_DEEPEST = 32


def call_text(name: str, arguments: Any) -> str:
    """The tool's name, and then a line for each argument."""
    return "\n".join([name, *_lines(arguments)])


def _lines(value: Any, label: str = "", depth: int = 0) -> Iterator[str]:
    """A call's input as plain lines. In JSON, a `\\n` would put an n in front of the next word."""
    if depth > _DEEPEST or value is None:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{key}: ", depth + 1)
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield label + " ".join(value)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, label, depth + 1)
    else:
        yield f"{label}{value}"
