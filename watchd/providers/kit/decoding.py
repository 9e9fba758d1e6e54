"""What every decoder has in common. A decoder does no I/O."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from watchd.model import Aside, Details, Entry, Rewind, ToolResult, Unknown, Usage
from watchd.providers.turns import Turns
from watchd.util.times import parse_time
from watchd.util.wire import Json

R = TypeVar("R")

#: Raise it when the decoders yield other text or roles from the same records. Every index then
#: reads its sessions again.
READING = 4

parse_object = msgspec.json.Decoder(Json).decode


class Decoder(ABC, Generic[R]):
    """Is fed one session's records in order, and tells ``turns`` what each of them is."""

    #: A line that bears on background work holds one of these. A decoder with any must pickle.
    job_markers: ClassVar[tuple[bytes, ...]] = ()
    #: The JSON field that ``identity`` comes from. Naming it speeds up the search for a repeat.
    identity_field: ClassVar[bytes] = b""

    def __init__(self) -> None:
        self.turns = Turns()
        self.details = Details()
        #: True until the records that describe the whole session have been fed.
        self.in_head = True
        #: The id that a message in the last record has, or would have. It shows the index that a
        #: message was blanked out, or is none any longer, and was not lost.
        self.record_id = ""
        #: The time of the record that is being decoded.
        self._at: float | None = None

    def parse(self, data: bytes) -> R:
        """One JSON object, for a format that has one a line. Raises ValueError."""
        raise NotImplementedError

    @staticmethod
    def time_of(record: R) -> float | None:
        """By default its field ``at``, if it has one."""
        return getattr(record, "at", None)

    @staticmethod
    def identity(record: R) -> str | None:
        """The id by which to recognise a record that is appended again, if the agent does that."""
        return None

    def starts_turn(self, record: R) -> bool:
        """Whether decoding can begin here, after the head, and get every later turn right."""
        return False

    @abstractmethod
    def _decode(self, record: R, at: float | None, part: int, offset: int) -> None: ...

    def feed(self, record: R, at: float | None, part: int, offset: int) -> list[Entry]:
        self._at, self.turns.latest_at = at, at or self.turns.latest_at
        self._decode(record, at, part, offset)
        return self.turns.take()

    def drop_history(self) -> None:
        """Drop what grows with the session and serves only the index, as to place a rewind."""
        return

    def _learn(self, **facts: object) -> None:
        known = self.details
        for name, value in facts.items():
            if value != getattr(known, name) and value and isinstance(value, str):
                self.details = msgspec.structs.replace(self.details, **{name: value})
        if self.details is not known:
            self.turns.note(self.details)

    def _note_rewind(self, rewind: Rewind | None) -> None:
        if rewind:
            self.turns.note(rewind)

    def _note_unknown(self, kind: str) -> None:
        self.turns.note(Unknown(kind))

    def _note_usage(self, reply_id: str, input_tokens: int, output_tokens: int) -> None:
        if input_tokens or output_tokens:
            self.turns.note(Usage(reply_id, input_tokens, output_tokens))

    def _note_context(self, prompt_id: str, text: str) -> None:
        """The files and the like that came with a prompt, for the index."""
        if text:
            self.turns.note_asides([ToolResult(f"{prompt_id}/context", self._at, text)])


class ObjectDecoder(Decoder[Json]):
    """A decoder whose records are JSON objects with a ``timestamp``, and no promised shape."""

    def parse(self, data: bytes) -> Json:
        return parse_object(data)

    @staticmethod
    def time_of(record: Json) -> float | None:
        return parse_time(record.get("timestamp"))


def unwrap_asides(entries: Sequence[Entry]) -> Sequence[Entry]:
    """For the index, which treats an aside like any other entry."""
    if Aside not in map(type, entries):
        return entries
    return [entry.entry if type(entry) is Aside else entry for entry in entries]


def with_sidecar(own: Details, sidecar: Details) -> Details:
    known = {key: value for key, value in msgspec.structs.asdict(sidecar).items() if value}
    return msgspec.structs.replace(own, **known)


def record_parser(shape: type[R], essential: Mapping[str, str]) -> Callable[[bytes], R]:
    """Decode into ``shape``, leaving out any field whose name a new version uses otherwise.

    ``essential`` gives, for some types, the field without which such a record is unreadable.
    """
    decode = msgspec.json.Decoder(shape).decode

    def fits(name: str, value: object) -> bool:
        try:
            decode(msgspec.json.encode({name: value}))
        except msgspec.ValidationError:
            return False
        return True

    def parse(data: bytes) -> R:
        try:
            return decode(data)
        except msgspec.ValidationError:
            fields = parse_object(data)
            misfits = {name for name, value in fields.items() if not fits(name, value)}
            if essential.get(str(fields.get("type"))) in misfits:
                raise
            fitting = {name: value for name, value in fields.items() if name not in misfits}
            return decode(msgspec.json.encode(fitting))

    return parse


@lru_cache(maxsize=64)
def parse_version(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,9}", text)[:3])


def dig(value: Any, *keys: str) -> Any:
    """A nested field of JSON whose shape nobody promised; None if it is not there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_of(value: Any) -> str:
    """The text in a string or a list of content blocks."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return text_of(value.get("text", value.get("content")))
    return "\n".join(filter(None, map(text_of, value))) if isinstance(value, list) else ""


def count_of(value: Any, *keys: str) -> int:
    total = 0
    for key in keys if isinstance(value, dict) else ():
        # A damaged count must not overflow the index's sums. A time in milliseconds still fits.
        if isinstance(count := value.get(key), int) and 0 <= count < 1 << 44:
            total += count
    return total
