"""Searching the hub's prose.

PostgreSQL's index finds a rare word at once, but for a common word it would score every use. So the
latest sessions are read first. If the query is common there, older tiers are read until there are
enough hits. Otherwise the index is asked.
"""

import math
import re
import time
from itertools import pairwise
from typing import NamedTuple

from watchd import next_steps
from watchd.api.history import Mode, SearchHit
from watchd.errors import InvalidArgument
from watchd.hub.db.lexemes import TextQuery
from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.read import sessions
from watchd.hub.read.filters import HubFilters
from watchd.index.query.queries import Exact, Query, Substring, Term, Words
from watchd.index.query.ranking import boost_of, session_score
from watchd.index.query.results import Snippets
from watchd.index.query.search import matches_per_session, query_of
from watchd.index.storage.tokens import tokens_of

#: Counted in messages, from the latest session back.
_TIERS = (0, 4000, 16_000, 64_000)
_LEAST_SIZE = 10  # A session counts as so many at least, which bounds how many a tier has.
_COMMON_HITS = 60
_BEST_KEPT = 30

_HAS_WORDS = """words @@ %(every)s::tsquery AND CASE WHEN overflow IS NULL
    THEN words @@ %(exactly)s::tsquery ELSE overflow LIKE ALL (%(patterns)s::text[]) END"""
_HAS_TEXT = "text ~* %(pattern)s"
_SCORE = "ts_rank(words, %(every)s::tsquery, 1) * (1 + 2 * (words @@ %(in_order)s::tsquery)::int)"
# OFFSET 0 keeps the planner from turning to the index of words, and from sorting whole vectors.
_IN_TIER = f"""(
        SELECT id FROM (
            SELECT id, sum(size) OVER (ORDER BY updated_at DESC, id) - size AS above FROM (
                SELECT session AS id, updated_at, greatest(message_count, {_LEAST_SIZE}) AS size
                FROM histories WHERE {{admitted}} AND {{on_activity}}
                ORDER BY updated_at DESC, id LIMIT %(last)s / {_LEAST_SIZE}) AS latest) AS stacked
        WHERE above >= %(first)s AND above < %(last)s) AS tier
    CROSS JOIN LATERAL (SELECT * FROM messages WHERE session = tier.id OFFSET 0) AS messages"""
_HITS = """
    SELECT session, updated_at, project_key, hits, best, sequences FROM (
        SELECT session, count(*) AS hits, max(score) AS best,
            (array_agg(sequence ORDER BY score DESC, sequence DESC))
                [%(skipped)s + 1:%(skipped)s + %(kept)s] AS sequences
        FROM (SELECT session, sequence, {score} AS score FROM {rows}
              WHERE {condition} AND {on_messages} AND {among} OFFSET 0) AS scored
        GROUP BY session) AS found
    JOIN histories USING (session) JOIN sessions ON id = session"""


class _Hits(NamedTuple):
    number: int
    updated_at: float | None
    project_key: str | None
    hits: int
    best: float
    sequences: list[int]


class HubSearch:
    """One search, which ranks sessions as the local index does."""

    def __init__(
        self,
        pool: Pool,
        text: str,
        mode: Mode,
        filters: HubFilters,
        own_key: str | None,
        match_offset: int = 0,
    ) -> None:
        if mode not in ("words", "exact", "substring"):
            raise InvalidArgument(
                f"The hub has no mode `{mode}`. Use words, exact or substring, "
                f"or {next_steps.LEAVE_HUB()}."
            )
        self._pool, self._filters, self._own_key = pool, filters, own_key
        self._query = query_of(text, mode)
        self._conditions, self._values = _conditions_of(self._query)
        self._values["skipped"] = max(0, match_offset)

    async def sessions(self, page: range) -> tuple[list[SearchHit], bool]:
        """That page of the ranking, and whether more follows."""
        ranked = await self._rank(page.stop)
        chosen = ranked[page.start : page.stop]
        each = matches_per_session(len(chosen))
        keys = [(hits.number, key) for hits in chosen for key in hits.sequences[:each]]
        rows = await sessions.rows_at(self._pool, keys)
        heads = await sessions.describe(self._pool, [hits.number for hits in chosen])
        listed: list[SearchHit] = []
        for hits in (each for each in chosen if each.number in heads):
            own = (rows.get((hits.number, key)) for key in hits.sequences)
            matches = [Snippets().match(row, self._query) for row in own if row]
            if matches:
                listed.append({**heads[hits.number], "match_count": hits.hits, "matches": matches})
        return listed, len(ranked) > page.stop

    async def _rank(self, wanted: int) -> list[_Hits]:
        """Tiers do not depend on how many are wanted, so every page is cut from the same order."""
        ranked: list[_Hits] = []
        for first, last in pairwise(_TIERS):
            found = await self._hits(_IN_TIER, "true", first=first, last=last)
            if not first and sum(each.hits for each in found) < _COMMON_HITS:
                break
            if len(ranked := ranked + self._in_order(found)) > wanted:
                return ranked
        among = "{admitted} AND session <> ALL (%(done)s::bigint[])"
        rest = await self._hits("messages", among, done=[each.number for each in ranked])
        return ranked + self._in_order(rest)

    async def _hits(self, rows: str, among: str, **values: object) -> list[_Hits]:
        filters = self._filters
        parts = {
            "admitted": filters.on_session_numbers,
            "on_activity": filters.on_activity,
            "on_messages": filters.on_messages,
            "condition": " AND ".join(self._conditions),
            "score": _SCORE if _HAS_WORDS in self._conditions else "1.0::float",
        }
        sql = _HITS.format(rows=rows.format(**parts), among=among.format(**parts), **parts)
        given = filters.values | self._values | values | {"kept": _BEST_KEPT}
        return [_Hits(*row) for row in await self._pool.rows(sql, given, seconds=SLOW_SECONDS)]

    def _in_order(self, found: list[_Hits]) -> list[_Hits]:
        top, now = max((each.best for each in found), default=0) or math.inf, time.time()

        def score(each: _Hits) -> tuple[float, int]:
            is_own = self._own_key is not None and each.project_key == self._own_key
            boost = boost_of(is_own, now - (each.updated_at or 0))
            return session_score(each.best / top, each.hits, boost), each.number

        return sorted(found, key=score, reverse=True)


def _conditions_of(query: Query) -> tuple[list[str], dict[str, object]]:
    if isinstance(query, Words):
        return [_HAS_WORDS], TextQuery.of(query.terms)._asdict()
    assert isinstance(query, Exact | Substring)
    if isinstance(query, Substring):
        return [_HAS_TEXT], {"pattern": escape_regex(query.text)}
    pattern = r"\s+".join(map(escape_regex, query.text.split()))
    if not (tokens := tuple(tokens_of(query.text))):
        return [_HAS_TEXT], {"pattern": pattern}
    words = TextQuery.of([Term(tokens, is_open=False)])
    return [_HAS_WORDS, _HAS_TEXT], {"pattern": pattern, **words._asdict()}


def escape_regex(text: str) -> str:
    """For PostgreSQL's regular expressions, where only a letter's or digit's escape is special."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
