"""A session's ``workspace.yaml``: flat keys with scalar values, so it needs no YAML library."""

import re
from contextlib import suppress

from watchd.model import Details
from watchd.tail.records import embedded_json, scrub

#: The folder in the root that has a folder for each session.
SESSIONS = "session-state"
FILE = "workspace.yaml"
_MAX_CHARACTERS = 1 << 16
_FIELD = re.compile(r"^(\w+):(.*(?:\n(?:[ \t].*|$))*)", re.MULTILINE)
_BLOCK_MARK = re.compile(r"\A[|>][-+0-9]{0,2}\s*\n")


def details_in(path: str) -> Details:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        found = _FIELD.findall(scrub(file.read(_MAX_CHARACTERS)))
        fields = {key: _scalar(value) for key, value in found}
        name = fields.get("name")
        return Details(
            title=name or fields.get("summary"),
            name=name if fields.get("user_named") == "true" else None,
            cwd=fields.get("cwd"),
            branch=fields.get("branch"),
        )
    return Details()


def _scalar(source: str) -> str | None:
    """On one line, however many it was written on."""
    body, is_block = _BLOCK_MARK.subn("", source.strip())
    text = " ".join(filter(None, map(str.strip, body.split("\n"))))
    if is_block:
        return text
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1].replace("''", "'")
    if len(text) > 1 and text[0] == text[-1] == '"':
        unquoted = str(embedded_json(text))
        return text[1:-1] if unquoted == text else unquoted.replace("\n", " ")
    return None if text in ("", "null", "~") else text
