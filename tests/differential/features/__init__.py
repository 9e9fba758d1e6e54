"""The scenarios. Importing a module registers its own."""

from . import claude_starts, claude_steps, codex_starts, codex_steps, ends, options, starts, steps

__all__ = [
    "claude_starts",
    "claude_steps",
    "codex_starts",
    "codex_steps",
    "ends",
    "options",
    "starts",
    "steps",
]
