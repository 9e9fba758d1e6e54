"""The rows of one table that match a query, with their scores."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec

from watchd.index.query.filters import Filters, KeyRange
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage import schema
from watchd.index.storage.schema import SEQUENCE_BITS, Db, Document, Row, Table, carray

#: Of more matching rows than this, only those of the most boosted documents are scored.
SCORED_ROWS = 1000
#: One more than a page usually has, which tells whether there is another.
_SCORED_DOCUMENTS = 11
_READ_ROWS = 200
_PHRASE_BOOST, _LITERAL_BOOST = 2.0, 1.0
_RECENCY_BOOST, _PROJECT_BOOST, _COUNT_BOOST = 0.3, 0.3, 0.02
_HALF_BOOST_SECONDS = 30 * 86400
_MOST_USES = 8
_USUAL_CHARACTERS = 1000
_CUT_SHORT = (
    "The scan ran out of time before the oldest sessions. Narrow it by project, date or scope."
)


#: By key.
Scores = dict[int, float]
#: By the number of their document.
Keys = dict[int, list[int]]
#: For each document that the filters admit: its boost, and its name to break a tie.
Boosts = dict[int, tuple[float, str]]


@dataclass(slots=True)
class Ranker:
    """Finds and scores a query's rows. Only the documents that a page reaches are scored."""

    snapshot: IndexSnapshot
    query: Query
    filters: Filters
    #: The caller's project, whose sessions are boosted.
    project: str | None

    def best(self, table: Table, wanted: int, without: Collection[int] = ()) -> tuple[Keys, bool]:
        """The matching keys of each of the best documents, and whether more documents have any."""
        match = self.query.narrowing(self.snapshot, table)
        candidates = _by_document(self._keys(table, match))
        boosts = self._boosts(candidates.keys() - without)
        phrase = self.query.phrase
        with_phrase = set(() if phrase is None else self._keys(table, phrase))
        holders = {key >> SEQUENCE_BITS for key in with_phrase}
        queue = sorted(boosts, key=boosts.__getitem__)
        queue.sort(key=holders.__contains__)
        hits: Keys = {}
        # Tiers do not depend on how many are wanted, so every page is cut from the same order.
        while queue and len(hits) <= wanted and not self._is_out_of_time():
            scores = self._tier(table, match, queue, candidates)
            hits |= self._rank(table, scores, with_phrase, boosts)
        return dict(islice(hits.items(), wanted)), len(hits) > wanted

    def _rank(self, table: Table, scores: Scores, with_phrase: set[int], boosts: Boosts) -> Keys:
        top = max(scores.values(), default=1.0)
        with_literal = self._literal_in(table, scores)
        for keys, boost in ((with_phrase, _PHRASE_BOOST), (with_literal, _LITERAL_BOOST)):
            for key in keys & scores.keys():
                scores[key] += boost * top
        hits: dict[int, list[int]] = defaultdict(list)
        for key in sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True):
            hits[key >> SEQUENCE_BITS].append(key)

        def rank(document: int) -> tuple[float, str]:
            own, (boost, name) = hits[document], boosts[document]
            return session_score(scores[own[0]] / top, len(own), boost), name

        return {document: hits[document] for document in sorted(hits, key=rank, reverse=True)}

    def documents(self, table: Table) -> Collection[int]:
        """The numbers of the documents that may have a hit."""
        keys = self._keys(table, self.query.narrowing(self.snapshot, table))
        return self._boosts(_by_document(keys)).keys()

    def within(self, table: Table, document: Document) -> list[int]:
        """One document's matching keys, the latest first. Scoring them would cost much."""
        keys = self._keys(table, self.query.narrowing(self.snapshot, table), document.keys())
        if self.query.needs_checking:
            keys = [key for key, _ in self._read(table, keys)]
        return sorted(keys, reverse=True)

    def _keys(self, table: Table, match: str | None, span: KeyRange | None = None) -> list[int]:
        return sorted(matching_keys(self.snapshot.db, table, match, self.filters, span))

    def _boosts(self, ids: Collection[int]) -> Boosts:
        now, own = time.time(), self.project or ""
        return {
            document: (boost_of(project == own, now - (updated_at or 0)), name)
            for document, name, project, updated_at in self.filters.admitted(self.snapshot.db, ids)
        }

    def _literal_in(self, table: Table, keys: Collection[int]) -> set[int]:
        if self.query.literal is None or table is not Table.PROSE:
            return set()
        holds = "key IN carray(?) AND instr(lower(text), ?)", carray(keys), self.query.literal
        return {key for (key,) in self.snapshot.db.select("key", table, *holds)}

    def _tier(self, table: Table, match: str | None, queue: list[int], candidates: Keys) -> Scores:
        """Scores by key, from the end of the queue, until there are enough rows and documents."""
        scores: Scores = {}
        # To score a phrase, the full-text table would go through all its uses twice more.
        reads = self.query.needs_checking or (self.query.is_one_phrase and table is Table.PROSE)
        enough, documents = _READ_ROWS if reads else SCORED_ROWS, _SCORED_DOCUMENTS
        while queue and (documents > 0 or len(scores) < enough) and not self._is_out_of_time():
            ids = _take(queue, candidates, enough, documents)
            keys = [key for document in ids for key in candidates[document]]
            found = dict(self._read(table, keys) if reads else self._score(table, match, ids))
            documents -= len({key >> SEQUENCE_BITS for key in found})
            scores |= found
        return scores

    def _score(
        self, table: Table, match: str | None, ids: list[int]
    ) -> Iterator[tuple[int, float]]:
        span = min(ids) << SEQUENCE_BITS, (max(ids) + 1) << SEQUENCE_BITS
        for layer in (db := self.snapshot.db).layers:
            key, clauses, values = _clauses(db, layer, table, match, self.filters)
            sql = f"""SELECT {key}, -bm25({table}_words) {clauses}
                      AND {key} >> {SEQUENCE_BITS} IN carray(?)"""
            rows: list[Any] = db.execute(sql, (*values, *span, carray(ids))).fetchall()
            # Each layer has statistics of its own, so only shares of its best can be compared.
            if rows and len(db.layers) > 1:
                top = max(score for _, score in rows)
                rows = [(key, score / top) for key, score in rows]
            yield from rows

    def _read(self, table: Table, keys: list[int]) -> Iterator[tuple[int, float]]:
        """BM25 for one term, whose rarity is the same in every text."""
        at_least = 0 if self.query.needs_checking else 1
        for row in self._rows(table, keys):
            if self._is_out_of_time():
                return
            if uses := max(at_least, self.query.count_in(row.text, self.snapshot, _MOST_USES)):
                length = 0.25 + 0.75 * len(row.text) / _USUAL_CHARACTERS
                yield row.key, uses / (uses + 1.2 * length)

    def _rows(self, table: Table, keys: list[int]) -> Iterator[Row]:
        for start in range(0, len(keys), _READ_ROWS):
            some = keys[start : start + _READ_ROWS]
            if table is Table.PROSE:
                yield from self.snapshot.db.rows(Table.PROSE, some)
                continue
            own = _by_document(sorted(some))
            for number, document in self.snapshot.documents(own).items():
                yield from self.snapshot.rows(table, document, own[number])

    def _is_out_of_time(self) -> bool:
        if spent := self.snapshot.budget.is_spent():
            self.snapshot.incomplete[:] = dict.fromkeys([*self.snapshot.incomplete, _CUT_SHORT])
        return spent


