"""Removing text from the hub for good: its machine cannot send it again."""

from typing import Any

from watchd.hub import catalogue
from watchd.hub.link import SLOW_SECONDS, Link, as_json
from watchd.hub.search import literally
from watchd.hub.sieve import SESSIONS, Sieve
from watchd.model import format_time

Json = dict[str, Any]

_SESSIONS_SHOWN = 100
_SESSIONS_AT_ONCE = 50
_LINGERS = (
    "The machines' own indexes keep this text until `ccwatch prune` is run on each. "
    "So do backups, and the database's files until it has been vacuumed."
)

# A title goes with the first message, which it may have been made from.
_DOOMED = """
    SELECT id, sequences, cardinality(array_remove(sequences, 0)) >= message_count,
        0 = ANY (sequences) OR coalesce((
            SELECT min(sequence) FROM messages WHERE session = id AND sequence > 0
        ) = ANY (sequences), true)
    FROM {sessions} CROSS JOIN LATERAL (
        SELECT array_agg(sequence) AS sequences FROM messages
        WHERE session = id AND {on_messages} AND text ~* %(pattern)s) AS found
    WHERE {on_sessions} AND sequences IS NOT NULL ORDER BY updated_at DESC"""
_REMOVE = """
    WITH doomed AS (
        SELECT * FROM jsonb_to_recordset(%(doomed)s::jsonb)
        AS (id bigint, sequences integer[], is_whole boolean, with_title boolean)
    ), gone AS (
        DELETE FROM messages USING doomed
        WHERE session = id AND (sequence = ANY (sequences) OR (sequence = 0 AND is_whole))
        RETURNING session, sequence, identity
    ), remembered AS (
        INSERT INTO pruned SELECT session, identity FROM gone ON CONFLICT DO NOTHING
    ), hushed AS (
        UPDATE followings SET status = status #- '{glance,last_message}' #- '{glance,excerpt}'
            #- '{holdings,0,event,excerpt}' #- '{holdings,1,event,excerpt}'
            #- '{holdings,0,event,name}' #- '{holdings,1,event,name}'
            #- '{works,0,background,event,excerpt}' #- '{works,1,background,event,excerpt}'
            #- '{works,0,background,event,background}' #- '{works,1,background,event,background}'
            #- '{works,0,background,event,name}' #- '{works,1,background,event,name}'
            #- '{works,0,gone,event,name}' #- '{works,1,gone,event,name}'
            #- '{works,0,closed,event,name}' #- '{works,1,closed,event,name}'
        FROM doomed WHERE session = id AND (is_whole OR %(pattern)s <> '')
    )
    UPDATE histories SET is_title_pruned = is_title_pruned OR with_title,
        title = CASE WHEN NOT with_title THEN title END,
        given_name = CASE WHEN NOT with_title THEN given_name END,
        message_count = message_count
            - (SELECT count(*) FROM gone WHERE gone.session = id AND sequence > 0)
    FROM doomed WHERE session = id"""
# The events themselves stay, so that no waiter misses a turn's end.
_HUSH_EVENTS = """
    UPDATE events SET event = event - ARRAY(SELECT key {quoting}) || '{{"truncated": true}}'
    WHERE stream IN (SELECT id FROM {sessions} WHERE {on_sessions}) AND EXISTS (SELECT {quoting})
        AND (%(until)s::text IS NULL OR event->>'at' < %(until)s COLLATE "C")"""
# The fields of an event that quote the text.
_QUOTING = """
    FROM unnest(ARRAY['excerpt', 'name', 'files_changed', 'denied', 'background']) AS key,
        jsonb_path_query(event->key, 'strict $.** ? (@.type() == "string")') AS quoted
    WHERE quoted #>> '{}' ~* %(pattern)s"""


async def prune(link: Link, sieve: Sieve, matching: str | None, *, remove: bool) -> Json:
    parts = {
        "sessions": SESSIONS,
        "on_sessions": sieve.on_sessions,
        "on_messages": sieve.on_messages,
        "quoting": _QUOTING,
    }
    values = sieve.values | {
        "pattern": literally(matching or ""),
        "until": format_time(sieve.before),
    }
    rows = await link.rows(_DOOMED.format(**parts), values, seconds=SLOW_SECONDS)
    counts = {number: len(set(sequences) - {0}) for number, sequences, *_ in rows}
    heads = await catalogue.described(link, list(counts)[:_SESSIONS_SHOWN])
    if remove:
        names = "id", "sequences", "is_whole", "with_title"
        doomed = [dict(zip(names, row, strict=True)) for row in rows]
        for start in range(0, len(doomed), _SESSIONS_AT_ONCE):
            some = {"doomed": as_json(doomed[start : start + _SESSIONS_AT_ONCE])}
            await link.rows(_REMOVE, values | some, seconds=SLOW_SECONDS)
        await link.rows(_HUSH_EVENTS.format(**parts), values, seconds=SLOW_SECONDS)
    return {
        "session_count": len(counts),
        "entry_count": sum(counts.values()),
        "sessions": [
            heads[n] | {"entry_count": count} for n, count in counts.items() if n in heads
        ],
        "removed": remove,
        "warnings": [_LINGERS] if remove and rows else [],
    }
