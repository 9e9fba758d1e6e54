"""What a decoder's entries are to the index: a role, a text and an identity."""

import re

from watchd.index.storage.schema import Role
from watchd.model import Compaction, Message, Prompt, ToolCall, ToolResult
from watchd.util.call_text import call_text
from watchd.util.digest import digest

TextEntry = Prompt | Message | Compaction | ToolCall | ToolResult

# The first bytes of a PNG, JPEG, GIF or WebP file.
_IMAGE_STARTS = "iVBORw0KGgo", "/9j/", "R0lGOD", "UklGR"
_IMAGE = re.compile(f"(?:{'|'.join(_IMAGE_STARTS)})[A-Za-z0-9+/]{{200,}}=*")
_ROLES = {ToolCall: Role.TOOL, ToolResult: Role.TOOL, Message: Role.ASSISTANT}


def identity_of(*parts: object) -> int:
    return int.from_bytes(digest(*parts, size=8), signed=True)


def identity_in(entry: TextEntry) -> int:
    return identity_of(type(entry).__name__, entry.id)


def identity_of_call(result: ToolResult) -> int:
    return identity_of(ToolCall.__name__, result.call_id)


def identities_as_prose(entry_id: str) -> list[int]:
    """The identities that a message of each kind would have under that id."""
    return [identity_of(kind.__name__, entry_id) for kind in (Prompt, Message, Compaction)]


def role_of(entry: TextEntry) -> Role:
    if role := _ROLES.get(type(entry)):
        return role
    return Role.USER if isinstance(entry, Prompt) and entry.by_user else Role.SYSTEM


def text_of(entry: TextEntry) -> str:
    text = call_text(entry.name, entry.input) if isinstance(entry, ToolCall) else entry.text
    may_hold_image = "image" in text and any(start in text for start in _IMAGE_STARTS)
    return _IMAGE.sub("[image]", text) if may_hold_image else text
