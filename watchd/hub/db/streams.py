"""Reading streams, and posting to channels. A stream is the log of a session or a channel."""

import time
from typing import NamedTuple

import msgspec
from anyio.abc import TaskGroup
from msgspec import Struct, field

from watchd.errors import IdempotencyConflict, Unavailable
from watchd.hub.db.pool import Pool, as_json
from watchd.hub.membership import HubRefused
from watchd.hub.payloads import GAP, MOVE, SILENT_SECONDS, SentEvent, SentStatus, SessionMove
from watchd.model import Condition, Event, EventKind, GapReason
from watchd.util.batching import Batcher
from watchd.watch.cursor import HUB_PREFIX, MAX_EVENTS

_PAGE_BYTES = 1 << 20
_PAGE_SECONDS = 10.0

# One statement, so that a page's marks, status and events are of one moment.
_PAGES = f"""
    SELECT json_build_object(
        'identity', identity, 'id', coalesce(streams.id, 0), 'last', coalesce(last, 0),
        'expired', coalesce(expired, 0), 'provider', provider, 'project_key', project_key,
        'is_ready', coalesce(is_ready, false), 'status', coalesce(status, '{{}}'),
        'has_left', hosts.name IS NOT NULL AND machine IS NULL,
        'now', extract(epoch FROM now()), 'heard_at', coalesce(extract(epoch FROM heard_at), 0),
        'entries', (
            SELECT coalesce(json_agg(json_build_array(
                sequence, event->'gap_reason',
                CASE WHEN kind = '{MOVE}' THEN event END,
                CASE WHEN kind NOT IN ('{GAP}', '{MOVE}') AND before < {_PAGE_BYTES} THEN event END
            ) ORDER BY sequence), '[]') FROM (
                SELECT *, sum(size) OVER (ORDER BY sequence) - size AS before FROM (
                    SELECT sequence, kind, event, pg_column_size(event) AS size FROM events
                    WHERE stream = streams.id AND sequence > wanted.after AND (
                        kind = ANY (kinds) OR (kind = 'message' AND phrase <> ''
                                               AND strpos(event->>'excerpt', phrase) > 0))
                        AND coalesce((event->'ignore_background')::boolean = ignoring, true)
                        AND (since = 0 OR kind = '{MOVE}' OR since <= extract(
                            epoch FROM coalesce((event->>'at')::timestamptz, stored_at)))
                    ORDER BY sequence LIMIT {MAX_EVENTS}) AS found) AS measured))::text
    FROM ROWS FROM (jsonb_to_recordset(%s::jsonb)
        AS (name text, after bigint, kinds text[], phrase text, ignoring boolean, since numeric))
        WITH ORDINALITY AS wanted (name, after, kinds, phrase, ignoring, since, place)
    CROSS JOIN meta
    LEFT JOIN streams ON streams.name = wanted.name
    LEFT JOIN sessions ON sessions.id = streams.id
    LEFT JOIN followings ON session = streams.id
    LEFT JOIN hosts
        ON hosts.name = substring(wanted.name FROM '[^@]*$') AND NOT wanted.name ^@ '{HUB_PREFIX}'
    ORDER BY place"""


class StreamQuery(Struct, frozen=True):
    """Which entries of a stream a waiter wants."""

    name: str
    after: int = 0
    kinds: tuple[str, ...] = ()
    phrase: str = ""
    #: Whether the watch ignores background work.
    ignoring: bool = False
    #: Events from before this time are left out.
    since: float = 0.0


class StreamEntry(NamedTuple):
    """A gap, a move or an event. If it has none of them, its event did not fit in the page."""

    sequence: int
    gap: GapReason | None
    move: SessionMove | None
    event: SentEvent | None


class StreamPage(Struct):
    """Some entries of a stream, with its bounds and its session's status at the same moment."""

    identity: str
    #: The stream's number; 0 if the hub has no such stream.
    id: int
    #: The last sequence that was given out, and the last that has expired.
    last: int
    expired: int
    provider: str | None
    project_key: str | None
    is_ready: bool
    status: SentStatus
    has_left: bool
    #: Both on the database's clock.
    now: float
    heard_at: float
    entries: list[StreamEntry]
    fetched_at: float = field(default_factory=time.monotonic)

    @property
    def problem(self) -> str | None:
        """Why no more events will come until a person acts."""
        if self.has_left:
            return "Its machine has left the hub. `ccwatch show` gives what was said until then."
        return self.status.problem

    @property
    def clock(self) -> float:
        """The present time on the database's clock."""
        return self.now + time.monotonic() - self.fetched_at

    @property
    def silent_at(self) -> float:
        """When its machine will have been silent for too long, on the monotonic clock."""
        return self.fetched_at + self.heard_at + SILENT_SECONDS - self.now


class _Send(Struct):
    key: str
    event: Event


class Streams:
    """Reads pages and posts signals. Requests that arrive together share a statement."""

    def __init__(self, pool: Pool, tasks: TaskGroup) -> None:
        self.page = Batcher(self.pages, tasks)
        self._pool = pool
        self._post = Batcher(self._post_all, tasks)

    async def pages(self, wants: list[StreamQuery]) -> list[StreamPage]:
        distinct = list(dict.fromkeys(wants))
        values = [as_json(distinct)]
        rows = await self._pool.rows(_PAGES, values, seconds=_PAGE_SECONDS, urgent=True)
        pages = (msgspec.json.decode(text, type=StreamPage) for (text,) in rows)
        found = dict(zip(distinct, pages, strict=True))
        return [found[each] for each in wants]

    async def send(
        self, signal_id: str, channel: str, key: str | None, body: str, sender: str | None
    ) -> str:
        """The id of the first signal with that key."""
        event = Event(
            event_id=signal_id,
            kind=EventKind.SIGNAL,
            matched=(Condition.SIGNAL,),
            channel=channel,
            signal_id=signal_id,
            from_session_id=sender,
            body=body,
            host=self._pool.membership.host,
        )
        try:
            first_id, is_same = await self._post(_Send(key or f"\n{signal_id}", event))
        except HubRefused:
            raise
        except Unavailable as error:
            raise Unavailable(
                f"{error} The signal is not queued. Send it again; with a key, that is safe "
                "even if this one arrived just before the hub went."
            ) from None
        if not is_same:
            raise IdempotencyConflict.of_key(key, channel, first_id)
        return str(first_id)

    async def _post_all(self, sends: list[_Send]) -> list[tuple[str, bool]]:
        sql = "SELECT signal_id, is_same FROM post(%s::jsonb) ORDER BY place"
        return await self._pool.rows(sql, [as_json(sends)], urgent=True)
