"""A user's query in each mode: what narrows the rows down, and what finds it in a text.

A query is text. It reaches the full-text tables only as quoted tokens, so none is a syntax error.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

from watchd.errors import InvalidArgument
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage import tokens as tokenizer
from watchd.index.storage.schema import Table
from watchd.index.storage.tokens import any_of, fold, is_spaced, phrase_of, tokens_of
from watchd.tail.records import scrub
from watchd.util.colours import Span

MAX_CHARACTERS = 1024
_TERM = re.compile(r'"([^"]+)"|(\S+)')
_MOST_TERMS = 500
_NOTHING = '""'


class Term(NamedTuple):
    """Tokens in a row. If it is open, the last is only a prefix."""

    tokens: tuple[str, ...]
    is_open: bool


class Query:
    """The base of each mode. By itself it matches every row."""

    #: The full-text tables find too much, so each text has to be looked at.
    needs_checking = False
    is_one_phrase = False
    #: Rows that match this too are boosted.
    phrase: str | None = None
    #: So is prose that holds this.
    literal: str | None = None
    warning: str | None = None
    _pattern: re.Pattern[str]
    _whole_words = True
    #: A part of an identifier counts as a whole word.
    _finds_parts = True

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        """What every matching row matches in a full-text table. None if nothing is known."""
        return None

    def spans(self, text: str, snapshot: IndexSnapshot | None) -> Iterator[Span]:
        return tokenizer.unfold_spans(text, self._spans_in(text))

    def count_in(self, text: str, snapshot: IndexSnapshot, most: int) -> int:
        return len(list(islice(self._spans_in(text), most)))

    def _spans_in(self, text: str) -> Iterator[Span]:
        """The spans are those of the folded text."""
        cased = tokenizer.fold_foreign(text)
        folded, at = cased.lower(), 0
        shape = cased if self._finds_parts else folded
        while found := self._pattern.search(folded, at):
            start, end = found.span()
            inside_a_word = self._whole_words and (_joins(shape, start) or _joins(shape, end))
            if inside_a_word or _splits_a_character(folded[end : end + 1]) or start == end:
                at = start + 1
                if at > len(folded):
                    return
            else:
                yield start, (at := end)


class Words(Query):
    """Every word, in any order. Quotes make a phrase, and a final ``*`` a prefix."""

    def __init__(self, text: str) -> None:
        terms = {
            Term(tuple(tokens), word.endswith("*")): None
            for quoted, word in _TERM.findall(text)
            if (tokens := tokens_of(quoted or word))
        }
        self.terms = list(terms)
        self._match = " AND ".join(_match_of(each, is_open) for each, is_open in terms)
        shapes = [_shape_of(each) + (r"[^\W_]*" if is_open else "") for each, is_open in terms]
        self.is_one_phrase = len(terms) == 1 and len(next(iter(terms))[0]) > 1
        if len(terms) > 1:
            self.phrase = phrase_of(tokens := tokens_of(text))
            shapes.append(_shape_of(tokens))
        self._pattern = re.compile("|".join(sorted(shapes, key=len, reverse=True)))
        if re.search(r"[^\w\s]|_", literal := text.strip('"* ')):
            self.literal = literal.lower()

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        return self._match


class Exact(Query):
    """Whole words as written, with their punctuation. Case and the kind of space do not matter."""

    needs_checking = True
    _finds_parts = False

    def __init__(self, text: str) -> None:
        self.text, self._tokens = text, tokens_of(text)
        self._pattern = re.compile(r"\s+".join(map(re.escape, fold(text).split())))

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        return phrase_of(self._tokens) if self._tokens else None


class Substring(Query):
    """The text anywhere, also inside words."""

    needs_checking = True
    _whole_words = False

    def __init__(self, text: str) -> None:
        self.text, self._pattern = text, re.compile(re.escape(fold(text)))
        self._narrowing = cache(partial(_narrowing_for, text))

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        return self._narrowing(snapshot, table)


class AnyOf(Query):
    """Any of some words. It serves only to highlight them."""

    def __init__(self, words: Sequence[str]) -> None:
        self._pattern = pattern_of(words) if words else re.compile("(?!)")


class Fuzzy(Query):
    """Every word, or one that is a typing mistake or two away from it."""

    def __init__(self, text: str) -> None:
        pieces = tokenizer.pieces_of(text)
        self._pieces = list(dict.fromkeys(map(tuple, pieces)))
        self._shown = set(chain.from_iterable(pieces))
        self._pattern = pattern_of(list(self._shown))
        self._matches: dict[Table, str] = {}
        self.phrase = " AND ".join(map(phrase_of, self._pieces))

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        if table not in self._matches:
            terms = terms_of(snapshot, table, "length(term) BETWEEN 2 AND 64")
            groups = []
            for piece in self._pieces:
                near = [piece[0], *_near(piece[0], terms)] if len(piece) == 1 else []
                groups.append(any_of(dict.fromkeys(near)) if near else phrase_of(piece))
                self._shown.update(near)
            self._matches[table] = " AND ".join(groups)
            self._pattern = pattern_of(list(self._shown))
        return self._matches[table]


def validate_query(text: str, name: str = "query") -> str:
    if len(text) > MAX_CHARACTERS:
        raise InvalidArgument(
            f"The {name} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Give only its most telling words."
        )
    if not fold(text := scrub(text.replace("\0", " "))).strip():
        raise InvalidArgument(f"The {name} is empty. If it came from a variable, check that.")
    return text


def _narrowing_for(fragment: str, snapshot: IndexSnapshot, table: Table) -> str | None:
    """For text that may begin and end inside a word."""
    tokens, edges = tokens_of(fragment), tokenizer.separate_words(fragment)
    if not tokens:
        return None
    open_start, open_end = edges[0].isalnum(), edges[-1].isalnum()
    known = tokens[1:] if open_start else tokens
    if len("".join(known)) > (2 if open_end else 0):
        return _match_of(known, open_end)
    if table is Table.PROSE or not tokens[0].isascii():  # Prose is as quick to read as its terms.
        return None
    terms = terms_of(snapshot, table, f"instr(term, ?) LIMIT {_MOST_TERMS}", tokens[0])
    return None if len(terms) >= _MOST_TERMS else any_of(terms) if terms else _NOTHING


def terms_of(snapshot: IndexSnapshot, table: Table, condition: str, *values: str) -> list[str]:
    tables = (f"{layer}_{table}_terms" for layer in snapshot.db.layers)
    selects = (f"SELECT term FROM {each} WHERE {condition}" for each in tables)
    return [term for sql in selects for (term,) in snapshot.db.execute(sql, values)]


def pattern_of(words: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(fold(word)) for word in sorted(words, key=len)[::-1]))


def _near(word: str, terms: list[str]) -> list[str]:
    from rapidfuzz.distance import OSA  # Only this mode pays for the import.
    from rapidfuzz.process import extract

    edits = 0 if len(word) < 3 or word.isdigit() else 1 if len(word) < 7 else 2
    found = extract(fold(word), terms, scorer=OSA.distance, score_cutoff=edits, limit=30)
    return [term for term, _, _ in found]


def _match_of(tokens: Sequence[str], is_open: bool) -> str:
    return f"{phrase_of(tokens)} *" if is_open else phrase_of(tokens)


def _shape_of(tokens: Sequence[str]) -> str:
    return r"[\W_]*".join(re.escape(fold(token)) for token in tokens if token.isalnum())


def _joins(text: str, at: int) -> bool:
    is_inside = 0 < at < len(text) and is_spaced(text[at - 1 : at + 1])
    return is_inside and not tokenizer.PART_START.match(text, at)


def _splits_a_character(following: str) -> bool:
    """Folding takes a Hangul syllable apart, and a kana from its voicing mark."""
    return "\u1160" <= following <= "\u11ff" or "\u3099" <= following <= "\u309a"
