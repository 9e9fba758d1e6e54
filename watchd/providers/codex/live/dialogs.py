"""What Codex asks before it opens a thread, as far as its settings show."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from watchd.providers.codex.live.hook import settings_in
from watchd.providers.kit.decoding import dig
from watchd.providers.kit.file_provider import json_in
from watchd.system import processes
from watchd.util.projects import project_of


def opening_dialog(root: str, pids: Sequence[int], directory: str) -> str | None:
    # Its open databases show that these are the settings that it has read.
    files = (Path(path) for pid in pids for path in processes.open_files(pid))
    if Path(root).resolve() not in (each.parent for each in files):
        return None
    settings = settings_in(root)
    folders = directory, project_of(directory)
    if not any(dig(settings, "projects", each, "trust_level") for each in folders):
        return f"Trust this folder? {directory}"
    for file in (Path(root, "hooks.json"), Path(directory, ".codex", "hooks.json")):
        if any(not dig(settings, "hooks", "state", key) for key in _keys_in(file)):
            return f"Hooks need review: {file}"
    return None


def _keys_in(file: Path) -> Iterator[str]:
    """For each hook, the key under which the user's trust in it is kept."""
    events = dig(json_in(str(file)), "hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        name = re.sub("(?<=.)(?=[A-Z])", "_", event).lower()
        for group, each in enumerate(groups if isinstance(groups, list) else ()):
            hooks = dig(each, "hooks")
            count = len(hooks) if isinstance(hooks, list) else 0
            yield from (f"{file}:{name}:{group}:{hook}" for hook in range(count))
