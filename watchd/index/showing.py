"""Sources and rows as they leave the index. All stored text is shown through here."""

import os
import re
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from watchd.index.masking import mask
from watchd.index.queries import Query
from watchd.index.schema import BETWEEN, Row, Source
from watchd.index.view import Json, View
from watchd.index.words import Span
from watchd.model import format_time
from watchd.providers.roster import Session
from watchd.wire import size_of

T = TypeVar("T")

RESULT_BYTES = 30 << 10  # Leaves room in 32 KiB for what goes around the list.
_TITLE_CHARACTERS = 100
_SNIPPET_CHARACTERS = 240
_LEAD_CHARACTERS = 70
_SPANS_CONSIDERED = 20
_SPACE = re.compile(r"\s+")


@dataclass(frozen=True, slots=True)
class Showing:
    view: View
    masks: bool
    #: The caller's session.
    own: Session | None = None

    def text(self, text: str, start: int = 0, length: int | None = None) -> str:
        end = None if length is None else start + length
        return mask(text, start, end) if self.masks else text[start:end]

    def message(self, row: Row, most: int | None = None, start: int = 0) -> Json:
        fields = {"role": row.role, "sequence": row.sequence, "at": format_time(row.at)}
        fields["text"] = self.text(row.text, start, most)
        if row.is_call:
            fields["is_call"] = True
        if most is not None and start + most < len(row.text):
            fields |= {"truncated": True, "next_text_offset": start + most}
        return fields

    def match(self, row: Row, query: Query) -> Json:
        snippet, highlights = self.snippet(row.text, query)
        fields = {"role": row.role, "sequence": row.sequence, "at": format_time(row.at)}
        return fields | {"snippet": snippet, "highlights": highlights}

    def snippet(
        self, text: str, query: Query, length: int = _SNIPPET_CHARACTERS
    ) -> tuple[str, list[Span]]:
        """One line around the best match, and where in it the matches are."""
        spans = list(islice(query.spans(text, self.view), _SPANS_CONSIDERED))
        at = max(spans, key=lambda span: _worth(text, span, spans, length), default=(0, 0))[0]
        start = max(0, min(at - _LEAD_CHARACTERS, len(text) - length))
        start, end = _on_words(text, start, start + length, at)
        line = _SPACE.sub(" ", self.text(text, start, end - start)).strip()
        lead, found = "…" * (start > 0), islice(query.spans(line, self.view), _SPANS_CONSIDERED)
        highlights = [(a + len(lead), b + len(lead)) for a, b in found if a < b]
        return lead + line + "…" * (end < len(text)), highlights

    def source(self, source: Source) -> Json:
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

    def session(self, source: Source) -> Json:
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

    def resume_command(self, source: Source) -> str | None:
        session = self.view.session_of(source)
        return session and session.provider.resume_line(source.parent_id or session.id, source.cwd)

    def title(self, source: Source) -> str | None:
        if source.is_memory:
            return os.path.basename(source.name)
        text = source.given_name or source.title or self._opening(source)
        line = _SPACE.sub(" ", self.text(text, 0, _TITLE_CHARACTERS)).strip()
        return line + "…" * (len(text) > _TITLE_CHARACTERS) or None

    def _opening(self, source: Source) -> str:
        first = f"{BETWEEN} AND role != 'assistant' ORDER BY key LIMIT 1"
        return next((row.text for row in self.view.prose(first, *source.keys(1))), "").strip()


def fitting(items: list[T], room: int | None) -> list[T]:
    """The first that fit, and one in any case."""
    if room is None or size_of(items) <= room:
        return items
    for count, item in enumerate(items):
        if (room := room - size_of(item) - 1) < 0:
            return items[: max(1, count)]
    return items


def _worth(text: str, span: Span, spans: list[Span], length: int) -> tuple[int, int]:
    """A long match is a phrase. After that, the more different words in sight, the better."""
    near = {text[a:b].lower() for a, b in spans if span[0] <= a < span[0] + length * 2 // 3}
    return sum(map(len, near)), span[1] - span[0]


def _on_words(text: str, start: int, end: int, kept: int) -> Span:
    if start and (space := text.find(" ", start, min(kept, start + 20))) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", end - 20, end)) > kept:
        end = space
    return start, min(end, len(text))
