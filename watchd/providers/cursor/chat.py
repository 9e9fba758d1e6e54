"""A chat's messages, from whichever copy, as items. No I/O.

Cursor gives nothing an id. An item is named by its prompt and its rank after that, which every
copy agrees on and no end mark affects.
"""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import msgspec

from watchd.model import Message, Prompt, ToolCall, ToolResult, Unknown
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.json_fields import call_summary, objects_at, string_at
from watchd.providers.kit.mirrored.copies import damage_after, fingerprint
from watchd.providers.kit.readers.snapshots import Item
from watchd.util.times import parse_time
from watchd.util.wire import Json

_HIDDEN = "[REDACTED]"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WHEN_AND_WHERE = re.compile(r"<(timestamp|user_info)>.*?</\1>", re.DOTALL)
_TIMESTAMP = re.compile(
    r"<timestamp>\w+, (?P<month>\w{3})\w* (?P<day>\d\d?), (?P<year>\d{4}),? "
    r"(?P<hour>\d\d?):(?P<minute>\d\d)\s(?P<half>[AP])M "
    r"\(UTC(?:(?P<sign>[+-])(?P<hours>\d\d?)(?::(?P<minutes>\d\d))?)?\)"
)

_Content = Prompt | Message | ToolCall | Unknown


class Boundary(NamedTuple):
    """Where a turn ends. It has no status if only the next prompt shows it."""

    status: str | None = None
    error: str = ""


class ChatRecord(NamedTuple):
    """One step of a chat: the record that the decoder takes."""

    what: _Content | Boundary
    turn_id: str
    #: The results since the last record. Only some copies have any, so they are no items.
    results: tuple[ToolResult, ...] = ()
    #: It is a reply that calls no tool.
    final: bool = False
    model: str = ""
    #: The files, skills and the like that came with a prompt.
    attached: str = ""


class Chat:
    """Is given a chat's messages in order, and makes ``items`` of them."""

    def __init__(self) -> None:
        self.items: list[Item[ChatRecord]] = []
        #: The turn before the last, if it has no end mark.
        self.unmarked_turn: str | None = None
        self._prompts = 0
        self._turn_id = "0"
        self._ranks: Counter[type] = Counter()
        self._is_open = False
        self._call_ids: dict[str, str] = {}
        self._results: list[ToolResult] = []

    def add(self, role: str, content: Any, model: str = "") -> None:
        blocks = _blocks_in(content)
        if role == "user":
            self._add_prompt("\n".join(filter(None, map(_text_in, blocks))))
        elif role == "assistant":
            self._add_reply(blocks, model)
        elif role not in ("system", "tool"):
            self.add_unknown(role)
        for block in blocks:
            if block.get("type") in ("tool-result", "tool_result"):
                self._add_result(block)

    @property
    def is_open(self) -> bool:
        return self._is_open

    def add_unknown(self, kind: str) -> None:
        self._append(self._next_id(Unknown), Unknown(kind or "(no type)"))

    def add_damage(self) -> None:
        self.items.append(damage_after(self.items))

    def end(self, boundary: Boundary) -> None:
        self.items.append(self.ending(boundary))
        self._results, self._is_open = [], False

    def ending(self, boundary: Boundary) -> Item[ChatRecord]:
        record = ChatRecord(boundary, self._turn_id, tuple(self._results))
        return Item(f"{self._turn_id}/end{self._ranks.total()}", record, provisional=True)

    def _add_prompt(self, text: str) -> None:
        before, tag, query = text.partition("<user_query>")
        if not tag and (not text.strip() or "<user_info>" in text):
            return
        prompt = (query.rsplit("</user_query>", 1)[0] if tag else text).strip()
        self.unmarked_turn = self._turn_id if self._is_open else None
        if self._is_open:
            self.end(Boundary())
        self._prompts += 1
        self._turn_id = f"{self._prompts}-{fingerprint(prompt)}"
        self._ranks, self._call_ids, self._is_open = Counter(), {}, True
        attached = _WHEN_AND_WHERE.sub("", before).strip() if tag else ""
        asked = Prompt(self._turn_id, _time_in(before), prompt)
        self._append(self._turn_id, asked, attached=attached)

    def _add_reply(self, blocks: list[Json], model: str) -> None:
        final = not any(map(_is_call, blocks))
        for block in blocks:
            if _is_call(block):
                self._add_call(block, model)
            elif text := _visible(_text_in(block)):
                key, self._is_open = f"{self._next_id(Message)}-{fingerprint(text)}", True
                self._append(key, Message(key, None, text, self._turn_id), model, final=final)

    def _add_call(self, block: Json, model: str) -> None:
        key, self._is_open = self._next_id(ToolCall), True
        name = string_at(block, "name") or string_at(block, "toolName")
        given = block.get("input", block.get("args"))
        self._call_ids[string_at(block, "toolCallId") or string_at(block, "id")] = key
        self._append(key, ToolCall(key, None, name, given, call_summary(given) or name), model)

    def _add_result(self, block: Json) -> None:
        theirs = string_at(block, "toolCallId") or string_at(block, "tool_use_id")
        result = block.get("result", block.get("content")) or ""
        text = text_of(result) or (msgspec.json.encode(result).decode() if result else "")
        key = self._call_ids.pop(theirs, None) or self._next_id(ToolResult)
        failed = bool(block.get("isError") or block.get("is_error"))
        self._results.append(ToolResult(key, None, text, failed))

    def _next_id(self, kind: type) -> str:
        self._ranks[kind] += 1
        return f"{self._turn_id}/{kind.__name__}{self._ranks[kind]}"

    def _append(
        self, key: str, what: _Content, model: str = "", *, final: bool = False, attached: str = ""
    ) -> None:
        record = ChatRecord(what, self._turn_id, tuple(self._results), final, model, attached)
        self.items.append(Item(key, record))
        self._results = []


def _blocks_in(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects_at(content)


def _is_call(block: Json) -> bool:
    return block.get("type") in ("tool_use", "tool-call")


def _text_in(block: Json) -> str:
    return string_at(block, "text") if block.get("type") == "text" else ""


def _visible(text: str) -> str:
    text = text.strip()
    while text.endswith(_HIDDEN):
        text = text.removesuffix(_HIDDEN).rstrip()
    return text


def asked_in(line: Json) -> tuple[str, float | None] | None:
    """The text and the time of a line that is the user's."""
    if line.get("role") != "user":
        return None
    text = "\n".join(map(_text_in, _blocks_in(dig(line, "message", "content"))))
    return text, _time_in(text.partition("<user_query>")[0])


def _time_in(text: str) -> float | None:
    if said := _TIMESTAMP.search(text):
        shift = timedelta(hours=int(said["hours"] or 0), minutes=int(said["minutes"] or 0))
        hour = int(said["hour"]) % 12 + (12 if said["half"] == "P" else 0)
        with suppress(ValueError, OverflowError):
            day = int(said["year"]), _MONTHS.index(said["month"]) + 1, int(said["day"])
            zone = timezone(-shift if said["sign"] == "-" else shift)
            return parse_time(datetime(*day, hour, int(said["minute"]), tzinfo=zone).timestamp())
    return None
