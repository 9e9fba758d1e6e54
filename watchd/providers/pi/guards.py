"""The extensions that may hold back a session's calls. pi does not say which it has loaded."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from watchd.providers.kit.file_provider import text_in
from watchd.util.digest import digest

_SUFFIXES = ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"
#: Only a handler of this event can block a call.
_EVENTS = '"tool_call"', "'tool_call'", "`tool_call`"


def guards_in(root: str, directory: str | None, loaded_at: float) -> Iterator[str]:
    """Those that were there at ``loaded_at``.

    Each is named with its content, so that two are equal only if they hold back the same.
    """
    folders = [Path(root), Path(directory, ".pi")] if directory else [Path(root)]
    for top in folders:
        for extension in top.glob("extensions/*"):
            sources = sorted(x for x in _files_of(extension) if x.suffix in _SUFFIXES)
            texts = [text_in(str(x)) for x in sources]
            is_guard = any(event in text for text in texts for event in _EVENTS)
            if is_guard and all(_there_since(x, top) <= loaded_at for x in sources):
                yield f"of its extension {extension.name} ({digest(*texts).hex()[:8]})"


def _files_of(extension: Path) -> Iterator[Path]:
    """It is one file or a folder."""
    if os.path.isfile(extension):
        yield extension
    elif _is_source_folder(extension.name):
        for folder, subfolders, names in os.walk(extension):
            subfolders[:] = filter(_is_source_folder, subfolders)
            yield from (Path(folder, x) for x in names if not x.startswith("."))


def _is_source_folder(name: str) -> bool:
    """Dependencies may include pi, which names every event."""
    return name != "node_modules" and not name.startswith(".")


def _there_since(path: Path, top: Path) -> float:
    """An older file may have been linked in, or moved in with a folder."""
    ways_in = [x for x in (path, *path.parents) if top in x.parents]
    # pi itself changes ``top`` as it starts, so that counts only if it is a link.
    if top.is_symlink():
        ways_in.append(top)
    try:
        return max(status.st_ctime for status in (path.stat(), *map(Path.lstat, ways_in)))
    except OSError:
        return math.inf
