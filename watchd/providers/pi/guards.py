"""The extensions that may hold back a session's calls. pi does not say which it has loaded."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from watchd.providers.kit.file_provider import text_in
from watchd.util.digest import digest

_PATTERNS = "*.[jt]s", "*/index.[jt]s"
#: Only a handler of this event can block a call.
_EVENTS = '"tool_call"', "'tool_call'", "`tool_call`"


def guards_in(root: str, directory: str | None, loaded_at: float) -> Iterator[str]:
    """Those that were there at ``loaded_at``.

    Each is named with its content, so that two are equal only if they hold back the same.
    """
    folders = [Path(root), Path(directory, ".pi")] if directory else [Path(root)]
    for top, pattern in product(folders, _PATTERNS):
        for path in top.glob(f"extensions/{pattern}"):
            text = text_in(str(path))
            if _there_since(path, top) <= loaded_at and any(event in text for event in _EVENTS):
                name = path.relative_to(top / "extensions")
                yield f"of its extension {name} ({digest(text).hex()[:8]})"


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
