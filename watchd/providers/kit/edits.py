"""The files that a turn changes, for the agents whose editing tools take a path or a patch."""

import re

from watchd.model import ToolCall
from watchd.providers.kit.json_fields import string_at
from watchd.providers.turns import Turn

_PATH_KEYS = ("path", "filePath", "file_path")
_PATCH_KEYS = ("patchText", "patch", "input")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)


def expect_edit(turn: Turn | None, call: ToolCall) -> None:
    """Note a call of an editing tool. A path may be relative to the session's directory."""
    paths = [path for key in _PATH_KEYS if (path := string_at(call.input, key))]
    patches = [call.input, *(string_at(call.input, key) for key in _PATCH_KEYS)]
    for patch in patches:
        if isinstance(patch, str):
            paths += map(str.strip, _PATCHED_FILE.findall(patch))
    if turn and paths:
        turn.unconfirmed_edits[call.id] = paths, call.at


def settle_edit(turn: Turn | None, call_id: str, *, succeeded: bool) -> None:
    """Note the result of any call."""
    if turn and (edit := turn.unconfirmed_edits.pop(call_id, None)) and succeeded:
        turn.edited += edit[0]
