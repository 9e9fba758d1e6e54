"""The folders that a person has opened to one session, which no settings file has."""

import re

from watchd.providers.kit.decoding import dig
from watchd.providers.kit.json_fields import string_at
from watchd.providers.kit.shapes import Damaged, checked_records, fits

_KEY = "additionalWorkingDirectories"
_WORDS = f'"{_KEY}"'.encode(), b"<local-command-stdout>Added "
_ADDED = re.compile(
    r"<local-command-stdout>Added (?:\x1b\[1m)?(/.*?)(?:\x1b\[22m)? as a working dir"
)


def added_folders(transcript: str) -> list[str]:
    """Those that the transcript last listed, and each `/add-dir` since. Raises ``Damaged``."""
    folders: list[str] = []
    for record in checked_records(transcript, *_WORDS, is_harmless=None):
        if record.get("isSidechain"):
            continue
        if (noted := dig(record, "attachment", "snapshot", _KEY)) is not None:
            if not fits(noted, [str]):
                raise Damaged(transcript)
            return [*folders, *noted]
        if added := _ADDED.match(
            string_at(record, "message", "content") or string_at(record, "content")
        ):
            folders.append(added[1])
    return folders
