"""A transcript's JSON as it would be in another directory, and under other ids.

Strings are replaced where they stand, so every other byte stays as it was, damage included.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote, unquote
from uuid import UUID

_STRING = re.compile(rb'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*+:)?')
_PATH_STARTS = (b'"/', b'"\\/', b'"file:')
_URL = "file://"
_LONGEST_PATH_BYTES = 32 << 10
_DIRECTORY_KEY = re.compile(rb'"(cwd|workingDirectory)"')
_PATH_KEY = re.compile(rb"(?i)path|file|dir|cwd|root|folder")
# What somebody said, wrote or ran is history, even where it is nothing but a path or an id.
_PROSE_KEY = re.compile(
    rb"(?i)(text|content|message|prompt|thinking|summary|title|description|string|patch|lines"
    rb'|stdout|stderr|output|command|cmd|query)"'
)
# The API refuses thinking that was changed.
_SIGNED = rb'"thinking":\s*"[^"\\]*+(?:\\.[^"\\]*+)*+"|'
_WORD = rb"(?:(?<![0-9A-Za-z])|(?<=\\[nt]))(?:%s)(?![0-9A-Za-z])"
_EMBEDDING_KEY = b'"arguments"'
# An agent tells its model the directory once, and again only if that differs from its own record.
_BRIEFING_STARTS = (b'"<environment_context>', b'"<cwd>', b'"<system-reminder>\\n# Environment')
_BRIEFED_DIRECTORY = re.compile(r"(?m)(<cwd>\n?|working directory: )(/.*?)(?=</cwd>| \(was /|$)")


class Relocation(NamedTuple):
    """A session's move to another directory, perhaps under new ids."""

    old_directory: str
    new_directory: str
    #: False leaves all but the working directory as it is.
    rewrites_paths: bool = True
    #: What new ids are made from, so that a repeat makes the same. None keeps the old ones.
    seed: str | None = None
    at: float = 0.0

    def id_for(self, old: str) -> str:
        if self.seed is None:
            return old
        chance = blake2b(f"{self.seed} {old}".encode(errors="replace"), digest_size=16).digest()
        fresh = UUID(bytes=chance, version=4).hex
        if old[14:15] == "7":  # Agents that use version 7 sort by the time at its start.
            fresh = f"{int(self.at * 1000):012x}7{fresh[13:]}"
        return str(UUID(fresh))

    def path_for(self, path: str) -> str:
        if path.startswith(_URL):
            moved = self.path_for(bare := unquote(path.removeprefix(_URL)))
            return path if moved == bare else _URL + quote(moved, errors="replace")
        if path == self.old_directory:
            return self.new_directory
        if path.startswith(f"{self.old_directory}/"):
            return self.new_directory.rstrip("/") + path.removeprefix(self.old_directory)
        return path


def rewrite_lines(
    lines: Iterable[bytes], move: Relocation, ids: Mapping[str, str]
) -> Iterator[bytes]:
    """``ids`` maps each old one to its new one."""
    return map(_Rewriter(move, ids).rewrite, lines)


def rename_ids(lines: Iterable[bytes], ids: Mapping[str, str]) -> Iterator[bytes]:
    """With new ids for subagents also in text, from which a model takes them to address one."""
    new = {escape(old): escape(each) for old, each in ids.items() if old != each}
    if not new:
        return iter(lines)
    mention = re.compile(_SIGNED + _WORD % b"|".join(map(re.escape, new)))
    return (mention.sub(lambda found: new.get(found[0], found[0]), line) for line in lines)


class _Rewriter:
    def __init__(self, move: Relocation, ids: Mapping[str, str]) -> None:
        self._move, self._given_ids = move, ids
        self._ids = {_encode(old): _encode(new) for old, new in ids.items()}
        #: The last one seen, which is also that of the strings in a list.
        self._key = b""

    def rewrite(self, data: bytes) -> bytes:
        return _STRING.sub(self._rewrite_string, data)

    def _rewrite_string(self, found: re.Match[bytes]) -> bytes:
        string, colon = found.groups()
        try:
            if not colon:
                return self._rewrite_value(string)
            self._key = string
            return self._move_path(string, is_path=True) + colon
        except ValueError:
            return found[0]

    def _rewrite_value(self, string: bytes) -> bytes:
        if self._key == _EMBEDDING_KEY and string.startswith(b'"{'):
            inner = json.loads(string).encode()
            changed = _Rewriter(self._move, self._given_ids).rewrite(inner)
            return string if changed == inner else _encode(changed.decode())
        if string.startswith(_BRIEFING_STARTS):
            told = json.loads(string)
            retold = _BRIEFED_DIRECTORY.sub(lambda x: x[1] + self._move.path_for(x[2]), told)
            return string if retold == told else _encode(retold)
        is_candidate = string.startswith(_PATH_STARTS) or string in self._ids
        if not is_candidate or _PROSE_KEY.search(self._key):
            return string
        is_path = bool(_PATH_KEY.search(self._key))
        return self._ids.get(string) or self._move_path(string, is_path=is_path)

    def _move_path(self, string: bytes, *, is_path: bool) -> bytes:
        """Unless it ``is_path`` for certain, a space in it makes it a sentence."""
        if not string.startswith(_PATH_STARTS) or len(string) > _LONGEST_PATH_BYTES:
            return string
        if not (self._move.rewrites_paths or _DIRECTORY_KEY.fullmatch(self._key)):
            return string
        path = json.loads(string)
        rest = path.removeprefix(self._move.old_directory)
        if "\n" in rest or (" " in rest and not is_path):
            return string
        return string if (moved := self._move.path_for(path)) == path else _encode(moved)


def escape(text: str) -> bytes:
    """As it stands within a JSON string."""
    return _encode(text)[1:-1]


def _encode(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace")
