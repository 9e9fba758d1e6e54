"""Whether this process runs in an agent's sandbox. Standard library only."""

import os
from collections.abc import Mapping

from watchd.system import kernel

_VARIABLES = (
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "CURSOR_SANDBOX",
    "SANDBOX_RUNTIME",
)
_SANDBOX_PROGRAMS = ("codex-linux-sandbox", "bwrap")


def names_a_sandbox(env: Mapping[str, str]) -> bool:
    """Gemini's SANDBOX is `sandbox-exec` or its container's name. Other programs use it too."""
    gemini = env.get("SANDBOX", "")
    return any(map(env.get, _VARIABLES)) or ("sandbox" in gemini and "/" not in gemini)


def in_sandbox() -> bool:
    """Whether this process runs in an agent's sandbox, which hides other processes."""
    if names_a_sandbox(os.environ):
        return True
    first = kernel.command_line(1) if kernel.pid_namespace() else None
    return bool(first and os.path.basename(first[0]) in _SANDBOX_PROGRAMS)
