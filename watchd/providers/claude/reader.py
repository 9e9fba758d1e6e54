"""Reading a Claude Code session for the index, where that takes other files than its own."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from watchd.model import Details, Entry, Prompt, ToolResult
from watchd.providers.claude.decoder import ClaudeDecoder
from watchd.providers.claude.layout import meta_file_of
from watchd.providers.claude.notifications import readable
from watchd.providers.claude.records import Record
from watchd.providers.kit.decoding import text_of
from watchd.providers.kit.file_provider import json_in
from watchd.providers.kit.json_fields import string_at
from watchd.providers.kit.readers.jsonl import JsonlReader
from watchd.providers.reading import Located
from watchd.tail.chain import Part
from watchd.tail.marks import Gap
from watchd.tail.records import embedded_json, scrub

_SIDE_QUESTION = "agent-aside_question"
#: The files of side requests, such as `/btw`, which begin with a copy of their parent's records.
_SIDE_REQUESTS = (_SIDE_QUESTION, "agent-acompact", "agent-aprompt_suggestion")
_SAVED_TO = re.compile(r"saved to:? [^\n]*/([\w-]+)/tool-results/(\w[\w.-]*\w)")
_PREVIEW = re.compile(r"\nPreview \(first .*(?=</persisted-output>)", re.DOTALL)
_NOTICE_CHARACTERS = 1000
_MOST_OUTPUT_BYTES = 16 << 20


class ClaudeReader(JsonlReader[Record]):
    """Adds tool output that was saved to a file, and leaves out what a side request copied.

    It also puts notifications into plain words.
    """

    @property
    def details(self) -> Details:
        """Its parent's file names a subagent only in the result of the call that started it."""
        if "/subagents/" not in self._path:
            return super().details
        call_id = string_at(json_in(meta_file_of(self._path)), "toolUseId")
        return replace(super().details, started_by=call_id or None)

    def scan(self) -> tuple[list[Located], bool]:
        located, more = super().scan()
        copied = self._copied_ids if located else frozenset()
        for index, record in enumerate(located):
            if record.record_id in copied:
                details = [entry for entry in record.entries if isinstance(entry, Details)]
                located[index] = replace(record, entries=details)
            elif _has_notice(record.entries):
                located[index] = replace(record, entries=self._complete(record.entries))
            elif Prompt in map(type, record.entries):
                located[index] = replace(record, entries=list(map(self._as_shown, record.entries)))
        return located, more

    def fetch(self, locators: Iterable[bytes]) -> Iterator[Sequence[Entry]]:
        return map(self._complete, super().fetch(locators))

    @property
    def _path(self) -> str:
        return next((path for part in self._parts() for path in part.paths), "")

    @property
    def _session_folder(self) -> str:
        """A subagent shares its parent's."""
        return self._path.rpartition("/subagents/")[0] or self._path.removesuffix(".jsonl")

    @cached_property
    def _copied_ids(self) -> frozenset[str]:
        ids: set[str] = set()
        more = os.path.basename(self._path).startswith(_SIDE_REQUESTS)
        if more and (path := f"{self._session_folder}.jsonl") != self._path:
            parent = JsonlReader(ClaudeDecoder, lambda: [Part(0, (path,))])
            with suppress(Gap, OSError):  # Without a parent, these are the only copies.
                while more:
                    located, more = parent.scan()
                    ids.update(x.record_id for x in located if not x.record_id.startswith("@"))
        return frozenset(ids - {""})

    def _as_shown(self, entry: Entry) -> Entry:
        if not isinstance(entry, Prompt):
            return entry
        if entry.by_user:
            return replace(entry, is_typed=True) if _SIDE_QUESTION in self._path else entry
        return replace(entry, text=readable(entry.text))

    def _complete(self, entries: Sequence[Entry]) -> list[Entry]:
        return [self._whole(x) if isinstance(x, ToolResult) else x for x in entries]

    def _whole(self, result: ToolResult) -> ToolResult:
        """A tool's text can name any path, so only this project's folders are looked into."""
        if not (notice := _notice_in(result)):
            return result
        own = self._session_folder
        for folder in (own, os.path.join(os.path.dirname(own), notice[1])):
            if output := _output_in(os.path.join(folder, "tool-results", notice[2])):
                before, *after = _PREVIEW.split(result.text, maxsplit=1)
                return replace(result, text="\n".join([before, output, *after]))
        return result


def _has_notice(entries: Sequence[Entry]) -> bool:
    for entry in entries:  # noqa: SIM110  # It is asked of every record, and `any` is slower.
        if type(entry) is ToolResult and _notice_in(entry):
            return True
    return False


def _notice_in(result: ToolResult) -> re.Match[str] | None:
    if "/tool-results/" in result.text[:_NOTICE_CHARACTERS]:
        return _SAVED_TO.search(result.text, 0, _NOTICE_CHARACTERS)
    return None


def _output_in(path: str) -> str:
    """Empty if the file is gone or holds no text."""
    data = b""
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode) and path.endswith((".txt", ".json")):
            with open(path, "rb") as file:
                data = file.read(_MOST_OUTPUT_BYTES)
    text = scrub(data.decode(errors="replace"))
    # An MCP tool's result is saved as its content blocks.
    blocks = embedded_json(text) if text.startswith("[") else None
    is_content = isinstance(blocks, list) and all(
        isinstance(block, dict) and block.keys() == {"type", "text"} for block in blocks
    )
    return text_of(blocks) if is_content else text
