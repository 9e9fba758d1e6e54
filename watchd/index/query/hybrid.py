"""The sessions for a query by its words and its meaning together.

A model is poor at identifiers, and tool text has no vectors. So where a query is plainly meant to
the letter, what the mode words finds comes first, in its own order.
"""

import re
from dataclasses import replace

from watchd.index.query.queries import Words
from watchd.index.query.ranking import Ranker
from watchd.index.query.recall import Passage, RecallQuery
from watchd.index.query.search import Hits, RankedHits, Scope, apply_scope, by_words, reaches_prose
from watchd.index.semantic.similarity import SemanticQuery
from watchd.index.storage.schema import Table
from watchd.index.storage.tokens import phrase_of, tokens_of

#: Quotes, a prefix, brackets, a digit, a capital inside a word, or the joints of a name or path.
_TO_THE_LETTER = re.compile(r"""["`*=(){}\[\]<>\d_/\\]|[A-Za-z][A-Z]|\w[.:]+\w|(?<!\S)[-.$@]+\w""")
#: More than in `recall`, since what is meant to the letter has had its turn.
_MEANING_SHARE = 1.5
#: Of a session's best passage, below which another is no match of its own.
_SHARE_OF_BEST = 0.6


def by_both(
    ranker: Ranker, scope: Scope, wanted: int, text: str, semantic: SemanticQuery
) -> RankedHits:
    """No part's order depends on ``wanted``, so every page is cut from the same list."""
    if not (tokens := tokens_of(text)):
        return by_words(ranker, scope, wanted)
    filters = apply_scope(ranker.filters, scope)
    question = (
        RecallQuery(ranker.snapshot, text, semantic) if reaches_prose(filters, scope) else None
    )
    is_literal = _TO_THE_LETTER.search(text)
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
