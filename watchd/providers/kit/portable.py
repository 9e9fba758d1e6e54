"""A conversation in ccwatch's own form: all that is kept of a session in an agent's database.

Each line is one entry of the model, with its class's name as ``kind``.
"""

from collections.abc import Iterator
from typing import get_args

import msgspec

from watchd.model import (
    Compaction,
    Delegation,
    Details,
    Message,
    Outcome,
    Prompt,
    ToolCall,
    ToolResult,
    TurnEnd,
    Usage,
)
from watchd.providers.base import Provider
from watchd.providers.kit.decoding import Decoder, parse_object
from watchd.providers.kit.file_provider import FileProvider
from watchd.providers.reading import entries_in
from watchd.util.wire import render

TRANSCRIBED = "transcribed:"

Record = (
    Details | Prompt | Message | ToolCall | ToolResult | Compaction | Usage | TurnEnd | Delegation
)

_KINDS: dict[str, type[Record]] = {kind.__name__: kind for kind in get_args(Record)}


class _Decoder(Decoder[Record]):
    def parse(self, data: bytes) -> Record:
        fields = parse_object(data)
        if (kind := _KINDS.get(str(fields.get("kind")))) is None:
            raise ValueError("No such kind")
        return msgspec.convert(fields, kind)

    def _decode(self, record: Record, at: float | None, part: int, offset: int) -> None:
        self.in_head = False
        if isinstance(record, Details):
            self._learn(**msgspec.structs.asdict(record))
        else:
            self.turns.note(record)


class PortableTranscript(FileProvider):
    """The provider for one such file."""

    decoder = _Decoder

    def __init__(self, path: str, session_id: str, agent: str) -> None:
        self.name = self.title = agent
        super().__init__(path, session_id)

    @property
    def place(self) -> str:
        return TRANSCRIBED + self.root


def transcription_of(provider: Provider, session_id: str) -> Iterator[bytes]:
    """The session in this form. It has no title, so that a later save only appends. Blocks."""
    details = provider.details(session_id)
    yield _line(
        Details(cwd=details.cwd, parent_id=details.parent_id, forked_from=details.forked_from)
    )
    for entry in entries_in(provider.reader(session_id)):
        if isinstance(entry, TurnEnd):
            if entry.outcome is not Outcome.COMPLETED:
                yield _line(TurnEnd(entry.id, entry.at, None, entry.outcome, failure=entry.failure))
        elif isinstance(entry, Record) and not isinstance(entry, Details):
            yield _line(entry)


def _line(record: Record) -> bytes:
    return render({"kind": type(record).__name__, **msgspec.to_builtins(record)}).encode() + b"\n"
