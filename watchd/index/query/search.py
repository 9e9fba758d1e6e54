"""A search from its request to its result. Prose ranks above tool text."""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile

from watchd.api.history import MatchInfo, Mode, Scope, Search, SearchHit, SearchResult
from watchd.index.query.anchors import documents_to_search
from watchd.index.query.filters import Filters
from watchd.index.query.queries import Exact, Fuzzy, Query, Substring, Words, validate_query
from watchd.index.query.ranking import Ranker
from watchd.index.query.recall import Passage, RecallQuery
from watchd.index.query.results import Presenter
from watchd.index.query.similarity import SemanticQuery
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage.schema import BETWEEN, LAST_SEQUENCE, Document, Role, Table
from watchd.index.storage.tokens import phrase_of, tokens_of
from watchd.store.anchors import Anchor
from watchd.util.colours import Span
from watchd.util.paging import NextOffset, byte_limit, fit_to_bytes
from watchd.util.projects import project_of
from watchd.util.wire import size_of

_MATCHES_IN_ALL = 30
_MATCHES_AT_LEAST = 3
_OWN_NAMES = ("ccwatch", "search_sessions")
#: Quotes, a prefix, brackets, a digit, a capital inside a word, or the marks in a name or path.
_LITERAL = re.compile(r"""["`*=(){}\[\]<>\d_/\\]|[A-Za-z][A-Z]|\w[.:]+\w|(?<!\S)[-.$@]+\w""")
#: More than in `recall`, since literal hits lead anyway.
_MEANING_SHARE = 1.5
#: A passage is a match only if it scores this share of its session's best.
_SHARE_OF_BEST = 0.6


@dataclass(slots=True)
class Hits:
    """The rows of one document that match."""

    #: Says what to highlight.
    query: Query
    #: The best first.
    keys: dict[Table, list[int]]
    #: By key: the stretch of the text that was found by its meaning.
    spans: dict[int, Span | None] = field(default_factory=dict)
    #: Finds the hits in its tool text too, which is put off until the document is shown.
    in_tools: Ranker | None = None


#: The best documents by number, the best first, and whether more have hits.
RankedHits = tuple[dict[int, Hits], bool]


def _apply_scope(filters: Filters, scope: Scope) -> Filters:
    memory = scope in ("memory", "all") and not filters.role
    return replace(filters, sessions=scope != "memory", memory=memory)


def _reaches_prose(filters: Filters, scope: Scope) -> bool:
    return scope != "tools" and filters.role is not Role.TOOL


def by_words(ranker: Ranker, scope: Scope, wanted: int) -> RankedHits:
    ranker = replace(ranker, filters=_apply_scope(ranker.filters, scope))
    with_tools = scope in ("tools", "all") and ranker.filters.role in (None, Role.TOOL)
    prose: dict[int, list[int]] = {}
    tools: dict[int, list[int]] = {}
    more = False
    if _reaches_prose(ranker.filters, scope):
        prose, more = ranker.best(Table.PROSE, wanted)
    if with_tools and not more:
        tools, more = ranker.best(Table.TOOLS, wanted - len(prose), without=prose.keys())
    hits = {
        document: Hits(ranker.query, {Table.PROSE: keys}, in_tools=ranker if with_tools else None)
        for document, keys in prose.items()
    }
    hits |= {document: Hits(ranker.query, {Table.TOOLS: keys}) for document, keys in tools.items()}
    return hits, more


def by_words_and_meaning(
    ranker: Ranker, scope: Scope, wanted: int, text: str, semantic: SemanticQuery
) -> RankedHits:
    """The mode `hybrid`. No part's order depends on ``wanted``, so pages neither repeat nor skip.

    A model is poor at identifiers, and tool text has no vectors. So where a query is plainly
    meant literally, what ``by_words`` finds comes first, in its own order.
    """
    if not (tokens := tokens_of(text)):
        return by_words(ranker, scope, wanted)
    filters = _apply_scope(ranker.filters, scope)
    with_prose = _reaches_prose(filters, scope)
    question = RecallQuery(ranker.snapshot, text, semantic) if with_prose else None
    is_literal = _LITERAL.search(text)
    leading = ranker if is_literal else replace(ranker, query=Words(phrase_of(tokens)))
    found, _ = by_words(leading, scope, wanted + 1)
    if question and len(found) <= wanted:
        passages: dict[int, list[Passage]] = {}
        for passage in question.passages(filters, _MEANING_SHARE):
            passages.setdefault(passage.row.document_id, []).append(passage)
        for document, own in passages.items():
            if document not in found:
                good = [each for each in own if each.score >= own[0].score * _SHARE_OF_BEST]
                spans = {each.row.key: each.span for each in good}
                found[document] = Hits(question.words, {Table.PROSE: list(spans)}, spans)
    if not is_literal and len(found) <= wanted:
        rest, _ = by_words(ranker, scope, wanted + 1)
        found |= {document: hits for document, hits in rest.items() if document not in found}
    return dict(list(found.items())[:wanted]), len(found) > wanted


