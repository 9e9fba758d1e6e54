"""Which documents a search finds, and in what order. Prose ranks above tool text."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from watchd.api.history import Scope
from watchd.index.query.filters import Filters
from watchd.index.query.queries import Query, Words
from watchd.index.query.ranking import Ranker
from watchd.index.query.recall import Passage, RecallQuery
from watchd.index.semantic.similarity import SemanticQuery
from watchd.index.storage.schema import Role, Table
from watchd.index.storage.tokens import phrase_of, tokens_of
from watchd.util.colours import Span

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


class RankedHits(NamedTuple):
    """The best documents, and whether more have hits."""

    #: By document number, the best first.
    hits: dict[int, Hits]
    has_more: bool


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
    return RankedHits(hits, more)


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
    question = (
        RecallQuery(ranker.snapshot, text, semantic) if _reaches_prose(filters, scope) else None
    )
    is_literal = _LITERAL.search(text)
    leading = ranker if is_literal else replace(ranker, query=Words(phrase_of(tokens)))
    found = by_words(leading, scope, wanted + 1).hits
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
        for document, hits in by_words(ranker, scope, wanted + 1).hits.items():
            found.setdefault(document, hits)
    return RankedHits(dict(list(found.items())[:wanted]), len(found) > wanted)
