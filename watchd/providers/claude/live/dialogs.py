"""What Claude Code asks before it opens a session, when it is in no registry yet."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from watchd.providers.kit.decoding import dig
from watchd.tail.records import embedded_json

_STATE = ".claude.json"


def opening_dialog(root: str, pids: Sequence[int], directory: str) -> str | None:
    # It makes this file as it starts, which shows that these are the settings that it has read.
    if not any(glob.glob(f"{glob.escape(root)}/sessions/{pid}.*.key") for pid in pids):
        return None
    for path in (Path(root, _STATE), Path(os.path.dirname(root), _STATE)):
        with suppress(OSError):
            projects = dig(embedded_json(path.read_text("utf-8-sig", "replace")), "projects")
            folders = map(str, (directory, *Path(directory).parents))
            if any(dig(projects, each, "hasTrustDialogAccepted") for each in folders):
                return None
            return f"Trust this folder? {directory}"
    return None
