"""The rows of one table that match a query, with their scores."""

import math
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import msgspec

from watchd.index.query.filters import Filters
from watchd.index.query.queries import Query
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import LAST_SEQUENCE, SEQUENCE_BITS, Document, Row, Table, carray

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


#: A key and its score.
Scored = tuple[int, float]
#: By the number of their document.
Keys = dict[int, list[int]]


@dataclass(slots=True)
class Ranker:
    """Finds and scores a query's rows. Only the documents that a page reaches are scored."""

    snapshot: IndexSnapshot
    query: Query
    filters: Filters
    #: The caller's project, whose sessions are boosted.
    project: str | None

    def best(
        self, table: Table, wanted: int, without: Collection[int] = ()
    ) -> tuple[dict[int, list[int]], bool]:
        """The matching keys of each of the best documents, and whether more documents have any."""
        match = self.query.narrowing(self.snapshot, table)
        candidates = _by_document(self._keys(table, match, self.filters.keys))
        boosts = self._boosts(candidates.keys() - without)
        with_phrase = self._with_phrase(table)
        holders = {key >> SEQUENCE_BITS for key in with_phrase}
        queue = sorted(boosts, key=boosts.__getitem__)
        queue.sort(key=holders.__contains__)
        hits: Keys = {}
        # Tiers do not depend on how many are wanted, so every page is cut from the same order.
        while queue and len(hits) <= wanted and not self._is_out_of_time():
            hits |= self._rank(
                table, self._tier(table, match, queue, candidates), with_phrase, boosts
            )
        return dict(islice(hits.items(), wanted)), len(hits) > wanted

    def _rank(
        self,
        table: Table,
        scores: dict[int, float],
        with_phrase: set[int],
        boosts: dict[int, tuple[float, str]],
    ) -> Keys:
        top = max(scores.values(), default=1.0)
        for keys, boost in (
            (with_phrase, _PHRASE_BOOST),
            (self._literal_in(table, scores), _LITERAL_BOOST),
        ):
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
        keys = self._keys(table, self.query.narrowing(self.snapshot, table), self.filters.keys)
        return self._boosts(_by_document(keys)).keys()

    def within(self, table: Table, document: Document) -> list[int]:
        """One document's matching keys, the latest first. Scoring them would cost much."""
        keys = self._keys(table, self.query.narrowing(self.snapshot, table), document.keys())
        if self.query.needs_checking:
            keys = [key for key, _ in self._read(table, keys)]
        return sorted(keys, reverse=True)

    def _keys(self, table: Table, match: str | None, span: tuple[int, int]) -> list[int]:
        """The matching keys, in order. One array is much quicker to get than as many rows."""
        arrays = self._select("json_group_array({key})", table, match, span)
        return sorted(chain.from_iterable(msgspec.json.decode(array) for (array,) in arrays))

    def _boosts(self, ids: Collection[int]) -> dict[int, tuple[float, str]]:
        """For each document that the filters admit: its boost, and its name to break a tie."""
        now, own = time.time(), self.project or ""
        return {
            document: (boost_of(project == own, now - (updated_at or 0)), name)
            for document, name, project, updated_at in self.filters.admitted(self.snapshot.db, ids)
        }

    def _with_phrase(self, table: Table) -> set[int]:
        if self.query.phrase is None:
            return set()
        return set(self._keys(table, self.query.phrase, self.filters.keys))

    def _literal_in(self, table: Table, keys: Collection[int]) -> set[int]:
        if self.query.literal is None or table is not Table.PROSE:
            return set()
        holds = "key IN carray(?) AND instr(lower(text), ?)", carray(keys), self.query.literal
        return {key for (key,) in self.snapshot.db.select("key", table, *holds)}

    def _tier(
        self, table: Table, match: str | None, queue: list[int], candidates: Keys
    ) -> dict[int, float]:
        """Scores by key, from the end of the queue, until there are enough rows and documents."""
        scores: dict[int, float] = {}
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

    def _score(self, table: Table, match: str | None, ids: list[int]) -> Iterator[Scored]:
        span = min(ids) << SEQUENCE_BITS, (max(ids) + 1) << SEQUENCE_BITS
        only = f"AND {{key}} >> {SEQUENCE_BITS} IN carray(?)"
        for layer in self.snapshot.db.layers:
            columns = f"{{key}}, -bm25({table}_words)"
            rows = self._select(columns, table, match, span, only, carray(ids), layers=[layer])
            # Each layer has statistics of its own, so only shares of its best can be compared.
            if rows and len(self.snapshot.db.layers) > 1:
                top = max(score for _, score in rows)
                rows = [(key, score / top) for key, score in rows]
            yield from rows

    def _read(self, table: Table, keys: list[int]) -> Iterator[Scored]:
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

    def _select(
        self,
        columns: str,
        table: Table,
        match: str | None,
        span: tuple[int, int],
        rest: str = "",
        *values: Any,
        layers: Sequence[str] | None = None,
    ) -> list[Any]:
        db, (condition, given) = self.snapshot.db, self.filters.on_rows(table)
        rows: list[Any] = []
        key = "key" if match is None else f"{table}_words.rowid"
        for layer in layers or db.layers:
            tables, where = f"{layer}.{table}", "?1 IS NULL"
            if match is not None:
                joined = f" CROSS JOIN {tables} ON key = {key}" if condition else ""
                tables, where = f"{tables}_words{joined}", f"{table}_words MATCH ?1"
            passed_over = "".join(f" AND +{key} != {each}" for each in self.filters.passed_over)
            sql = (
                f"SELECT {columns} FROM {tables} WHERE {where} AND {key} BETWEEN ? AND ? "
                f"AND {db.shown(layer, table, key)} AND {condition or 1}{passed_over} {rest}"
            )
            rows += db.execute(sql.replace("{key}", key), (match, *span, *given, *values))
        return rows


def boost_of(is_own_project: bool, age: float) -> float:
    recency = _HALF_BOOST_SECONDS / (_HALF_BOOST_SECONDS + abs(age))
    return 1 + _PROJECT_BOOST * is_own_project + _RECENCY_BOOST * recency


def session_score(share_of_best: float, hits: int, boost: float) -> float:
    return (share_of_best + _COUNT_BOOST * math.log(hits)) * boost


def _by_document(keys: list[int]) -> Keys:
    """``keys`` are in order."""
    groups, start = {}, 0
    while start < len(keys):
        end = bisect_right(keys, keys[start] | LAST_SEQUENCE, start)
        groups[keys[start] >> SEQUENCE_BITS], start = keys[start:end], end
    return groups


def _take(queue: list[int], candidates: Keys, rows: int, documents: int) -> list[int]:
    """Pop documents from the queue until there are that many rows and documents."""
    taken: list[int] = []
    while queue and (rows > 0 or len(taken) < documents):
        taken.append(queue.pop())
        rows -= len(candidates[taken[-1]])
    return taken