def matching_keys(
    db: Db, table: Table, match: str | None, filters: Filters, span: KeyRange | None = None
) -> Iterator[int]:
    """One array is much quicker to get than as many rows."""
    for layer in db.layers:
        key, clauses, values = _clauses(db, layer, table, match, filters)
        sql = f"SELECT json_group_array({key}) {clauses}"
        yield from msgspec.json.decode(db.execute(sql, (*values, *(span or filters.keys))).get)


def _clauses(
    db: Db, layer: str, table: Table, match: str | None, filters: Filters
) -> tuple[str, str, list[Any]]:
    """The column with the key, FROM and WHERE, and their values but for a final range of keys."""
    condition, values = filters.on_rows(table)
    key, tables, where = "key", f"{layer}.{table}", "? IS NULL"
    if match is not None:
        key, where = f"{table}_words.rowid", f"{table}_words MATCH ?"
        tables += f"_words CROSS JOIN {tables} ON key = {key}" if condition else "_words"
    passed_over = [f"+{key} != {each}" for each in filters.passed_over]
    parts = where, db.shown(layer, table, key), condition or "1", *passed_over
    where = " AND ".join([*parts, f"{key} BETWEEN ? AND ?"])
    return key, f"FROM {tables} WHERE {where}", [match, *values]


def boost_of(is_own_project: bool, age: float) -> float:
    recency = _HALF_BOOST_SECONDS / (_HALF_BOOST_SECONDS + abs(age))
    return 1 + (_PROJECT_BOOST if is_own_project else 0) + _RECENCY_BOOST * recency


def session_score(share_of_best: float, hits: int, boost: float) -> float:
    return (share_of_best + _COUNT_BOOST * math.log(hits)) * boost


def _by_document(keys: list[int]) -> Keys:
    """``keys`` are in order."""
    groups, start = {}, 0
    while start < len(keys):
        end = bisect_right(keys, keys[start] | schema.LAST_SEQUENCE, start)
        groups[keys[start] >> SEQUENCE_BITS], start = keys[start:end], end
    return groups


def _take(queue: list[int], candidates: Keys, rows: int, documents: int) -> list[int]:
    """Pop documents from the queue until there are that many rows and documents."""
    taken: list[int] = []
    while queue and (rows > 0 or len(taken) < documents):
        taken.append(queue.pop())
        rows -= len(candidates[taken[-1]])
    return taken
