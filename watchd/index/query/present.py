"""Sources and rows as they leave the index. All stored text is shown through here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from watchd.discovery.registry import SessionRef
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.query.snippets import Snippets, one_line
from watchd.index.storage.schema import BETWEEN, ORDER_OF, Document, Role
from watchd.index.storage.tokens import Span
from watchd.masking import mask
from watchd.model import format_time
from watchd.util.result_size import result_bytes
from watchd.util.wire import size_of

T = TypeVar("T")

_AROUND_BYTES = 2 << 10
_TITLE_CHARACTERS = 100


@dataclass(frozen=True, slots=True)
class Presenter(Snippets):
    view: IndexSnapshot
    masks: bool
    #: The caller's session.
    own: SessionRef | None = None

    def text(self, text: str, start: int = 0, length: int | None = None) -> str:
        end = None if length is None else start + length
        return mask(text, start, end) if self.masks else text[start:end]

    def spans(self, query: Query, text: str) -> Iterator[Span]:
        return query.spans(text, self.view)

    def source(self, source: Document) -> Json:
        fields: Json = {
            "session_id": None if source.is_memory else source.name,
            "provider": source.provider,
            "project": source.project,
            "title": self.title(source),
            "updated_at": format_time(source.updated_at or source.written_at or None),
        }
        optional = {
            "path": source.is_memory and source.name,
            "parent_id": source.parent_id,
            "transcript_gone": not source.is_present,
        }
        fields |= {key: value for key, value in optional.items() if value}
        return fields | {"is_self": self.own is not None and self.own.id == source.name}

    def session(self, source: Document) -> Json:
        optional = {
            "cwd": source.cwd,
            "branch": source.branch,
            "model": source.model,
            "started_at": format_time(source.started_at),
            "input_tokens": source.input_tokens,
            "output_tokens": source.output_tokens,
            "skipped_lines": source.skipped,
            "resume_command": self.resume_command(source),
        }
        known = {key: value for key, value in optional.items() if value}
        return self.source(source) | {"message_count": source.messages} | known

    def resume_command(self, source: Document) -> str | None:
        session = self.view.session_of(source)
        return session and session.provider.resume_line(source.parent_id or session.id, source.cwd)

    def title(self, source: Document) -> str | None:
        if source.is_memory:
            return os.path.basename(source.name)
        text = source.given_name or source.title or self._opening(source)
        line = one_line(self.text(text, 0, _TITLE_CHARACTERS))
        return line + "…" * (len(text) > _TITLE_CHARACTERS) or None

    def _opening(self, source: Document) -> str:
        """The user's first words, or else the harness's."""
        first = f"{BETWEEN} AND role = ? ORDER BY key LIMIT 1"
        for role in (Role.USER, Role.SYSTEM):
            rows = self.view.prose(first, *source.keys(1), role)
            rows += self.view.prose(f"ordinal NOT NULL AND {first}", *source.keys(1), role)
            if rows:
                return min(rows, key=ORDER_OF).text.strip()
        return ""


def list_bytes() -> int:
    """The room for a result's list, beside what goes around it."""
    return result_bytes() - _AROUND_BYTES


def fit_to_bytes(items: list[T], room: int | None) -> list[T]:
    """The first that fit, and one in any case."""
    if room is None or size_of(items) <= room:
        return items
    for count, item in enumerate(items):
        if (room := room - size_of(item) - 1) < 0:
            return items[: max(1, count)]
    return items
