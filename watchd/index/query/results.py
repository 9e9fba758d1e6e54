"""Turning documents and rows into results and snippets. All stored text is shown through here."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Protocol

from watchd.api import history
from watchd.api.history import (
    DocumentInfo,
    MatchInfo,
    MessageInfo,
    SessionInfo,
    SessionLink,
    Titled,
)
from watchd.discovery.registry import SessionRef
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import BETWEEN, ORDER_OF, Document, Role, Row
from watchd.masking import mask
from watchd.model import State, TurnEnd
from watchd.providers.base import Provider
from watchd.providers.parts.resuming import Unresumable
from watchd.providers.peer_message import Unframed, message_id_in, unframed
from watchd.util.colours import Span
from watchd.util.display.shell import shell_line
from watchd.util.display.titles import title_line
from watchd.util.times import format_time

_SNIPPET_CHARACTERS = 240
_LEAD_CHARACTERS = 70
_SPANS_CONSIDERED = 20
_CACHED_CHARACTERS = 8 << 10
# The same sessions recur in lists and searches, and masking reads far beyond a title's end.
_cached_title_line = lru_cache(maxsize=256)(title_line)


class Snippets:
    """Presents rows. It always masks, since a hub holds text that older rules masked."""

    masks = True
    snapshot: IndexSnapshot | None = None

    def text(self, text: str, start: int, end: int | None) -> str:
        return mask(text, start, end) if self.masks else text[start:end]

    def _spans(self, query: Query, text: str) -> list[Span]:
        return list(islice(query.spans(text, self.snapshot), _SPANS_CONSIDERED))

    def message(
        self, row: Row, most: int | None = None, start: int = 0, *, framed: bool = True
    ) -> MessageInfo:
        """A model is given a peer's message ``framed``, since that says whose words they are."""
        text = row.text if framed else _unframed(row).text
        end = None if most is None else start + most
        info = message_with(row, self.text(text, start, end))
        if row.is_call:
            info["is_call"] = True
        if end is not None and end < len(text):
            info["truncated"], info["next_text_offset"] = True, end
        return info

    def match(self, row: Row, query: Query, within: Span | None = None) -> MatchInfo:
        """``within`` is a stretch that was found by its meaning, and is shown whole."""
        length = max(_SNIPPET_CHARACTERS, within[1] - within[0] if within else 0)
        snippet, highlights = self.snippet_of(row, query, length, within)
        return {**_heading(row), "snippet": snippet, "highlights": list(map(list, highlights))}

    def snippet_of(
        self, row: Row, query: Query, length: int, within: Span | None
    ) -> tuple[str, list[Span]]:
        """A peer's message is shown without its framing, unless the match is only in that."""
        text, start, _ = _unframed(row)
        if text == row.text or not (within or self._spans(query, text)):
            return self.snippet(row.text, query, length, within)
        within = within and (max(0, within[0] - start), max(0, within[1] - start))
        return self.snippet(text, query, length, within)

    def snippet(
        self, text: str, query: Query, length: int = _SNIPPET_CHARACTERS, within: Span | None = None
    ) -> tuple[str, list[Span]]:
        """One line around the best match, and where in it the matches are."""
        spans = [within] if within else self._spans(query, text)
        at = max(spans, key=lambda span: _span_score(text, span, spans, length), default=(0, 0))[0]
        start = max(0, min(at - (0 if within else _LEAD_CHARACTERS), len(text) - length))
        start, end = _align_to_words(text, start, start + length, at)
        line = one_line(self.text(text, start, end))
        lead, found = "…" if start else "", self._spans(query, line)
        highlights = [(a + len(lead), b + len(lead)) for a, b in found if a < b]
        return lead + line + ("…" if end < len(text) else ""), highlights


def _unframed(row: Row) -> Unframed:
    return unframed(row.text) if row.role == Role.SYSTEM else Unframed(row.text)


def _heading(row: Row) -> history.MessageHeading:
    fields = history.MessageHeading(role=row.role, sequence=row.sequence, at=format_time(row.at))
    if row.role == Role.SYSTEM and (message_id := message_id_in(row.text)):
        fields["message_id"] = message_id
        if sender := unframed(row.text).sender:
            fields["sender"] = sender
    return {**fields, "kept": True} if row.kept else fields


def message_with(row: Row, text: str) -> MessageInfo:
    return {**_heading(row), "text": text}  # type: ignore[typeddict-item]  # The rest is optional.


