"""The files of a Claude Code session, and the folder that it has for each directory."""

import glob
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from watchd.providers.claude import records
from watchd.providers.filed import leading_records
from watchd.providers.packing import Packing, files_below
from watchd.providers.rewriting import Move

_SUBAGENT = "agent-"
_LONGEST_SLUG = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


class ClaudePacking(Packing):
    has_project_folders = True

    def companions(self, session_id: str) -> Iterator[str]:
        for path in self.provider.files[session_id]:
            stem = path.removesuffix(".jsonl")
            yield from files_below(stem)
            if session_id.startswith(_SUBAGENT):
                yield from filter(os.path.isfile, [f"{stem}.meta.json"])
            else:
                yield from _subagents_beside(path, session_id)

    def slot_of(self, path: str) -> str:
        within = path.removeprefix(f"{self.provider.root}/projects/")
        return path if within == path else within.partition("/")[2]

    def destination(self, path: str, session_id: str, move: Move, root: str) -> str:
        within = os.path.relpath(path, os.path.dirname(self.provider.root))
        within = within if self.provider.is_stray else self.slot_of(path)
        if within.startswith(_SUBAGENT):
            within = f"{session_id}/subagents/{within}"
        name = move.id_for(session_id) + within.removeprefix(session_id)
        return os.path.join(root, "projects", slug_of(move.new_directory), name)


def slug_of(directory: str) -> str:
    """Claude Code counts in UTF-16 units, as JavaScript does."""
    data = directory.encode("utf-16-le", "surrogatepass")
    units = [unit for (unit,) in struct.iter_unpack("<H", data)]
    slug = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(slug) <= _LONGEST_SLUG:
        return slug
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    while number or not digits:
        number, digit = divmod(number, 36)
        digits = _DIGITS[digit] + digits
    return f"{slug[:_LONGEST_SLUG]}-{digits}"


def _subagents_beside(transcript: str, session_id: str) -> Iterator[str]:
    """Where older versions put them."""
    for path in sorted(glob.glob(f"{glob.escape(os.path.dirname(transcript))}/{_SUBAGENT}*.jsonl")):
        with suppress(OSError):
            if any(x.session_id == session_id for x in leading_records(path, records.parse, 3)):
                yield path
