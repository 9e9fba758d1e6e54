"""Globs as a catalogue needs them: where to begin, how deep to go, and what matches."""

import glob
import os
import re
from fnmatch import fnmatchcase

_DEEPEST = 8


def globs_in(folder: str, *patterns: str) -> list[str]:
    return [os.path.join(glob.escape(folder), pattern) for pattern in patterns]


def top_of(pattern: str) -> str:
    """The deepest folder that has no wildcard."""
    folder = os.path.dirname(pattern)
    while glob.has_magic(folder):
        folder = os.path.dirname(folder)
    return folder


def depth_of(pattern: str) -> int:
    below = pattern.removeprefix(top_of(pattern)).strip("/")
    return _DEEPEST if re.search(r"(^|/)\*\*(/|$)", below) else below.count("/")


def matches(pattern: str, path: str) -> bool:
    return _match(pattern.split("/"), path.split("/"))


def _match(wanted: list[str], parts: list[str]) -> bool:
    if not (wanted and parts):
        return wanted == parts
    if wanted[0] == "**":
        rest = wanted[1:] or ["*"]
        return any(_match(rest, parts[skipped:]) for skipped in range(len(parts)))
    return fnmatchcase(parts[0], wanted[0]) and _match(wanted[1:], parts[1:])
