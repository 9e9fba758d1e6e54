"""The passages that best answer a question in plain words.

Any word of it may match, in any form. A reply seldom repeats what it replies to, so a message is
scored together with its neighbours.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import apsw

from watchd.index.filters import Filters
from watchd.index.queries import AnyOf, checked, pattern_of, terms_of
from watchd.index.schema import BETWEEN, LAST_SEQUENCE, SEQUENCE_BITS, Role, Row, Source, Table
from watchd.index.showing import Showing
from watchd.index.view import Json, View
from watchd.index.words import any_of, fold, is_spaced, phrase_of, tokens_of
from watchd.model import format_time

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be been before being both but by can
    could d did do does doing done for from had has have having he her here hers him his how i if in
    into is it its just kind ll m many me much my of on or our ours re s she should so some such t
    than that the their theirs them then there these they this those to too type us ve very was we
    were what when where which while who whom whose why will with would you your yours""".split()
)
_CANDIDATES = 300
_MOST_TERMS = 40
_SATURATION, _LENGTH_SHARE = 1.2, 0.4
_EARLIER_SHARE, _LATER_SHARE = 0.5, 0.2
_PASSAGE_CHARACTERS = 1200


class _Term(NamedTuple):
    weight: float
    keys: frozenset[int]
    pattern: re.Pattern[str]


class Passage(NamedTuple):
    score: float
    row: Row


