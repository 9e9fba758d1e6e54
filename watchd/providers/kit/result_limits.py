"""How much of a result an agent passes on to its model.

Codex drops the middle of what is longer. Claude Code saves it to a file, and so loses nothing.
"""

import os
import tomllib
from contextlib import suppress
from functools import lru_cache

from watchd.model import Caller
from watchd.providers.kit.decoding import dig
from watchd.settings.approvals import APPROVED_TOOLS
from watchd.util.result_size import CODEX_BYTES

_BYTES_A_TOKEN = 3.6  # Codex counts four, and adds a heading.


def kept_by(caller: Caller) -> int | None:
    """In bytes. None if nothing is dropped."""
    if caller.meta is None:
        return CODEX_BYTES if caller.env.get("CODEX_THREAD_ID") else None
    if "threadId" not in caller.meta:
        return None
    root = caller.env.get("CODEX_HOME") or os.path.join(caller.home, ".codex")
    path, server = os.path.join(root, "config.toml"), caller.glimpses.get(caller.pid or 0)
    with suppress(OSError, ValueError, OverflowError, RecursionError):
        # What was written after the server started may not be in force.
        if server and (written_at := os.stat(path).st_mtime) < server.started_at:
            return max(CODEX_BYTES, int(_least_tokens(path, written_at) * _BYTES_A_TOKEN))
    return CODEX_BYTES


@lru_cache(maxsize=8)
def _least_tokens(path: str, _written_at: float) -> int:
    with open(path, encoding="utf-8-sig") as file:
        tools = dig(tomllib.loads(file.read()), "mcp_servers", "ccwatch", "tools")
    limits = (dig(tools, tool, "output_token_limit") for tool in APPROVED_TOOLS)
    return min(limit if isinstance(limit, int) else 0 for limit in limits)
