"""The recorded scenarios. Each docstring becomes the ``description`` in expected.json."""

from . import background, blocked, failures, history, interrupts, turns

__all__ = ["background", "blocked", "failures", "history", "interrupts", "turns"]
