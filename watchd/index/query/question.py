"""A question in plain words as weighted terms, each with the rows that hold it."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import apsw

from watchd.index.query import ranking
from watchd.index.query.filters import Filters
from watchd.index.query.queries import AnyOf, pattern_of, terms_of
from watchd.index.query.related_words import Phrase, irregular_forms, related_to, spellings
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import LAST_SEQUENCE, Table
from watchd.index.storage.tokens import PART_START, any_of, is_spaced, phrase_of, tokens_of

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can
    could d did didn do does doesn doing don done for from had has have having he her here hers him
    his how i if in into is isn it its just kind ll m many me much my of on or our ours re s she
    should so some such t than that the their theirs them then there these they this those to too
    type us ve very was wasn we were what when where which while who whom whose why will with would
    you your yours""".split()
)
#: These frame a question more than they name its subject, however rare they are in a small history.
_WEAK_WORDS = frozenset(
    """add added against away because broke bug cause caused causing change changed choose chose
    decide decided down fix fixed fixes get go going got happen happened happens instead issue keep
    made make makes making move moved need needed no not off other out over own problem reason rid
    set switch switched thing time up use used using want way went without wrong""".split()
)
_WEAK_SHARE = 0.4
#: What a related word counts for, against the question's own.
_RELATED_SHARE = 0.6
_MOST_TERMS = 40
_MOST_RELATED = 100
#: A term that so many rows hold has candidates enough without its related words.
_COMMON_ROWS = 2000


class Term(NamedTuple):
    """A word or a phrase of the question."""

    weight: float
    #: By key: 1 for a row that holds the term, and less for one that holds only a related word.
    strengths: dict[int, float]
    #: Finds its own forms in a folded text.
    pattern: re.Pattern[str]
    #: Those of ``strengths``, in order.
    keys: list[int]

    def strength_near(self, key: int, distance: int) -> float:
        """The most that it has in that row's document, so many sequences before or after."""
        first, last = max(key - distance, key & ~LAST_SEQUENCE), key + distance
        near = self.keys[bisect_left(self.keys, first) : bisect_right(self.keys, last)]
        return max(map(self.strengths.__getitem__, near), default=0.0)


class _Wanted(NamedTuple):
    #: What matches it in the full-text table.
    match: str
    forms: list[str]
    share: float = 1.0
    related: Iterable[Phrase] = ()


class Question:
    """A question's terms, each weighted by how rare it is."""

    def __init__(self, snapshot: IndexSnapshot, text: str) -> None:
        self._snapshot, db = snapshot, snapshot.db
        self._rows = db.execute(f"SELECT total(messages) FROM {db.top}.sources").get
        self._stemmer = db.fts5_tokenizer("porter", ["unicode61"])
        self._related_keys: dict[Phrase, list[int]] = {}
        self._shown: list[str] = []
        #: Only those that some row holds.
        self.terms: list[Term] = []
        #: The sum of the weights, also of terms that no row holds.
        self.weight = 0.0
        wanted = {each.match: each for each in (*self._words(text), *_phrases(text))}
        for each in list(wanted.values())[:_MOST_TERMS]:
            self._add(each)
        #: Highlights the terms and their related words.
        self.words = AnyOf(self._shown)

    def _add(self, wanted: _Wanted) -> None:
        keys = self._keys(wanted.match)
        rarity = self._rarity(len(keys))
        strengths: dict[int, float] = {}
        phrases = wanted.related if len(keys) < _COMMON_ROWS else ()
        related = {phrase: self._keys_of_related(phrase) for phrase in phrases}
        # The rarest come last, so a row that holds several has the strength of its rarest.
        for phrase in sorted(filter(related.get, related), key=lambda x: -len(related[x])):
            strength = _RELATED_SHARE * min(1.0, self._rarity(len(related[phrase])) / rarity)
            strengths |= dict.fromkeys(related[phrase], strength)
            self._shown += map(" ".join, spellings(phrase))
        strengths |= dict.fromkeys(keys, 1.0)
        self.weight += (weight := wanted.share * rarity)
        if strengths:
            self.terms.append(Term(weight, strengths, pattern_of(wanted.forms), sorted(strengths)))
            self._shown += wanted.forms

    def _words(self, text: str) -> Iterator[_Wanted]:
        """Each word in all its forms. The parts of an identifier are words too."""
        tokens, parts = tokens_of(text), tokens_of(PART_START.sub(" ", text))
        related = related_to(tokens)
        telling = [each for each in (*tokens, *parts) if each not in _STOP_WORDS] or tokens
        for word in list(dict.fromkeys(x for x in telling if is_spaced(x[0])))[:_MOST_TERMS]:
            forms = self._forms_of(word)
            share = _WEAK_SHARE if word in _WEAK_WORDS or word not in tokens else 1.0
            yield _Wanted(any_of(forms), forms, share, related.get(word, ()))

    def _forms_of(self, word: str) -> list[str]:
        lead = word[: max(3, len(word) - 5)] if word.isalpha() else word
        span = "term >= ? AND term < ?", lead, f"{lead}\U0010ffff"
        near, stem = terms_of(self._snapshot, Table.PROSE, *span), self._stem_of(word)
        regular = [each for each in near if self._stem_of(each) == stem]
        return sorted({word, *regular, *irregular_forms(word)})

    def _stem_of(self, word: str) -> object:
        return self._stemmer(word.encode(), apsw.FTS5_TOKENIZE_QUERY, None, include_offsets=False)

    def _keys_of_related(self, phrase: Phrase) -> list[int]:
        if phrase not in self._related_keys and len(self._related_keys) < _MOST_RELATED:
            self._related_keys[phrase] = self._keys(" OR ".join(map(phrase_of, spellings(phrase))))
        return self._related_keys.get(phrase, [])

    def _keys(self, match: str) -> list[int]:
        return list(ranking.matching_keys(self._snapshot.db, Table.PROSE, match, Filters()))

    def _rarity(self, holders: int) -> float:
        return math.log(1 + (max(self._rows - holders, 0) + 0.5) / (holders + 0.5))


def _phrases(text: str) -> Iterator[_Wanted]:
    tokens = tokens_of(text)
    for is_unspaced, group in groupby(tokens, lambda t: t.isalnum() and not is_spaced(t[0])):
        if is_unspaced:  # Nothing tells where its words end, so each pair stands for one.
            run = list(group)
            for pair in (run[at : at + 2] for at in range(max(1, len(run) - 1))):
                yield _Wanted(phrase_of(pair), ["".join(pair)])
    for word in text.split():  # An identifier or a path says more whole than in parts.
        parts = tokens_of(parted := PART_START.sub("_", word))
        if len(parts) > 1 and re.search(r"\w[_./:-]+\w", parted):
            either = f"{phrase_of(parts)} OR {phrase_of(tokens_of(word))}"
            yield _Wanted(either, [word.strip(".,?!\"'`()")])
