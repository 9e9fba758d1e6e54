"""One package per agent: its files, its records, and who is alive. Nothing else names an agent.

Thin clients import this module, so it holds only what they need to describe themselves.
"""

import os

from watchd import procfs
from watchd.agents import AGENTS

#: The environment variables that a client shows to the engine.
CALLER_VARIABLES = (
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CODEX_THREAD_ID",
    *(variable for agent in AGENTS.values() for variable in agent.variables),
)

_SANDBOX_VARIABLES = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME")
_SANDBOX_PROGRAMS = (b"codex-linux-sandbox", b"bwrap")


def in_sandbox() -> bool:
    """Whether this process runs in an agent's sandbox, which hides other processes."""
    if any(os.environ.get(name) for name in _SANDBOX_VARIABLES):
        return True
    first_program = (procfs.read("1/cmdline") or b"").partition(b"\0")[0]
    return os.path.basename(first_program) in _SANDBOX_PROGRAMS
