"""Texts and queries as PostgreSQL's full-text values, split exactly as the local index does.

PostgreSQL's own parser is not used. A token holds only letters and digits, so quotes make it safe.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

from watchd.index.query.queries import Term
from watchd.index.storage.tokens import tokens_of

_TOKEN_CHARACTERS = 200
_LAST_POSITION, _POSITIONS_OF_ONE = 16_383, 255
_VECTOR_BYTES = 900_000
_OVERHEAD_BYTES = 4
#: Stands for all the words of a text that has too many. No token has this character.
_ANYTHING = "'_'"


def vector_of(text: str) -> tuple[str, str | None]:
    """A tsvector, and the tokens in order if it has no room for their positions."""
    tokens = [token[:_TOKEN_CHARACTERS] for token in tokens_of(text, with_parts=True)]
    positions: defaultdict[str, list[str]] = defaultdict(list)
    if len(tokens) < _LAST_POSITION:
        for position, token in enumerate(tokens, 1):
            positions[token].append(str(position))
    fits = max(map(len, positions.values()), default=len(tokens)) <= _POSITIONS_OF_ONE
    vector = " ".join([f"'{token}':{','.join(at)}" for token, at in positions.items()])
    if fits and len(vector.encode()) + _OVERHEAD_BYTES * len(positions) < _VECTOR_BYTES:
        return vector, None
    vector = " ".join([f"'{token}'" for token in set(tokens)])
    is_too_long = len(vector.encode()) + _OVERHEAD_BYTES * vector.count(" ") > _VECTOR_BYTES
    return _ANYTHING if is_too_long else vector, f" {' '.join(tokens)} "


class TextQuery(NamedTuple):
    """One query in the forms that the two kinds of row need."""

    #: Every token, in any order, for the index.
    every: str
    exactly: str
    #: For LIKE, on rows that overflow.
    patterns: list[str]
    #: Rows that have all the tokens in the query's order are lifted.
    in_order: str

    @classmethod
    def of(cls, terms: Sequence[Term]) -> Self:
        cut = [([token[:_TOKEN_CHARACTERS] for token in x.tokens], x.is_open) for x in terms]
        quoted = [[f"'{token}'" for token in tokens] for tokens, _ in cut]
        for term, (_, is_open) in zip(quoted, cut, strict=True):
            term[-1] += ":*" if is_open else ""
        lexemes = [lexeme for term in quoted for lexeme in term]
        return cls(
            f"({' & '.join(dict.fromkeys(lexemes))}) | {_ANYTHING}",
            " & ".join(f"({' <-> '.join(term)})" for term in quoted),
            [f"% {' '.join(tokens)}{'' if is_open else ' '}%" for tokens, is_open in cut],
            " <-> ".join(lexemes),
        )
