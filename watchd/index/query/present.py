"""Documents as they leave the index, for one viewer. All stored text is shown through here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from watchd.api.history import DocumentFields, DocumentInfo, SessionInfo
from watchd.discovery.registry import SessionRef
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.query.snippets import Snippets, one_line
from watchd.index.storage.schema import BETWEEN, ORDER_OF, Document, Role
from watchd.masking import mask
from watchd.model import State, format_time
from watchd.providers.base import Provider, Unresumable
from watchd.util.colours import Span
from watchd.util.shell import shell_line

_TITLE_CHARACTERS = 100


class Viewer(Protocol):
    """Whoever asks, and what they can see beyond the index. The methods may block."""

    providers: Sequence[Provider]
    masks: bool
    cwd: str | None

    def own_session(self) -> SessionRef | None: ...

    def live_sessions(self) -> Iterable[SessionRef]: ...

    def state_of(self, session: SessionRef) -> State: ...


@dataclass(frozen=True, slots=True)
class Presenter(Snippets):
    """Turns a snapshot's documents and rows into results, masked unless the viewer reveals."""

    snapshot: IndexSnapshot
    viewer: Viewer
    own_session: SessionRef | None

    def text(self, text: str, start: int = 0, end: int | None = None) -> str:
        return mask(text, start, end) if self.viewer.masks else text[start:end]

    def spans(self, query: Query, text: str) -> Iterator[Span]:
        return query.spans(text, self.snapshot)

    def document(self, document: Document) -> DocumentInfo:
        return describe(self.snapshot, document, self.own_session, masks=self.viewer.masks)

    def session(self, document: Document, *, with_state: bool) -> SessionInfo:
        fields = _fields(self.snapshot, document, self.own_session, masks=self.viewer.masks)
        info: SessionInfo = {"session_id": document.name, **fields}
        info["message_count"] = document.messages
        for key in ("cwd", "branch", "model", "input_tokens", "output_tokens"):
            if value := getattr(document, key):
                info[key] = value
        if started_at := format_time(document.started_at):
            info["started_at"] = started_at
        if document.skipped:
            info["skipped_lines"] = document.skipped
        if command := self.resume_command(document):
            info["resume_command"] = command
        if with_state:
            session = self.snapshot.session_of(document)
            info["state"] = self.viewer.state_of(session) if session else State.UNKNOWN
        return info

    def resume_command(self, document: Document) -> str | None:
        if session := self.snapshot.session_of(document):
            with suppress(Unresumable):
                words = session.provider.resume_command(document.parent_id or session.id)
                return shell_line(words, document.cwd)
        return None


def describe(
    snapshot: IndexSnapshot, document: Document, own: SessionRef | None = None, masks: bool = True
) -> DocumentInfo:
    session_id = None if document.is_memory else document.name
    return {"session_id": session_id, **_fields(snapshot, document, own, masks=masks)}


def title_of(snapshot: IndexSnapshot, document: Document, *, masks: bool = True) -> str | None:
    if document.is_memory:
        return os.path.basename(document.name)
    text = document.given_name or document.title or _first_words(snapshot, document)
    line = one_line(mask(text, 0, _TITLE_CHARACTERS) if masks else text[:_TITLE_CHARACTERS])
    return f"{line}…" if len(text) > _TITLE_CHARACTERS else line or None


def _fields(
    snapshot: IndexSnapshot, document: Document, own: SessionRef | None, *, masks: bool
) -> DocumentFields:
    fields: DocumentFields = {
        "provider": document.provider,
        "project": document.project,
        "title": title_of(snapshot, document, masks=masks),
        "updated_at": format_time(document.updated_at or document.written_at or None),
    }
    if document.is_memory:
        fields["path"] = document.name
    if document.parent_id:
        fields["parent_id"] = document.parent_id
    if not document.is_present:
        fields["transcript_gone"] = True
    fields["is_self"] = own is not None and own.id == document.name
    return fields


def _first_words(snapshot: IndexSnapshot, document: Document) -> str:
    """The user's first message, or else the harness's."""
    first = f"{BETWEEN} AND role = ? ORDER BY key LIMIT 1"
    for role in (Role.USER, Role.SYSTEM):
        rows = snapshot.db.prose(first, *document.keys(1), role)
        rows += snapshot.db.prose(f"ordinal NOT NULL AND {first}", *document.keys(1), role)
        if rows:
            return min(rows, key=ORDER_OF).text.strip()
    return ""
