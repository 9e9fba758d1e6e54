"""The files of a Claude Code session, and the folder that it has for each directory."""

import glob
import os
import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b

from watchd.providers.base import Provider
from watchd.providers.claude.layout import SUBAGENT, head_of
from watchd.providers.parts.files import OutputFile, SessionFiles, files_below
from watchd.providers.rewriting import Relocation, escape, rename_ids

_SUBAGENT_FILE = re.compile(r"/subagents/(?:[^/]+/)*agent-([^/]+)\.jsonl$")
_NAMED_AGENT = re.compile(r"(?<=/agent-)[^/.]+")
_AGENT_FIELD = re.compile(rb'("agentId":\s*")([^"]+)')
_RANDOM_END = re.compile(r"[0-9a-f]{6,}$")
_RESULTS = b"/tool-results/"
# In any home, with spaces or not: from the last slash that begins a word of a JSON string.
_PROJECT_FOLDER = rb"""(?<=[ "'`])(?=/)(?:(?![ '`]/)[^"\\]){0,4096}?/projects/[\w-]+"""
_LONGEST_SLUG = 200
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"


class ClaudeFiles(SessionFiles[Provider]):
    """A session is its transcript and the folder of that name. A move gives subagents new ids."""

    has_project_folders = True
    always_moves = True

    def companions(self, session_id: str) -> Iterator[str]:
        for path in self.provider.files[session_id]:
            stem = path.removesuffix(".jsonl")
            yield from files_below(stem)
            if session_id.startswith(SUBAGENT):
                yield from filter(os.path.isfile, [f"{stem}.meta.json"])
            else:
                yield from _subagents_beside(path, session_id)

    def slot_of(self, path: str) -> str:
        within = path.removeprefix(f"{self.provider.root}/projects/")
        return path if within == path else within.partition("/")[2]

    def relocate(self, session_id: str, move: Relocation, root: str) -> list[OutputFile]:
        outputs = super().relocate(session_id, move, root)
        folder = outputs[0].path.removesuffix(".jsonl")
        found = (_SUBAGENT_FILE.search(path) for path, _ in outputs)
        ids = {each[1]: _new_agent_id(each[1], move) for each in found if each}
        # An id that is a plain word is changed only where it is the whole value of its field.
        mentions = {
            form.format(old): form.format(new)
            for old, new in ids.items()
            for form in (["{}"] if _RANDOM_END.search(old) else [SUBAGENT + "{}"])
        }

        def with_new_ids(path: str, content: Iterable[bytes]) -> OutputFile:
            if path.endswith(".jsonl"):
                content = _pointing_at(folder, content, session_id)
            if path.endswith((".jsonl", ".meta.json")):
                content = rename_ids(_with_agent_ids(content, ids), mentions)
            within = _NAMED_AGENT.sub(lambda x: ids.get(x[0], x[0]), path.removeprefix(folder))
            return OutputFile(folder + within, content)

        return [with_new_ids(*output) for output in outputs]

    def destination(self, path: str, session_id: str, move: Relocation, root: str) -> str:
        within = os.path.relpath(path, os.path.dirname(self.provider.root))
        within = within if self.provider.is_standalone else self.slot_of(path)
        if within.startswith(SUBAGENT):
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


def _new_agent_id(old: str, move: Relocation) -> str:
    """Of the same shape, since Claude Code tells an id from a name by that."""
    if move.seed is None:
        return old
    fresh = blake2b(move.id_for(old).encode()).hexdigest()
    if found := _RANDOM_END.search(old):
        start = max(found.start(), 1)
        return old[:start] + fresh[: len(old) - start]
    return f"{old}-{fresh[:16]}"


def _with_agent_ids(lines: Iterable[bytes], ids: Mapping[str, str]) -> Iterator[bytes]:
    new = {escape(old): escape(each) for old, each in ids.items()}
    return (_AGENT_FIELD.sub(lambda x: x[1] + new.get(x[2], x[2]), line) for line in lines)


def _pointing_at(folder: str, lines: Iterable[bytes], session_id: str) -> Iterator[bytes]:
    """A long tool result is a file in the session's folder, and the model is told its path."""
    old, new = (escape(each) + _RESULTS for each in (f"/{session_id}", folder))
    mention = re.compile(_PROJECT_FOLDER + re.escape(old))
    return (mention.sub(lambda _: new, line) if old in line else line for line in lines)


def _subagents_beside(transcript: str, session_id: str) -> Iterator[str]:
    """Where older versions put them."""
    for path in sorted(glob.glob(f"{glob.escape(os.path.dirname(transcript))}/{SUBAGENT}*.jsonl")):
        with suppress(OSError):
            if any(x.session_id == session_id for x in head_of(path, 3)):
                yield path
