"""The scenarios. Importing a module registers its own."""

from . import (
    claude_sessions,
    claude_starts,
    claude_steps,
    codex_servers,
    codex_starts,
    codex_steps,
    codex_threads,
    ends,
    options,
    starts,
    steps,
)

__all__ = [
    "claude_sessions",
    "claude_starts",
    "claude_steps",
    "codex_servers",
    "codex_starts",
    "codex_steps",
    "codex_threads",
    "ends",
    "options",
    "starts",
    "steps",
]
