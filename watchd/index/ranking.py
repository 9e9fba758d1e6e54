"""The rows of one table that match a query, with their scores."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from watchd.index.filters import Filters
from watchd.index.queries import Query
from watchd.index.schema import SEQUENCE_BITS, Source, Table, among
from watchd.index.view import View

#: Of more matching rows than this, only those of the most favoured sources are scored.
SCORED_ROWS = 1000
_CHECKED_ROWS = 300
_PHRASE_LIFT, _LITERAL_LIFT = 2.0, 1.0
_RECENCY_LIFT, _PROJECT_LIFT, _COUNT_LIFT = 0.3, 0.3, 0.02
_HALF_LIFT_SECONDS = 30 * 86400
_MOST_USES = 8
_USUAL_CHARACTERS = 1000
_CUT_SHORT = (
    "The scan ran out of time before the oldest sessions. Narrow it by project, date or scope."
)


#: A key and its score.
Scored = tuple[int, float]


@dataclass(slots=True)
class Ranker:
    view: View
    query: Query
    filters: Filters
    #: The caller's.
    project: str | None

    def best(
        self, table: Table, wanted: int, without: Collection[int] = ()
    ) -> tuple[dict[int, list[int]], bool]:
        """The matching keys of each of the best sources, best first, and whether more have any."""
        match = self.query.narrowing(self.view, table)
        counts = self._counts(table, match)
        lifts = self._lifts(counts.keys() - without)
        lifted = self._lifted(table)
        holders = {key >> SEQUENCE_BITS for key in lifted}
        queue = sorted(lifts, key=lambda source: (source in holders, lifts[source]))
        scores = self._gathered(table, match, queue, counts, wanted + 1)
        top = max(scores.values(), default=1.0)
        for keys, lift in (
            (lifted, _PHRASE_LIFT),
            (self._literal_in(table, scores), _LITERAL_LIFT),
        ):
            for key in keys & scores.keys():
                scores[key] += lift * top
        hits: dict[int, list[int]] = defaultdict(list)
        for key in sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True):
            hits[key >> SEQUENCE_BITS].append(key)

        def standing(source: int) -> tuple[float, str]:
            own, (lift, name) = hits[source], lifts[source]
            return (scores[own[0]] / top + _COUNT_LIFT * math.log(len(own))) * lift, name

        order = sorted(hits, key=standing, reverse=True)
        return {source: hits[source] for source in order[:wanted]}, len(order) > wanted

    def sources(self, table: Table) -> Collection[int]:
        """Those that may have a hit."""
        return self._lifts(self._counts(table, self.query.narrowing(self.view, table))).keys()

    def within(self, table: Table, source: Source) -> list[int]:
        """One source's matching keys, the latest first. They are not scored, which would cost much."""
        match = self.query.narrowing(self.view, table)
        keys = [key for (key,) in self._select("{key}", table, match, source.keys())]
        if self.query.needs_checking:
            keys = [key for key, _ in self._checked(table, source, keys)]
        return sorted(set(keys), reverse=True)

    def _counts(self, table: Table, match: str | None) -> Counter[int]:
        counts: Counter[int] = Counter()
        columns = f"{{key}} >> {SEQUENCE_BITS}, count(*)"
        for layer in self.view.db.layers:
            span = self.filters.keys
            counts.update(
                dict(self._select(columns, table, match, span, "GROUP BY 1", layers=[layer]))
            )
        return counts

    def _lifts(self, ids: Collection[int]) -> dict[int, tuple[float, str]]:
        """For each source that the filters admit: its lift, and what settles a tie."""
        now, lifts = time.time(), {}
        for source, name, project, updated_at in self.filters.admitted(self.view.db, ids):
            recency = 1 / (1 + max(0, now - (updated_at or 0)) / _HALF_LIFT_SECONDS)
            is_near = project is not None and project == self.project
            lifts[source] = 1 + _RECENCY_LIFT * recency + _PROJECT_LIFT * is_near, name
        return lifts

    def _lifted(self, table: Table) -> set[int]:
        if self.query.phrase is None:
            return set()
        return {
            key for (key,) in self._select("{key}", table, self.query.phrase, self.filters.keys)
        }

    def _literal_in(self, table: Table, keys: Collection[int]) -> set[int]:
        if self.query.literal is None or table is not Table.PROSE:
            return set()
        holds = "key IN carray(?) AND instr(lower(text), ?)", among(list(keys)), self.query.literal
        return {key for (key,) in self.view.db.select("key", table, *holds)}

    def _gathered(
        self, table: Table, match: str | None, queue: list[int], counts: Counter[int], sources: int
    ) -> dict[int, float]:
        """Scores by key, from the end of the queue, until there are enough rows and sources."""
        scores: dict[int, float] = {}
        enough = _CHECKED_ROWS if self.query.needs_checking else SCORED_ROWS
        while queue and (sources > 0 or len(scores) < enough) and not self._is_out_of_time():
            found = dict(self._scored(table, match, _take(queue, counts, enough, sources)))
            sources -= len({key >> SEQUENCE_BITS for key in found})
            scores |= found
        return scores

    def _scored(self, table: Table, match: str | None, ids: list[int]) -> Iterator[Scored]:
        if self.query.needs_checking:
            sources = self.view.sources(ids)
            for source in map(sources.__getitem__, ids):
                keys = [key for (key,) in self._select("{key}", table, match, source.keys())]
                yield from self._checked(table, source, keys)
            return
        span = min(ids) << SEQUENCE_BITS, (max(ids) + 1) << SEQUENCE_BITS
        only = f"AND {{key}} >> {SEQUENCE_BITS} IN carray(?)"
        for layer in self.view.db.layers:
            columns = f"{{key}}, -bm25({table}_words)"
            rows = self._select(columns, table, match, span, only, among(ids), layers=[layer])
            # Each layer has statistics of its own, so only shares of its best can be compared.
            if rows and len(self.view.db.layers) > 1:
                top = max(score for _, score in rows)
                rows = [(key, score / top) for key, score in rows]
            yield from rows

    def _checked(self, table: Table, source: Source, keys: list[int]) -> Iterator[Scored]:
        """BM25 for one term, whose rarity is the same in every text."""
        for start in range(0, len(keys), _CHECKED_ROWS):
            for row in self.view.rows(table, source, keys[start : start + _CHECKED_ROWS]):
                if self._is_out_of_time():
                    return
                if uses := self.query.count_in(row.text, self.view, _MOST_USES):
                    length = 0.25 + 0.75 * len(row.text) / _USUAL_CHARACTERS
                    yield row.key, uses / (uses + 1.2 * length)

    def _is_out_of_time(self) -> bool:
        if spent := self.view.budget.is_spent():
            self.view.incomplete[:] = dict.fromkeys([*self.view.incomplete, _CUT_SHORT])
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
        db, (condition, given), rows = self.view.db, self.filters.on_rows(table), []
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


def _take(queue: list[int], counts: Counter[int], rows: int, sources: int) -> list[int]:
    """From its end, at least that many of each."""
    taken: list[int] = []
    while queue and (rows > 0 or len(taken) < sources):
        taken.append(queue.pop())
        rows -= counts[taken[-1]]
    return taken
