"""The permission mode that our ``PreToolUse`` hook has last seen in each session.

No file of Claude Code's shows Shift+Tab before the next call has run. The hook runs before every
command, so it is a line of shell, and does not start ccwatch.
"""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from watchd.settings.paths import Home

_KEPT_SECONDS = 7 * 24 * 3600.0


class ModeNote(NamedTuple):
    """A mode, and when the session was in it."""

    mode: str
    at: float


def read(session_id: str) -> ModeNote | None:
    """The hook writes over the last note without emptying the file, so the first line counts."""
    with suppress(OSError, ValueError), (Home.locate().modes / session_id).open("rb") as file:
        mode = file.readline(100).decode(errors="replace").strip()
        return ModeNote(mode, os.fstat(file.fileno()).st_mtime)
    return None


def prune(home: Home) -> None:
    with suppress(OSError):
        for path in home.modes.iterdir():
            if path.lstat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
