"""Removes events after seven days. Every daemon does so, and so none has to be elected."""

from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.store.signals import KEEP_SECONDS

_AT_ONCE = 10_000

# A stream that is being written is left for the next time, so nobody waits and nothing deadlocks.
# The mark and the deletion are one statement: no reader sees the one without the other.
_EXPIRE = """
    WITH old AS (
        SELECT stream, max(sequence) AS through FROM (
            SELECT stream, sequence FROM events
            WHERE stored_at < now() - make_interval(secs => %s) ORDER BY stored_at LIMIT %s
        ) AS oldest GROUP BY stream
    ), free AS (
        SELECT id, through FROM streams JOIN old ON stream = id
        FOR NO KEY UPDATE OF streams SKIP LOCKED
    ), marked AS (
        UPDATE streams SET expired = greatest(expired, through) FROM free
        WHERE streams.id = free.id RETURNING streams.id, expired
    ), gone AS (
        DELETE FROM events USING marked WHERE stream = id AND sequence <= expired RETURNING 1
    ) SELECT count(*) FROM gone"""


async def expire(pool: Pool) -> None:
    while await pool.rows(_EXPIRE, (KEEP_SECONDS, _AT_ONCE), seconds=SLOW_SECONDS) != [(0,)]:
        pass