def search(
    presenter: Presenter,
    request: Search,
    filters: Filters,
    anchor: Anchor | None,
    embedding: Embedding,
) -> SearchResult:
    snapshot, cwd, end = presenter.snapshot, presenter.viewer.cwd, request.offset + request.limit
    query = query_of(request.query, request.mode)
    filters = _narrow(presenter, request, filters, anchor)
    ranker = Ranker(snapshot, query, filters, cwd and project_of(cwd))
    if request.mode == "hybrid":
        semantic = SemanticQuery(snapshot, embedding, is_required=True)
        text = validate_query(request.query)
        found, has_more = by_words_and_meaning(ranker, request.scope, end, text, semantic)
    else:
        found, has_more = by_words(ranker, request.scope, end)
    chosen = list(found)[request.offset :]
    documents, most = snapshot.documents(chosen), matches_per_session(len(chosen))
    # A hit in a transcript that has just gone has nothing to show, and leaves a hole in the page.
    by_offset: dict[int, SearchHit] = {}
    for offset, number in enumerate(chosen, request.offset):
        if hit := _describe(presenter, documents[number], found[number], request, most):
            by_offset[offset] = {**hit, "provider": filters.provider or hit["provider"]}
    if query.warning:
        snapshot.warnings.append(query.warning)
    sessions = fit_matches(list(by_offset.values()), request)
    left_out = list(by_offset)[len(sessions) :]
    rest: NextOffset = {"next_offset": min(left_out, default=end)} if left_out or has_more else {}
    return {"sessions": sessions, **rest, **snapshot.caveats}


def query_of(text: str, mode: Mode) -> Query:
    text = validate_query(text)
    if mode == "regex":
        from watchd.index.query.regex import regex_or_text  # Only this mode pays for the import.

        return regex_or_text(text)
    if mode == "substring":
        return Substring(text)
    if mode == "exact":
        is_quoted = text.count('"') == 2 and text[0] == text[-1] == '"' and text[1:-1].strip()
        return Exact(text[1:-1] if is_quoted else text)
    if not tokens_of(text):  # Such as `=>`, which the full-text tables do not hold.
        return Substring(text.strip())
    return Fuzzy(text) if mode == "fuzzy" else Words(text)


def matches_per_session(sessions: int) -> int:
    return max(_MATCHES_IN_ALL // max(1, sessions), _MATCHES_AT_LEAST)


def fit_matches(hits: list[SearchHit], request: Search) -> list[SearchHit]:
    """As ``fit_to_bytes``, but a first hit that is too large alone loses some of its matches.

    On a small page, a session's later matches also give way to the first of other sessions.
    """
    max_bytes = byte_limit(request.bounded, request.page_bytes)
    if request.page_bytes:
        excess = size_of(hits) - request.page_bytes
        while excess > 0 and (several := [x["matches"] for x in hits if x["matches"][1:]]):
            excess -= size_of(max(reversed(several), key=len).pop())
    sessions = fit_to_bytes(hits, max_bytes)
    if max_bytes is not None and len(sessions) == 1:
        max_bytes -= size_of({**sessions[0], "matches": []})
        sessions[0]["matches"] = fit_to_bytes(sessions[0]["matches"], max_bytes)
    return sessions


def _narrow(
    presenter: Presenter, request: Search, filters: Filters, anchor: Anchor | None
) -> Filters:
    snapshot = presenter.snapshot
    filters = replace(filters, role=Role(request.role) if request.role else None)
    if own := snapshot.document_of(presenter.own_session):
        without = own.id if request.exclude_current else None
        filters = replace(filters, passed_over=_own_calls(snapshot, own), without=without)
    if request.anchor is not None:
        documents = documents_to_search(snapshot, request.anchor, anchor, filters)
        filters = filters.narrowed_to(documents)
    return filters.for_reading(snapshot)


def _own_calls(snapshot: IndexSnapshot, own: Document) -> tuple[int, ...]:
    """The caller's call that asks for this very search, which would always be found."""
    latest = snapshot.db.tools(f"{BETWEEN} ORDER BY key DESC LIMIT 8", *own.keys())
    pending = list(takewhile(lambda row: row.is_call, sorted(latest, reverse=True)))
    calls = snapshot.fetch_texts(own, pending)
    return tuple(row.key for row in calls if any(name in row.text for name in _OWN_NAMES))


def _describe(
    presenter: Presenter, document: Document, hits: Hits, request: Search, most: int
) -> SearchHit | None:
    if hits.in_tools and not document.is_memory:
        hits.keys[Table.TOOLS] = hits.in_tools.within(Table.TOOLS, document)
    matches: list[MatchInfo] = []
    skipped = max(0, request.match_offset)
    for table, own in hits.keys.items():
        keys, skipped = own[skipped:][: most - len(matches)], max(0, skipped - len(own))
        if keys:
            rows = {row.key: row for row in presenter.snapshot.rows(table, document, keys)}
            found = (key for key in keys if key in rows)
            matches += (presenter.match(rows[k], hits.query, hits.spans.get(k)) for k in found)
    if not matches:
        return None
    count = sum(map(len, hits.keys.values()))
    hit: SearchHit = {**presenter.document(document), "match_count": count, "matches": matches}
    if request.with_sequences:
        hit["sequences"] = sorted(key & LAST_SEQUENCE for own in hits.keys.values() for key in own)
    return hit