def one_line(text: str) -> str:
    return " ".join(text.split())


def _span_score(text: str, span: Span, spans: list[Span], length: int) -> tuple[int, int]:
    """A long match is a phrase. After that, the more different words in sight, the better."""
    near = {text[a:b].lower() for a, b in spans if span[0] <= a < span[0] + length * 2 // 3}
    return sum(map(len, near)), span[1] - span[0]


def _align_to_words(text: str, start: int, end: int, kept: int) -> Span:
    if start and (space := text.find(" ", start, min(kept, start + 20))) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", end - 20, end)) > kept:
        end = space
    return start, min(end, len(text))


class Viewer(Protocol):
    """Whoever asks, and what they can see beyond the index. The methods may block."""

    providers: Sequence[Provider]
    masks: bool
    cwd: str | None

    def own_session(self) -> SessionRef | None: ...

    def live_sessions(self) -> Iterable[SessionRef]: ...

    def state_of(self, session: SessionRef) -> State: ...

    def inferred_end(self, session: SessionRef) -> TurnEnd | None:
        """The end of its last turn, if that has no end record and is over all the same."""


class Presenter(Snippets):
    """Turns a snapshot's documents and rows into results, masked unless the viewer reveals."""

    snapshot: IndexSnapshot

    def __init__(self, snapshot: IndexSnapshot, viewer: Viewer) -> None:
        self.snapshot, self.viewer, self.own_session = snapshot, viewer, viewer.own_session()
        self.masks = viewer.masks

    def document(self, document: Document) -> DocumentInfo:
        return describe(self.snapshot, document, self.own_session, masks=self.masks)

    def session(self, document: Document, *, with_state: bool) -> SessionInfo:
        info: SessionInfo = {**self.document(document), "session_id": document.name}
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

    def link(self, document: Document) -> SessionLink:
        return {"session_id": document.name, **titled(self.snapshot, document, masks=self.masks)}

    def resume_command(self, document: Document) -> str | None:
        if session := self.snapshot.session_of(document):
            with suppress(Unresumable):
                words = session.provider.resuming.command(document.parent_id or session.id)
                return shell_line(words, document.cwd)
        return None


def describe(
    snapshot: IndexSnapshot, document: Document, own: SessionRef | None = None, masks: bool = True
) -> DocumentInfo:
    called = titled(snapshot, document, masks=masks)
    fields: DocumentInfo = {
        "session_id": None if document.is_memory else document.name,
        "provider": document.provider,
        "project": document.project,
        "title": called["title"],
        "updated_at": format_time(document.updated_at or document.written_at or None),
    }
    if "task" in called:
        fields["task"] = called["task"]
    if document.is_memory:
        fields["path"] = document.name
    if document.parent_id:
        fields["parent_id"] = document.parent_id
    if not document.is_present:
        fields["transcript_gone"] = True
    fields["is_self"] = own is not None and own.id == document.name
    return fields


def titled(snapshot: IndexSnapshot, document: Document, *, masks: bool) -> Titled:
    """As in `ps`, a worker's name takes the place of the one in its transcript."""
    if document.is_memory:
        return {"title": os.path.basename(document.name)}
    name = snapshot.registry.workers.name_of(document.name) or document.given_name
    return titled_as(name, snapshot, document, masks=masks)


def titled_as(
    name: str | None, snapshot: IndexSnapshot, document: Document, *, masks: bool
) -> Titled:
    task = _title_line(document.title or _first_words(snapshot, document), masks)
    line = name and _title_line(name, masks)
    return {"title": line, "task": task} if line and task else {"title": line or task}


def _title_line(text: str, masks: bool) -> str | None:
    shorten = _cached_title_line if len(text) <= _CACHED_CHARACTERS else title_line
    return shorten(text, masks=masks)


def _first_words(snapshot: IndexSnapshot, document: Document) -> str:
    """The user's first message, or else the harness's."""
    first = f"{BETWEEN} AND role = ? ORDER BY key LIMIT 1"
    for role in (Role.USER, Role.SYSTEM):
        rows = snapshot.db.prose(first, *document.keys(1), role)
        rows += snapshot.db.prose(f"ordinal NOT NULL AND {first}", *document.keys(1), role)
        if rows:
            return _unframed(min(rows, key=ORDER_OF)).text.strip()
    return ""
