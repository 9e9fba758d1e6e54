"""Removing text from the hub for good. The schema's `tombstones` keep it from being sent again."""

from watchd.api.admin.maintenance import PruneResult
from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.read import sessions
from watchd.hub.read.filters import SESSIONS, HubFilters
from watchd.hub.read.search import escape_regex
from watchd.store.exports import hub_digest, load_record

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

_TITLE_MARK = 0
_IS_KNOWN = "SELECT 1 FROM sessions WHERE host = %s AND name = %s"
# A tombstone does not count if its prune spared this machine's copy of the session.
_OF_ORIGINS = """
    SELECT session, mark, through FROM tombstones WHERE session = ANY (%s::bigint[])
        AND NOT EXISTS (SELECT FROM sessions WHERE id = ANY (spares) AND host = %s)"""
_ADD = """
    INSERT INTO tombstones AS known
    SELECT %s, mark, max(through) FROM unnest(%s::bigint[], %s::float[]) AS given (mark, through)
    GROUP BY mark
    ON CONFLICT (session, mark) DO UPDATE SET through = greatest(known.through, excluded.through)"""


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


async def inherit_tombstones(pool: Pool, session_id: str) -> None:
    """Gives an export its origins' tombstones before it is sent. Later prunes find it anyway."""
    record, host = load_record(pool.home, session_id), pool.membership.host
    if record is None or await pool.rows(_IS_KNOWN, (host, session_id)):
        return
    for origin in record.origins:  # It may be an export that was never sent.
        await inherit_tombstones(pool, origin)
    title_from, offsets = record.title_from and hub_digest(record.title_from), set(record.offsets)
    marks, times = [], []
    origins = list(map(hub_digest, record.origins))
    for origin, mark, through in await pool.rows(_OF_ORIGINS, (origins, host)):
        if mark not in offsets and (mark != _TITLE_MARK or origin == title_from):
            marks += [mark, record.rewritten.get(mark, mark)]
            times += [through, through]
    await pool.rows(_ADD, (hub_digest(session_id), marks, times))
