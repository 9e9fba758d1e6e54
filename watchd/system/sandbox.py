"""Whether this process runs in an agent's sandbox. Standard library only."""

import os

from watchd.system import procfs

SANDBOX_VARIABLES = ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME")
_SANDBOX_PROGRAMS = (b"codex-linux-sandbox", b"bwrap")


def in_sandbox() -> bool:
    """Whether this process runs in an agent's sandbox, which hides other processes."""
    if any(os.environ.get(name) for name in SANDBOX_VARIABLES):
        return True
    first_program = (procfs.read("1/cmdline") or b"").partition(b"\0")[0]
    return os.path.basename(first_program) in _SANDBOX_PROGRAMS
