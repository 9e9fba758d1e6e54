"""Sources and rows as they leave the index. All stored text is shown through here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from watchd.discovery.registry import SessionRef
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.query.snippets import Snippets, one_line
from watchd.index.storage.schema import BETWEEN, ORDER_OF, Document, Role
from watchd.index.storage.tokens import Span
from watchd.masking import mask
from watchd.model import format_time

_TITLE_CHARACTERS = 100


@dataclass(frozen=True, slots=True)
class Presenter(Snippets):
    snapshot: IndexSnapshot
    masks: bool
    #: The caller's session.
    own: SessionRef | None = None

    def text(self, text: str, start: int = 0, length: int | None = None) -> str:
        end = None if length is None else start + length
        return mask(text, start, end) if self.masks else text[start:end]

    def spans(self, query: Query, text: str) -> Iterator[Span]:
        return query.spans(text, self.snapshot)

    def document(self, document: Document) -> Json:
        fields: Json = {
            "session_id": None if document.is_memory else document.name,
            "provider": document.provider,
            "project": document.project,
            "title": self.title(document),
            "updated_at": format_time(document.updated_at or document.written_at or None),
        }
        optional = {
            "path": document.is_memory and document.name,
            "parent_id": document.parent_id,
            "transcript_gone": not document.is_present,
        }
        fields |= {key: value for key, value in optional.items() if value}
        return fields | {"is_self": self.own is not None and self.own.id == document.name}

    def session(self, document: Document) -> Json:
        optional = {
            "cwd": document.cwd,
            "branch": document.branch,
            "model": document.model,
            "started_at": format_time(document.started_at),
            "input_tokens": document.input_tokens,
            "output_tokens": document.output_tokens,
            "skipped_lines": document.skipped,
            "resume_command": self.resume_command(document),
        }
        known = {key: value for key, value in optional.items() if value}
        return self.document(document) | {"message_count": document.messages} | known

    def resume_command(self, document: Document) -> str | None:
        session = self.snapshot.session_of(document)
        return session and session.provider.resuming.line(
            document.parent_id or session.id, document.cwd
        )

    def title(self, document: Document) -> str | None:
        if document.is_memory:
            return os.path.basename(document.name)
        text = document.given_name or document.title or self._opening(document)
        line = one_line(self.text(text, 0, _TITLE_CHARACTERS))
        return line + "…" * (len(text) > _TITLE_CHARACTERS) or None

    def _opening(self, document: Document) -> str:
        """The user's first words, or else the harness's."""
        first = f"{BETWEEN} AND role = ? ORDER BY key LIMIT 1"
        for role in (Role.USER, Role.SYSTEM):
            rows = self.snapshot.prose(first, *document.keys(1), role)
            rows += self.snapshot.prose(f"ordinal NOT NULL AND {first}", *document.keys(1), role)
            if rows:
                return min(rows, key=ORDER_OF).text.strip()
        return ""
