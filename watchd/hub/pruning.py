"""Removing text from the hub for good. The schema's `tombstones` keep it from being sent again."""

from watchd.api.maintenance import PruneResult
from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.read import sessions
from watchd.hub.read.filters import SESSIONS, HubFilters
from watchd.hub.read.search import escape_regex

_SESSIONS_SHOWN = 100
_SESSIONS_AT_ONCE = 10
_COPIES_WARNING = (
    "The machines' own indexes keep this text until `ccwatch prune` is run on each. "
    "So do backups, and the database's files until it has been vacuumed."
)

# A session counts too if only its events or its status have the text, as a name or a command.
_MATCHING = """
    SELECT id, entries FROM {sessions} CROSS JOIN LATERAL (
        SELECT count(*) AS found, count(*) FILTER (WHERE sequence > 0) AS entries FROM messages
        WHERE session = id AND text ~* %(pattern)s AND is_within(at, {span})) AS counted
    WHERE {on_sessions}
        AND (found > 0 OR EXISTS (SELECT FROM quotes_fitting(id, %(pattern)s, {span})))
    ORDER BY updated_at DESC NULLS LAST"""
_CHOSEN = """SELECT ARRAY(SELECT id FROM {sessions} WHERE {on_sessions} AND sessions.name IN (
                 SELECT name FROM sessions WHERE id = ANY (%(some)s::bigint[])))"""
_REMOVE = "CALL prune_each(%(some)s::bigint[], %(pattern)s::text, {span}, %(chosen)s::bigint[])"
_SPAN = "numrange(%(after)s::text::numeric, %(before)s::text::numeric)"


async def prune(
    pool: Pool, filters: HubFilters, matching: str | None, *, remove: bool
) -> PruneResult:
    parts = {"sessions": SESSIONS, "on_sessions": filters.on_sessions, "span": _SPAN}
    values = filters.values | {"pattern": escape_regex(matching or "")}
    rows = await pool.rows(_MATCHING.format(**parts), values, seconds=SLOW_SECONDS)
    counts: dict[int, int] = dict(rows)
    numbers = list(counts)
    heads = await sessions.describe(pool, numbers[:_SESSIONS_SHOWN])
    for start in range(0, len(numbers) if remove else 0, _SESSIONS_AT_ONCE):
        values["some"] = numbers[start : start + _SESSIONS_AT_ONCE]
        [(values["chosen"],)] = await pool.rows(_CHOSEN.format(**parts), values)
        await pool.rows(_REMOVE.format(**parts), values, seconds=SLOW_SECONDS)
    return {
        "session_count": len(counts),
        "entry_count": sum(counts.values()),
        "sessions": [{**heads[n], "entry_count": counts[n]} for n in numbers if n in heads],
        "removed": remove,
        "warnings": [_COPIES_WARNING] if remove and counts else [],
    }
