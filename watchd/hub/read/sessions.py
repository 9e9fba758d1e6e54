"""The hub's machines, sessions and messages, in the shapes that the local index gives."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from watchd.api.admin.hub import MachineInfo
from watchd.api.history import SessionInfo, SessionLink, Show, ShowResult
from watchd.api.live import LiveSession
from watchd.api.request import Caveats
from watchd.errors import NotFound
from watchd.hub.db.pool import SLOW_SECONDS, Pool
from watchd.hub.payloads import IS_HEARD, RemoteSession, SentNotes
from watchd.hub.read.filters import NAME, SESSIONS, TASK, TITLED, HubFilters
from watchd.index.query.reading import transcript
from watchd.index.query.reading.layout import Layout
from watchd.index.query.results import Snippets
from watchd.index.storage.notes import End, Notes
from watchd.index.storage.schema import Row
from watchd.model import Outcome, State
from watchd.store.signals import KEEP_SECONDS
from watchd.util.display.by_project import by_project
from watchd.util.display.short_ids import short_ids
from watchd.util.display.titles import title_line
from watchd.util.times import format_time
from watchd.util.wire import size_of
from watchd.watch.overview.ended import MOST_SHOWN
from watchd.watch.overview.live import by_urgency
from watchd.watch.overview.mid_turn import RECENT_SECONDS

Session = TypeVar("Session", SessionInfo, LiveSession)

_MOST_THAT_FIT = 400
_NO_TOOLS = "Tool calls and their results stay on the session's own machine."
_DESCRIPTION = f"""details - 'notes' || {TITLED} || jsonb_build_object(
    'session_id', sessions.name, 'host', host, 'provider', provider, 'project', project,
    'project_key', project_key, 'updated_at', updated_at, 'started_at', started_at,
    'cwd', cwd, 'parent_id', parent_id, 'message_count', message_count,
    'state', coalesce(CASE WHEN {IS_HEARD} THEN status->>'state' END, '{State.UNKNOWN}'))"""
_NAMES = f"jsonb_build_object('name', {NAME}, 'task', {TASK})"
# As on a session's own machine, those that completed are left out first.
_ENDED = f"""
    SELECT {_DESCRIPTION} || (status->'glance') || {_NAMES} || '{{"state": "{State.EXITED}"}}',
        count(*) OVER ()
    FROM {SESSIONS} WHERE NOT is_live AND parent_id IS NULL AND machine IS NOT NULL
        AND ended_at > extract(epoch FROM now())::float - {RECENT_SECONDS}
    ORDER BY status#>>'{{glance,outcome}}' = '{Outcome.COMPLETED}', ended_at DESC
    LIMIT {MOST_SHOWN}"""
_ALWAYS_GIVEN = frozenset({"project", "project_key", "title", "updated_at"})
# A machine that has been gone for as long as events are kept has no live sessions to wonder about.
_MAY_BE_LIVE = f"is_live AND heard_at > now() - interval '{KEEP_SECONDS} s'"
_UNWRITTEN = f"""
    SELECT jsonb_build_object('host', hosts.name, 'title', null, 'message_count', 0,
            'started_at', null, 'updated_at', null)
        || CASE WHEN {IS_HEARD} THEN given
            ELSE given - '{{since,reason,excerpt}}'::text[] || '{{"state": "{State.UNKNOWN}"}}' END
    FROM hosts, jsonb_array_elements(unwritten) AS given
    WHERE heard_at > now() - interval '{KEEP_SECONDS} s' AND NOT EXISTS (
        SELECT FROM sessions JOIN followings ON session = id
        WHERE host = hosts.name AND sessions.name = given->>'session_id' AND is_live)"""


async def machines(pool: Pool) -> list[MachineInfo]:
    sql = f"""SELECT name, machine IS NOT NULL, {IS_HEARD}, extract(epoch FROM heard_at)::float,
                  release, unsent, (SELECT count(*) FROM sessions WHERE host = hosts.name)
              FROM hosts ORDER BY name"""
    return [
        {
            "host": name,
            "state": "online" if is_heard else "away" if is_member else "left",
            "heard_at": format_time(heard_at),
            "version": release,
            "sessions": sessions,
            "unsent": unsent,
        }
        for name, is_member, is_heard, heard_at, release, unsent, sessions in await pool.rows(sql)
        if is_member or sessions
    ]


async def describe(pool: Pool, numbers: Sequence[int]) -> dict[int, SessionInfo]:
    sql = f"SELECT id, {_DESCRIPTION} FROM {SESSIONS} WHERE id = ANY (%s::bigint[])"
    rows = await pool.rows(sql, [list(numbers)])
    return {number: _convert(fields, SessionInfo) for number, fields in rows}


async def live(pool: Pool) -> list[LiveSession]:
    """By project, and within each those that need a person first."""
    sql = f"""SELECT {_DESCRIPTION} || CASE WHEN {IS_HEARD} THEN coalesce(status->'glance', '{{}}')
                  ELSE '{{}}' END || {_NAMES}
              FROM {SESSIONS} WHERE {_MAY_BE_LIVE} UNION ALL {_UNWRITTEN}"""
    rows = by_urgency([fields for (fields,) in await pool.rows(sql)])
    return await _with_short_ids(pool, by_project(list(map(_row_of_ps, rows))))


async def ended(pool: Pool) -> tuple[list[LiveSession], int]:
    """Those that have ended lately, the latest first, and how many more there are."""
    if not (found := await pool.rows(_ENDED)):
        return [], 0
    rows = sorted((_row_of_ps(x) for x, _ in found), key=lambda row: row["since"], reverse=True)
    return await _with_short_ids(pool, rows), found[0][1] - len(rows)


async def latest(
    pool: Pool, filters: HubFilters, page: range, *, only_live: bool
) -> tuple[list[SessionInfo], int]:
    """That page of the sessions, and how many there are in all."""
    chosen = f"""FROM {SESSIONS} WHERE message_count > 0 AND {filters.on_sessions}
                 AND {filters.on_activity} AND {_MAY_BE_LIVE if only_live else "true"}"""
    sql = f"""SELECT (SELECT count(*) {chosen}), ARRAY(
                  SELECT id {chosen}
                  ORDER BY updated_at DESC, id OFFSET %(start)s LIMIT %(count)s)"""
    values = filters.values | {"start": page.start, "count": len(page)}
    [(total, numbers)] = await pool.rows(sql, values, seconds=SLOW_SECONDS)
    found = await describe(pool, numbers)
    return await _with_short_ids(pool, [found[n] for n in numbers if n in found]), total


async def may_lag(pool: Pool, number: int) -> bool:
    """Whether the session is being followed by a machine that could be asked for its latest."""
    sql = f"""SELECT 1 FROM {SESSIONS}
              WHERE id = %s AND target IS NOT NULL AND rested_at IS NULL AND {IS_HEARD}"""
    return bool(await pool.rows(sql, [number]))


async def messages(pool: Pool, number: int, wanted: Show) -> ShowResult:
    if not (session := (await describe(pool, [number])).get(number)):
        raise NotFound("That session has just been removed from the hub.")
    sql = """SELECT coalesce(ordinal, sequence), sequence FROM messages
             WHERE session = %s AND sequence > 0"""
    orders = [(order, key) for order, key in await pool.rows(sql, [number])]
    notes = await _notes_of(pool, number) if orders else Notes()
    if notes.forked_from:
        session["forked_from"] = notes.forked_from
        for origin in await _links(pool, session, "sessions.name = %s", notes.forked_from):
            session["origin"] = origin
    if "parent_id" in session:
        for parent in await _links(pool, session, "sessions.name = %s", session["parent_id"]):
            session["parent"] = parent
    if links := await _links(pool, session, "parent_id = %s", session["session_id"]):
        session["subagents"] = links[-transcript.BOUNDED_SUBAGENTS :] if wanted.bounded else links
    layout = Layout(orders, notes)
    chosen = transcript.select_keys(layout, wanted.around, wanted)
    chosen = chosen[:_MOST_THAT_FIT] if wanted.bounded or wanted.page_bytes else chosen
    found = await rows_at(pool, [(number, key) for key in chosen])
    found |= {(number, key): layout.row_of_end(key) for key in layout.ends}
    rows = [transcript.Found(found[number, key]) for key in chosen if (number, key) in found]
    used = size_of({"session": session})
    page = transcript.build_page(Snippets(), layout, chosen, rows, wanted, used)
    caveats = Caveats(warnings=[_NO_TOOLS]) if wanted.tools else Caveats()
    return {"session": session, **page, **caveats}


async def _notes_of(pool: Pool, number: int) -> Notes:
    sql = """SELECT details->'notes', ended_at, status#>>'{glance,outcome}'
             FROM histories JOIN followings USING (session) WHERE session = %s"""
    for notes, ended_at, outcome in await pool.rows(sql, [number]):
        with suppress(msgspec.ValidationError):  # It has none, or a later version's.
            is_cut_short = ended_at and outcome != Outcome.COMPLETED
            end = (
                End(math.inf, ended_at, msgspec.convert(outcome, Outcome)) if is_cut_short else None
            )
            return msgspec.convert(notes, SentNotes).to_notes(end)
    return Notes()


async def _links(pool: Pool, session: SessionInfo, where: str, value: str) -> list[SessionLink]:
    """To the sessions of the same machine that meet the condition."""
    sql = f"""SELECT sessions.name, jsonb_strip_nulls({TITLED}) FROM {SESSIONS}
              WHERE host = %s AND {where} AND message_count > 0 ORDER BY started_at"""
    found = await pool.rows(sql, [session["host"], value])
    return [msgspec.convert({"session_id": x, "title": None, **y}, SessionLink) for x, y in found]


async def unwritten_page(pool: Pool, wanted: Show) -> ShowResult | None:
    """The empty page of a live session that has no transcript yet, if that is what is named."""
    given = RemoteSession.of(wanted.session)
    for (fields,) in await pool.rows(_UNWRITTEN):
        if fields["session_id"] == given.session_id and given.host in ("", fields["host"]):
            return {"session": _convert(fields, SessionInfo), "messages": [], "total": 0}
    return None


async def rows_at(pool: Pool, keys: Sequence[tuple[int, int]]) -> dict[tuple[int, int], Row]:
    """The messages with those keys, each a session's number and a sequence."""
    sql = """SELECT session, sequence, role, at, identity, text, NULL, false,
                 kept OR details ? 'transcript_gone'
             FROM messages JOIN histories USING (session)
             JOIN unnest(%s::bigint[], %s::integer[]) AS wanted (session, sequence)
             USING (session, sequence)"""
    values = [place[0] for place in keys], [place[1] for place in keys]
    found = await pool.rows(sql, values, seconds=SLOW_SECONDS)
    return {(number, rest[0]): Row(*rest) for number, *rest in found}


def _row_of_ps(fields: Mapping[str, Any]) -> LiveSession:
    name = title_line(fields.get("name") or "", masks=True)
    branch = None if fields.get("branch") == "HEAD" else fields.get("branch")
    return _convert({**fields, "name": name, "branch": branch}, LiveSession)


def _convert(fields: Mapping[str, Any], kind: type[Session]) -> Session:
    times = {key: format_time(fields[key] or None) for key in ("started_at", "updated_at")}
    kept = {**fields, **times}.items()
    return msgspec.convert({k: v for k, v in kept if v is not None or k in _ALWAYS_GIVEN}, kind)


async def _with_short_ids(pool: Pool, rows: list[Session]) -> list[Session]:
    sql = "SELECT DISTINCT name FROM sessions WHERE left(name, 6) = ANY (%s::text[])"
    ids = [row["session_id"] for row in rows]
    alike = await pool.rows(sql, [[each[:6] for each in ids]])
    short = short_ids(ids, (name for (name,) in alike))
    for row in rows:
        row["short_id"] = short[row["session_id"]]
    return rows
