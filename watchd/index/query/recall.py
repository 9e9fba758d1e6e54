"""The passages that best answer a question in plain words.

Any word of it may match, in any form. A reply seldom repeats what it replies to, so a message is
scored together with its neighbours. Where search by meaning is on, the similarity is added.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import apsw

from watchd.api.history import MessageInfo, Recall, RecalledPassage, RecallResult
from watchd.index.query import ranking
from watchd.index.query.filters import Filters
from watchd.index.query.queries import AnyOf, pattern_of, terms_of, validate_query
from watchd.index.query.results import Presenter, message_with
from watchd.index.query.similarity import SemanticQuery, Similarity
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage import schema
from watchd.index.storage.schema import LAST_SEQUENCE, Document, Role, Row, Table, carray
from watchd.index.storage.tokens import any_of, fold, is_spaced, phrase_of, tokens_of
from watchd.util.colours import Span
from watchd.util.paging import byte_limit, fit_to_bytes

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
_MEANING_SHARE = 0.4
_LEAST_SIMILARITY = 0.2  # Of a row that has none of the words. Most unrelated texts lie below it.
_PASSAGE_CHARACTERS, _BRIEF_CHARACTERS = 1200, 300


class Neighbours:
    """Rows by key, and the keys of the rows before and after each."""

    def __init__(self, snapshot: IndexSnapshot) -> None:
        self._db = snapshot.db
        self.rows: dict[int, Row] = {}
        self.earlier: dict[int, int] = {}
        self.later: dict[int, int] = {}

    def add(self, keys: Sequence[int]) -> None:
        """Load those rows and their neighbours. A memory file's passages have none."""
        before: dict[int, int] = {}
        after: dict[int, int] = {}
        db = self._db
        for layer in db.layers if keys else ():
            others = f"FROM {layer}.prose WHERE {db.shown(layer, Table.PROSE)}"
            sql = f"""SELECT value,
                (SELECT max(key) {others} AND key < value AND key > value & ~{LAST_SEQUENCE}),
                (SELECT min(key) {others} AND key > value AND key <= value | {LAST_SEQUENCE})
                FROM carray(?)"""
            for key, earlier, later in db.execute(sql, (carray(keys),)):
                if earlier:
                    before[key] = max(earlier, before.get(key, earlier))
                if later:
                    after[key] = min(later, after.get(key, later))
        wanted = {*keys, *before.values(), *after.values()} - self.rows.keys()
        self.rows |= {row.key: row for row in db.rows(Table.PROSE, wanted)}
        for first, second in (*((b, key) for key, b in before.items()), *after.items()):
            if self.rows[first].role != Role.MEMORY:
                self.later[first], self.earlier[second] = second, first


class _Term(NamedTuple):
    weight: float
    keys: frozenset[int]
    pattern: re.Pattern[str]


class Passage(NamedTuple):
    """A row that may answer a question."""

    score: float
    row: Row
    #: The stretch that is nearest in meaning, if meaning gave more of the score than words.
    span: Span | None


