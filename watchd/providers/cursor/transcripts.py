"""Agent transcripts: JSON lines whose last may be taken back, and the older plain text."""

import re
import textwrap
from contextlib import closing

from watchd.providers.cursor.chat import Boundary, Chat, ChatRecord
from watchd.providers.cursor.repeats import Repeats, is_mark
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.file_provider import decode_text
from watchd.providers.kit.json_fields import string_at
from watchd.providers.kit.mirrored.copies import Copy, JsonlCopy, Listing
from watchd.providers.kit.readers import foreign_db
from watchd.tail.blobs import open_blob
from watchd.util.wire import Json

_SPEAKER = re.compile(r"^(user|assistant):[ \t]*$", re.MULTILINE)
# Its first line, and the indented or empty ones after it.
_BLOCK = re.compile(r"(?m)^\[(Thinking|Tool call|Tool result)\](.*(?:\n(?:[ \t].*|$))*)")


class JsonlTranscript(JsonlCopy[ChatRecord]):
    """A chat's copy in JSON lines."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        #: By turn, the mark on which the file was seen to end.
        self._seen_marks: dict[str, Boundary] = {}

    def _forget(self) -> None:
        super()._forget()
        self._chat, self._repeats = Chat(), Repeats()

    def _is_provisional(self, line: Json) -> bool:
        return is_mark(line)

    def _take(self, line: Json | None) -> None:
        self._add(self._repeats.release() if line is None else self._repeats.add(line))
        if line is None:
            self._chat.add_damage()

    def _add(self, lines: list[Json]) -> None:
        for line in lines:
            if is_mark(line):
                self._chat.end(_boundary_in(line))
            elif role := string_at(line, "role"):
                self._chat.add(role, dig(line, "message", "content"))
            else:
                self._chat.add_unknown(string_at(line, "type"))

    def _listing(self, provisional: Json | None) -> Listing[ChatRecord]:
        self._add(self._repeats.at_end())
        items = list(self._chat.items)
        if provisional is None or self._repeats.is_holding:
            return Listing(items)
        ending = self._chat.ending(boundary := _boundary_in(provisional))
        assert ending.record is not None
        if self._may_be_an_earlier_turns(boundary):
            return Listing(items, doubted=ending.record)
        self._seen_marks[ending.record.turn_id] = boundary
        return Listing([*items, ending])

    def _may_be_an_earlier_turns(self, boundary: Boundary) -> bool:
        """Some builds write a turn in front of the mark of the one before."""
        earlier = self._chat.unmarked_turn
        if not (earlier and self._chat.is_open):
            return False
        last = self._chat.items[-1].record
        if boundary.status == "success" and last and last.final:
            return False
        return self._seen_marks.get(earlier, boundary) == boundary


def _boundary_in(mark: Json) -> Boundary:
    error = mark.get("error")
    return Boundary(string_at(mark, "status"), text_of(dig(error, "message") or error))


class PlainTranscript(Copy[ChatRecord]):
    """A chat's copy in plain text. Any change has all of it parsed again."""

    def _forget(self) -> None:
        self._version: object = None
        self._listing: Listing[ChatRecord] = Listing(())

    def _catch_up(self) -> Listing[ChatRecord]:
        if (version := foreign_db.stat_keys(self.path)) != self._version:
            with closing(open_blob(self.path)) as blob:
                text = decode_text(blob.read(0, blob.size)).replace("\r\n", "\n")
            self._version, self._listing = version, Listing(_chat_in(text).items)
        return self._listing


def _chat_in(text: str) -> Chat:
    chat, parts = Chat(), _SPEAKER.split(text)
    for role, body in zip(parts[1::2], parts[2::2], strict=True):
        if role == "user":
            chat.add(role, body)
            continue
        first, *rest = _BLOCK.split(body)
        chat.add(role, first)
        for kind, block, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            name, _, lines = block.partition("\n")
            detail = textwrap.dedent(lines).strip()
            if kind == "Tool call":
                chat.add(role, [{"type": "tool_use", "name": name.strip(), "input": detail}])
            elif kind == "Tool result":
                chat.add("tool", [{"type": "tool_result", "result": detail or name.strip()}])
            chat.add(role, after)
    return chat
