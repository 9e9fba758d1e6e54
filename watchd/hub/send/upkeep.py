"""Work on what any machine has sent. Every daemon does it, and so none has to be elected.

Events expire after seven days, and what older masking rules let into the hub is masked again.
For that, a session is read once for each version of the rules, and again whenever a machine with
older rules has added to it. Each write changes one row, and only if that is still as it was read.
So it cannot deadlock, and cannot undo a prune or another machine's write.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import anyio

from watchd.hub.db.lexemes import vector_of
from watchd.hub.db.pool import SLOW_SECONDS, Pool, Row, as_json
from watchd.masking import RULES_VERSION
from watchd.masking.fields import mask_fields
from watchd.store.signals import KEEP_SECONDS
from watchd.version import __version__

GiveWay = Callable[[], Awaitable[None]]

_EXPIRED_AT_ONCE = 10_000
_BATCH_ROWS, _BATCH_BYTES = 200, 200_000
_NO_TEXT = frozenset({"cause", "work_targets", "host"})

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
_DECLARE = """UPDATE hosts SET masking_rules = %s, masking_release = %s
              WHERE name = %s AND machine = %s"""
# In no fixed order, so that daemons which start together share the work.
_DUE = """
    SELECT id, sent.progress FROM sessions JOIN hosts ON hosts.name = host
    JOIN histories ON histories.session = id JOIN followings ON followings.session = id
    LEFT JOIN remaskings ON remaskings.session = id
    CROSS JOIN LATERAL (
        SELECT CASE WHEN masking_rules >= %(rules)s AND masking_release = release THEN ''
            ELSE concat(digest, ' ', histories.revision, ' ', followings.revision) END
    ) AS sent (progress)
    WHERE (rules IS NULL OR rules < %(rules)s
           OR (rules = %(rules)s AND remaskings.progress <> sent.progress))"""
_DONE = """
    INSERT INTO remaskings SELECT id, %s, %s FROM sessions WHERE id = %s FOR KEY SHARE
    ON CONFLICT (session) DO UPDATE SET rules = excluded.rules, progress = excluded.progress
    WHERE remaskings.rules <= excluded.rules"""


class _Table(NamedTuple):
    name: str
    session: str
    #: The columns that hold text of the session, and those that are made from it.
    texts: tuple[str, ...]
    derived: tuple[str, ...] = ()
    #: What orders a session's rows. A constant, if it has only one.
    sequence: str = "0"

    @property
    def document(self) -> str:
        pairs = ", ".join(f"'{column}', {column}" for column in self.texts)
        return f"jsonb_build_object({pairs})"

    @property
    def select(self) -> str:
        return f"""
            SELECT place, document, md5(document::text) FROM (
                SELECT *, sum(size) OVER (ORDER BY place) - size AS before FROM (
                    SELECT {self.sequence} AS place, {self.document} AS document FROM {self.name}
                    WHERE {self.session} = %s AND {self.sequence} > %s::bigint
                    ORDER BY 1 LIMIT {_BATCH_ROWS}
                ) AS page, octet_length(document::text) AS size
            ) AS sized WHERE before < {_BATCH_BYTES} ORDER BY place"""

    @property
    def update(self) -> str:
        columns = ", ".join(self.texts + self.derived)
        return f"""
            UPDATE {self.name} SET ({columns}) = (
                SELECT {columns} FROM jsonb_populate_record(NULL::{self.name}, %s::jsonb))
            WHERE {self.session} = %s AND {self.sequence} = %s AND md5({self.document}::text) = %s
            RETURNING 1"""


_TABLES = (
    _Table("messages", "session", ("text",), ("words", "overflow"), "sequence"),
    _Table("events", "stream", ("event",), sequence="sequence"),
    _Table("followings", "session", ("status",)),
    _Table("histories", "session", ("title", "given_name", "details")),
    _Table("sessions", "id", ("cwd", "project", "project_key")),
)


async def expire(pool: Pool) -> None:
    values = KEEP_SECONDS, _EXPIRED_AT_ONCE
    while await pool.rows(_EXPIRE, values, seconds=SLOW_SECONDS) != [(0,)]:
        pass


async def remask(pool: Pool, give_way: GiveWay) -> None:
    own, rules = pool.membership, {"rules": RULES_VERSION}
    await pool.rows(_DECLARE, (RULES_VERSION, __version__, own.host, own.machine))
    for session, _ in await pool.rows(f"{_DUE} ORDER BY random()", rules, seconds=SLOW_SECONDS):
        # Another daemon may have seen to it since.
        for _, progress in await pool.rows(f"{_DUE} AND id = %(id)s", rules | {"id": session}):
            if all([await _remask_rows(pool, table, session, give_way) for table in _TABLES]):
                await pool.rows(_DONE, (RULES_VERSION, progress, session))


async def _remask_rows(pool: Pool, table: _Table, session: int, give_way: GiveWay) -> bool:
    """False if a row changed meanwhile, which leaves the session for the next time."""
    after, is_whole = -1, True
    while rows := await pool.rows(table.select, (session, after), seconds=SLOW_SECONDS):
        await give_way()
        for sequence, fields, digest in await anyio.to_thread.run_sync(_changes, rows):
            values = as_json(fields), session, sequence, digest
            is_whole &= bool(await pool.rows(table.update, values, seconds=SLOW_SECONDS))
        after = rows[-1][0]
    return is_whole


def _changes(rows: list[Row]) -> list[tuple[int, dict[str, Any], str]]:
    changes = []
    for sequence, stored, digest in rows:
        if (fields := mask_fields(stored, _NO_TEXT)) != stored:
            if "text" in fields:
                fields["words"], fields["overflow"] = vector_of(fields["text"])
            changes.append((sequence, fields, digest))
    return changes
