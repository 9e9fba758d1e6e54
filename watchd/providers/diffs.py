"""The changes that a call of an editing tool asks for, in any agent's words."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from watchd.model import ToolCall

_EDITING_TOOL = re.compile(r"(?i)edit|write|create|replace")
_PATH_KEYS = ("file_path", "filePath", "path", "notebook_path", "TargetFile")
_OLD_KEYS = ("old_string", "oldString", "old_str", "oldText", "TargetContent")
_NEW_KEYS = ("new_string", "newString", "new_str", "newText", "ReplacementContent")
_WHOLE_KEYS = ("content", "contents", "file_text", "new_source", "CodeContent")
_LIST_KEYS = ("edits", "ReplacementChunks")
_PATCH_KEYS = ("patchText", "patch", "input", "command", "cmd")
_PATCH_START = re.compile(r"(?m)^\*\*\* Begin Patch[^\S\n]*+$")
_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)$")
_PATCH_NOTE = re.compile(r"(?m)^\*\*\* ")


class Replacement(NamedTuple):
    """Text that takes the place of other text, or with no ``old`` of the whole file."""

    path: str
    old: str
    new: str


class Patch(NamedTuple):
    """One file's lines of a patch."""

    path: str
    lines: str


Edit = Replacement | Patch


def edits_in(call: ToolCall) -> list[Edit]:
    given = call.input
    may_replace = isinstance(given, dict) and _EDITING_TOOL.search(call.name)
    if may_replace and (found := list[Edit](_replacements_in(given))):
        return found
    values = [given.get(key) for key in _PATCH_KEYS] if isinstance(given, dict) else [given]
    words = (word for each in values for word in (each if isinstance(each, list) else [each]))
    texts = [word for word in words if isinstance(word, str)]
    # A shell can apply a patch too, but it can as well only print one.
    if "patch" in call.name.lower() or any("apply_patch" in text for text in texts):
        return [patch for text in texts for patch in patches_in(text)]
    return []


def patches_in(text: str) -> Iterator[Patch]:
    """A note such as `*** Move to: …` becomes the heading of a hunk."""
    start = _PATCH_START.search(text)
    if start and (end := text.find("\n*** End Patch", start.end())) >= 0:
        _, *parts = _PATCHED_FILE.split(text[start.end() : end])
        for path, lines in zip(parts[::2], parts[1::2], strict=True):
            yield Patch(path.strip(), _PATCH_NOTE.sub("@@ ", lines.strip("\n")))


def _replacements_in(given: dict[str, Any]) -> Iterator[Replacement]:
    if not (path := _string_in(given, _PATH_KEYS)):
        return
    lists = (each for key in _LIST_KEYS if isinstance(each := given.get(key), list))
    for part in (given, *(item for each in lists for item in each if isinstance(item, dict))):
        if (new := _string_in(part, (*_NEW_KEYS, *_WHOLE_KEYS))) is not None:
            yield Replacement(path, _string_in(part, _OLD_KEYS) or "", new)


def _string_in(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((value for key in keys if isinstance(value := fields.get(key), str)), None)
