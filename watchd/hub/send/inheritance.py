"""Gives an exported session the hub's tombstones of its origins, before any of it is sent."""

from watchd.hub.db.pool import Pool
from watchd.store.exports import hub_digest, load_record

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


async def inherit_tombstones(pool: Pool, session_id: str) -> None:
    """Once the hub has the session, a prune finds its text like any other's."""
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
