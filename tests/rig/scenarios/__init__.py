"""The recorded scenarios. Each docstring becomes the ``description`` in expected.json."""

from . import background, blocked, codex_work, failures, history, interrupts, reading, team, turns

__all__ = [
    "background",
    "blocked",
    "codex_work",
    "failures",
    "history",
    "interrupts",
    "reading",
    "team",
    "turns",
]
