"""A row as a message, or as a snippet around what a query found in it."""

from collections.abc import Iterator
from itertools import islice

from watchd.api.history import MatchInfo, MessageHeading, MessageInfo
from watchd.index.query.queries import Query
from watchd.index.storage.schema import Row
from watchd.masking import mask
from watchd.model import format_time
from watchd.util.colours import Span

_SNIPPET_CHARACTERS = 240
_LEAD_CHARACTERS = 70
_SPANS_CONSIDERED = 20


class Snippets:
    """Presents rows. It always masks, since a hub holds text that older rules masked."""

    __slots__ = ()

    def text(self, text: str, start: int = 0, end: int | None = None) -> str:
        return mask(text, start, end)

    def spans(self, query: Query, text: str) -> Iterator[Span]:
        return query.plain_spans(text)

    def message(self, row: Row, most: int | None = None, start: int = 0) -> MessageInfo:
        end = None if most is None else start + most
        info = message_with(row, self.text(row.text, start, end))
        if row.is_call:
            info["is_call"] = True
        if end is not None and end < len(row.text):
            info["truncated"], info["next_text_offset"] = True, end
        return info

    def match(self, row: Row, query: Query, within: Span | None = None) -> MatchInfo:
        """``within`` is a stretch that was found by its meaning, and is shown whole."""
        length = max(_SNIPPET_CHARACTERS, within[1] - within[0] if within else 0)
        snippet, highlights = self.snippet(row.text, query, length, within)
        return {**_heading(row), "snippet": snippet, "highlights": list(map(list, highlights))}

    def snippet(
        self, text: str, query: Query, length: int = _SNIPPET_CHARACTERS, within: Span | None = None
    ) -> tuple[str, list[Span]]:
        """One line around the best match, and where in it the matches are."""
        spans = [within] if within else list(islice(self.spans(query, text), _SPANS_CONSIDERED))
        at = max(spans, key=lambda span: _span_score(text, span, spans, length), default=(0, 0))[0]
        start = max(0, min(at - (0 if within else _LEAD_CHARACTERS), len(text) - length))
        start, end = _align_to_words(text, start, start + length, at)
        line = one_line(self.text(text, start, end))
        lead, found = "…" * (start > 0), islice(self.spans(query, line), _SPANS_CONSIDERED)
        highlights = [(a + len(lead), b + len(lead)) for a, b in found if a < b]
        return lead + line + "…" * (end < len(text)), highlights


def message_with(row: Row, text: str) -> MessageInfo:
    info = MessageInfo(role=row.role, sequence=row.sequence, at=format_time(row.at), text=text)
    return {**info, "kept": True} if row.kept else info


def _heading(row: Row) -> MessageHeading:
    fields = MessageHeading(role=row.role, sequence=row.sequence, at=format_time(row.at))
    return {**fields, "kept": True} if row.kept else fields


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
