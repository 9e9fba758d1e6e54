"""JSON as it leaves ccwatch. Standard library only."""

import json
from typing import Any

#: A JSON object whose fields are not declared, such as a record of a transcript.
Json = dict[str, Any]

#: Rises when a client and a daemon could no longer understand each other.
PROTOCOL = 1
#: The daemon sends a blank line this often, so that a client can tell waiting from hanging.
PING_SECONDS = 5.0
MAX_LINE_BYTES = 4 << 20
TOO_LONG = "The request is over 4 MiB. Write the text to a file, and send its path."
MAX_BODY_BYTES = 16 << 10

# JSON allows these raw, but terminals obey them and some readers split lines on them.
_UNSAFE = {chr(code): f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def render(value: object) -> str:
    """One line that is safe to print."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if text.isascii():
        return text.replace("\x7f", _UNSAFE["\x7f"])
    if text.isprintable():
        return text
    for character, escape in _UNSAFE.items():  # Many times quicker than one `translate`.
        text = text.replace(character, escape)
    return text.encode(errors="replace").decode()


def size_of(value: object) -> int:
    """In bytes, once rendered."""
    return len(render(value).encode())


def is_older(version: object, than: str) -> bool:
    """In the order of PEP 440. Whatever is no version counts as older than any."""
    if version == than:  # The usual case, which spares each command the import.
        return False

    from packaging.version import InvalidVersion, Version

    try:
        return Version(str(version)) < Version(than)
    except InvalidVersion:
        return True


def frame(value: object) -> bytes:
    """One line of the socket protocol. Escapes keep a file name that is not UTF-8 intact."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