class Question:
    def __init__(self, view: View, text: str) -> None:
        self._view = view
        self._words: list[str] = []
        rows = view.db.execute(f"SELECT total(messages) FROM {view.db.top}.sources").get
        self._terms = []
        for match, forms in list(dict(self._matches(checked(text, "question"))).items())[
            :_MOST_TERMS
        ]:
            if keys := self._keys(match):
                weight = math.log(1 + (max(rows - len(keys), 0) + 0.5) / (len(keys) + 0.5))
                self._terms.append(_Term(weight, keys, pattern_of(forms)))
                self._words += forms

    def passages(self, filters: Filters, below: int | None = None) -> list[Passage]:
        """The best first. ``below`` is a key."""
        rough: Counter[int] = Counter()
        for term in self._terms:
            rough.update(dict.fromkeys(term.keys, term.weight))
        sources = {key >> SEQUENCE_BITS for key in rough}
        admitted = filters.admitted(self._view.db, sources)
        ties = {number: (updated_at or 0, name) for number, name, _, updated_at in admitted}
        keys = [key for key in rough if key >> SEQUENCE_BITS in ties and key & LAST_SEQUENCE]
        keys.sort(key=lambda key: (rough[key], ties[key >> SEQUENCE_BITS], key), reverse=True)
        keys = [key for key in keys if below is None or key < below][:_CANDIDATES]
        runs = [self._run_around(key) for key in keys]
        rows = {row.key: row for run in runs for row in run}
        earlier = {b.key: a.key for run in runs for a, b in pairwise(run)}
        later = {a: b for b, a in earlier.items()}
        usual = sum(len(row.text) for row in rows.values()) / max(1, len(rows)) or 1.0
        uses = {key: self._uses(row, usual) for key, row in rows.items()}
        found = [
            Passage(self._score(uses, key, earlier.get(key), later.get(key)), rows[key])
            for key in {*keys, *filter(None, map(later.get, keys))}
            if below is None or key < below
        ]
        return sorted(found, key=lambda p: (p.score, ties[p.row.source_id], -p.row.key))[::-1]

    def text_of(self, row: Row, showing: Showing) -> Json:
        if len(row.text) <= _PASSAGE_CHARACTERS:
            return {"text": showing.text(row.text)}
        snippet, _ = showing.snippet(row.text, AnyOf(self._words), _PASSAGE_CHARACTERS)
        return {"text": snippet, "truncated": True}

    def _matches(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """For each term, what matches it in the full-text table, and how it may be written."""
        stem = self._view.db.fts5_tokenizer("porter", ["unicode61"])

        def stem_of(word: str) -> object:
            return stem(word.encode(), apsw.FTS5_TOKENIZE_QUERY, None, include_offsets=False)

        tokens = tokens_of(text)
        for word in [each for each in tokens if each not in _STOP_WORDS] or tokens:
            if is_spaced(word[0]):
                lead = word[: max(3, len(word) - 5)] if word.isalpha() else word
                span = "term >= ? AND term < ?", lead, f"{lead}\U0010ffff"
                near, own = terms_of(self._view, Table.PROSE, *span), stem_of(word)
                forms = sorted({word, *(each for each in near if stem_of(each) == own)})
                yield any_of(forms), forms
        for is_unspaced, group in groupby(tokens, lambda t: t.isalnum() and not is_spaced(t[0])):
            if is_unspaced:  # Nothing tells where its words end, so each pair stands for one.
                run = list(group)
                for pair in (run[at : at + 2] for at in range(max(1, len(run) - 1))):
                    yield phrase_of(pair), ["".join(pair)]
        for word in text.split():  # An identifier or a path says more whole than in parts.
            if len(parts := tokens_of(word)) > 1 and re.search(r"\w[_./:-]+\w", word):
                yield phrase_of(parts), [word.strip(".,?!\"'`()")]

    def _keys(self, match: str) -> frozenset[int]:
        db = self._view.db
        return frozenset(
            key
            for layer in db.layers
            for (key,) in db.execute(
                f"SELECT rowid FROM {layer}.prose_words WHERE prose_words MATCH ? "
                f"AND {db.shown(layer, Table.PROSE, 'rowid')}",
                (match,),
            )
        )

    def _run_around(self, key: int) -> list[Row]:
        """The message before, that one, and the one after."""
        first = key & ~LAST_SEQUENCE
        up_to = self._view.prose(f"{BETWEEN} ORDER BY key DESC LIMIT 2", first + 1, key)
        after = self._view.prose(f"{BETWEEN} ORDER BY key LIMIT 1", key + 1, first + LAST_SEQUENCE)
        run = [*sorted(up_to)[-2:], *sorted(after)[:1]]
        return [row for row in run if row.key == key or row.role != Role.MEMORY]

    def _uses(self, row: Row, usual: float) -> list[float]:
        text, length = fold(row.text), 1 - _LENGTH_SHARE + _LENGTH_SHARE * len(row.text) / usual
        return [
            max(1, len(term.pattern.findall(text))) / length if row.key in term.keys else 0.0
            for term in self._terms
        ]

    def _score(
        self, uses: dict[int, list[float]], key: int, earlier: int | None, later: int | None
    ) -> float:
        none = [0.0] * len(self._terms)
        rows = uses.get(key, none), uses.get(earlier or -1, none), uses.get(later or -1, none)
        counts = (a + _EARLIER_SHARE * b + _LATER_SHARE * c for a, b, c in zip(*rows, strict=True))
        return sum(
            term.weight * count / (count + _SATURATION)
            for term, count in zip(self._terms, counts, strict=True)
        )


def recall(showing: Showing, text: str, filters: Filters, limit: int) -> list[Json]:
    question = Question(showing.view, text)
    best = [each.row for each in question.passages(filters)[:limit]]
    sources = showing.view.sources({row.source_id for row in best})
    return [_origin(sources[row.source_id], row) | question.text_of(row, showing) for row in best]


def _origin(source: Source, row: Row) -> Json:
    is_memory = source.is_memory
    return {
        "source": "memory" if is_memory else "session",
        "session_id": None if is_memory else source.name,
        "sequence": row.sequence,
        "path": source.name if is_memory else None,
        "at": format_time(row.at),
        "role": row.role,
        "provider": source.provider,
        "project": source.project,
        "check": f"Read {source.name} from line {row.sequence}"
        if is_memory
        else f"ccwatch show {source.name} --around {row.sequence}",
    }