class RecallQuery:
    """A question's terms, each weighted by how rare it is, and the rows that hold them."""

    def __init__(self, snapshot: IndexSnapshot, text: str, semantic: SemanticQuery) -> None:
        self._snapshot, self._semantic = snapshot, semantic
        self._text = validate_query(text, "question")
        semantic.prepare(self._text)
        words: list[str] = []
        rows = snapshot.db.execute(f"SELECT total(messages) FROM {snapshot.db.top}.sources").get
        self._terms = []
        self._whole_weight = 0.0
        for match, forms in list(dict(self._matches(self._text)).items())[:_MOST_TERMS]:
            keys = self._keys(match)
            weight = math.log(1 + (max(rows - len(keys), 0) + 0.5) / (len(keys) + 0.5))
            self._whole_weight += weight
            if keys:
                self._terms.append(_Term(weight, keys, pattern_of(forms)))
                words += forms
        self.words = AnyOf(words)

    def passages(self, filters: Filters, meaning_share: float = _MEANING_SHARE) -> list[Passage]:
        """The best first. Scores are added, not ranks, so a few common words count for little."""
        neighbours = Neighbours(self._snapshot)
        neighbours.add(keys := self._candidates(filters))
        chosen = {*keys, *self._admitted(filters, filter(None, map(neighbours.later.get, keys)))}
        rows = neighbours.rows
        usual = sum(len(row.text) for row in rows.values()) / max(1, len(rows))
        uses = {key: self._uses(row, usual) for key, row in rows.items()}
        near = self._semantic.nearest(self._text, filters)
        neighbours.add(keys := [key for key in near if near[key].similarity >= _LEAST_SIMILARITY])
        uses |= {key: self._uses(rows[key], usual) for key in rows.keys() - uses.keys()}
        near = self._semantic.compare(self._text, rows) if near else {}
        found = []
        for key in chosen.union(keys):
            earlier, own = neighbours.earlier.get(key), near.get(key)
            by_words = self._score(uses, key, earlier, neighbours.later.get(key))
            by_meaning = meaning_share * _similarity(own, near.get(earlier or key)) if own else 0.0
            span = own.span if own and by_meaning > by_words else None
            found.append(Passage(by_words + by_meaning, rows[key], span))
        ties = self._ties(filters, rows)
        return sorted(found, key=lambda p: (p.score, ties[p.row.document_id], -p.row.key))[::-1]

    def message(
        self, passage: Passage, presenter: Presenter, *, brief: bool = False
    ) -> MessageInfo:
        most = _BRIEF_CHARACTERS if brief else _PASSAGE_CHARACTERS
        if len(text := passage.row.text) <= most:
            return presenter.message(passage.row)
        snippet, _ = presenter.snippet(text, self.words, most, passage.span)
        return {**message_with(passage.row, snippet), "truncated": True}

    def _candidates(self, filters: Filters) -> list[int]:
        """The admitted rows whose terms weigh most, however often each is used."""
        rough: dict[int, float] = {}
        for term in self._terms:
            both = {key: rough[key] + term.weight for key in term.keys.intersection(rough)}
            rough |= dict.fromkeys(term.keys, term.weight)
            rough |= both
        weights = sorted(rough.values(), reverse=True)
        # Most filters pass most rows, so the few best are tried before all of them.
        for least in (*weights[2 * _CANDIDATES : 2 * _CANDIDATES + 1], 0.0):
            keys = self._admitted(filters, [key for key, own in rough.items() if own >= least])
            if len(keys) >= _CANDIDATES:
                break
        ties = self._ties(filters, keys)
        keys.sort(
            key=lambda key: (rough[key], ties[key >> schema.SEQUENCE_BITS], key), reverse=True
        )
        return keys[:_CANDIDATES]

    def _admitted(self, filters: Filters, given: Iterable[int]) -> list[int]:
        db, (first, last) = self._snapshot.db, filters.keys
        keys = [key for key in given if first <= key <= last and key & LAST_SEQUENCE]
        if not filters.admits_all:
            documents = self._ties(filters, keys)
            keys = [key for key in keys if key >> schema.SEQUENCE_BITS in documents]
        condition, values = filters.on_rows(Table.PROSE)
        if condition:
            chosen = f"key IN carray(?) AND {condition}", carray(keys), *values
            keys = [key for (key,) in db.select("key", Table.PROSE, *chosen)]
        return keys

    def _ties(self, filters: Filters, keys: Iterable[int]) -> dict[int, tuple[float, str]]:
        """What breaks a tie in score, for each admitted document of those rows."""
        admitted = filters.admitted(
            self._snapshot.db, {key >> schema.SEQUENCE_BITS for key in keys}
        )
        return {number: (updated_at or 0, name) for number, name, _, updated_at in admitted}

    def _matches(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """For each term, what matches it in the full-text table, and how it may be written."""
        stem = self._snapshot.db.fts5_tokenizer("porter", ["unicode61"])

        def stem_of(word: str) -> object:
            return stem(word.encode(), apsw.FTS5_TOKENIZE_QUERY, None, include_offsets=False)

        tokens = tokens_of(text)
        for word in [each for each in tokens if each not in _STOP_WORDS] or tokens:
            if is_spaced(word[0]):
                lead = word[: max(3, len(word) - 5)] if word.isalpha() else word
                span = "term >= ? AND term < ?", lead, f"{lead}\U0010ffff"
                near, own = terms_of(self._snapshot, Table.PROSE, *span), stem_of(word)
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
        return frozenset(ranking.matching_keys(self._snapshot.db, Table.PROSE, match, Filters()))

    def _uses(self, row: Row, usual: float) -> list[float]:
        text = fold(row.text)
        length = 1 - _LENGTH_SHARE + _LENGTH_SHARE * len(row.text) / (usual or 1)
        return [
            max(1, len(term.pattern.findall(text))) / length if row.key in term.keys else 0.0
            for term in self._terms
        ]

    def _score(
        self, uses: dict[int, list[float]], key: int, earlier: int | None, later: int | None
    ) -> float:
        """BM25, as a share of what all the question's terms could give."""
        none = [0.0] * len(self._terms)
        rows = uses.get(key, none), uses.get(earlier or -1, none), uses.get(later or -1, none)
        counts = (a + _EARLIER_SHARE * b + _LATER_SHARE * c for a, b, c in zip(*rows, strict=True))
        score = sum(
            term.weight * count / (count + _SATURATION)
            for term, count in zip(self._terms, counts, strict=True)
        )
        return score and score / self._whole_weight


def _similarity(own: Similarity, earlier: Similarity | None) -> float:
    both = own.similarity + _EARLIER_SHARE * (earlier or own).similarity
    return max(0.0, both / (1 + _EARLIER_SHARE))


def recall(
    presenter: Presenter, request: Recall, filters: Filters, embedding: Embedding
) -> RecallResult:
    snapshot = presenter.snapshot
    query = RecallQuery(snapshot, request.question, SemanticQuery(snapshot, embedding))
    best = query.passages(filters.for_reading(snapshot))[: request.limit]
    documents = snapshot.documents({each.row.document_id for each in best})
    messages = (
        (query.message(each, presenter, brief=request.brief), documents[each.row.document_id])
        for each in best
    )
    found = (_with_origin(message, document, filters) for message, document in messages)
    max_bytes = byte_limit(request.bounded, request.page_bytes)
    result: RecallResult = {"results": fit_to_bytes(found, max_bytes)}
    if left_out := len(best) - len(result["results"]):
        result["left_out"] = left_out
    return {**result, **snapshot.caveats}


def _with_origin(message: MessageInfo, document: Document, filters: Filters) -> RecalledPassage:
    is_memory, name, at = document.is_memory, document.name, message["sequence"]
    check = f"Read {name} from line {at}" if is_memory else f"ccwatch show {name} --around {at}"
    return {
        "source": "memory" if is_memory else "session",
        "session_id": None if is_memory else name,
        "path": name if is_memory else None,
        "provider": filters.provider or document.provider,
        "project": document.project,
        "check": check,
        **message,
    }
