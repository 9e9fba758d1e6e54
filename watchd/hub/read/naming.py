"""From `ID@HOST`, or from what names no session here, to a session in the hub."""

from collections.abc import Sequence

from watchd import next_steps
from watchd.errors import Ambiguous, NotFound, quoted
from watchd.hub.db.pool import Pool
from watchd.hub.payloads import RemoteSession
from watchd.hub.read.filters import NAME, SESSIONS, TASK, HubFilters
from watchd.tail.records import scrub
from watchd.util.display.headlines import CUT, SEPARATOR
from watchd.util.display.short_ids import MIN_PREFIX
from watchd.util.projects import KnownProject

_LISTED = 20
_TITLE = f"concat_ws('{SEPARATOR}', {NAME}, nullif({TASK}, {NAME}))"
_SESSIONS = f"""
    SELECT place, found.*
    FROM unnest(%s::text[], %s::text[]) WITH ORDINALITY AS given (id, host, place)
    CROSS JOIN LATERAL (
        SELECT * FROM (
            SELECT name, host, id, name <> given.id COLLATE "C" AS distance FROM sessions
            WHERE name >= given.id COLLATE "C" AND name < given.id || chr(1114111) COLLATE "C"
                AND (name = given.id COLLATE "C" OR length(given.id) >= {MIN_PREFIX})
            UNION ALL
            SELECT name, host, id, true FROM sessions JOIN histories ON session = id
            WHERE given_name = given.id
            UNION ALL
            SELECT sessions.name, sessions.host, sessions.id, true FROM {SESSIONS}
            WHERE strpos(given.id, ' ') > 0 AND ({_TITLE} = given.id
                OR right(given.id, 1) = '{CUT}' AND length(given.id) > {MIN_PREFIX}
                    AND {_TITLE} ^@ left(given.id, -1))
        ) AS fitting WHERE given.host IN ('', host) ORDER BY distance LIMIT {_LISTED}) AS found"""
_HOSTS = """SELECT name FROM hosts
            WHERE machine IS NOT NULL OR EXISTS (SELECT FROM sessions WHERE host = hosts.name)"""

_PROJECTS = f"""
    SELECT name, count(*) FROM (
        SELECT DISTINCT sessions.id, regexp_replace(place, '.*/', '') AS name, updated_at
        FROM {SESSIONS} CROSS JOIN unnest(ARRAY[project, project_key]) AS place) AS named
    WHERE name <> '' GROUP BY name ORDER BY max(updated_at) DESC NULLS LAST, name"""


async def look_up(pool: Pool, names: Sequence[str]) -> list[RemoteSession]:
    """A name that fits nothing comes back with the number 0. An unknown host is an error."""
    given = list(map(RemoteSession.of, names))
    rows = await pool.rows(_SESSIONS, ([x.session_id for x in given], [x.host for x in given]))
    found = []
    for place, wanted in enumerate(given, 1):
        own = [row[1:] for row in rows if row[0] == place]
        nearest = {RemoteSession(*row[:3]) for row in own if row[3] == min(each[3] for each in own)}
        if len(nearest) > 1:
            raise Ambiguous(
                f"{quoted(names[place - 1])} fits several sessions in the hub. "
                f"Give one of: {', '.join(sorted(each.name for each in nearest))}.",
                candidates=[{"session_id": x.session_id, "host": x.host} for x in sorted(nearest)],
            )
        found.append(nearest.pop() if nearest else wanted)
    await check_hosts(pool, [each.host for each in found if each.host and not each.number])
    return found


async def find_one(pool: Pool, name: str) -> RemoteSession:
    [found] = await look_up(pool, [name])
    if not found.number:
        raise NotFound(f"The hub has no session {quoted(name, 300)}. {next_steps.FIND_IN_HUB()}")
    return found


async def has_provider(pool: Pool, name: str) -> bool:
    sql = "SELECT 1 FROM sessions WHERE provider = %s LIMIT 1"
    return bool(await pool.rows(sql, [scrub(name)]))


async def has_session(pool: Pool, filters: HubFilters) -> bool:
    sql = f"SELECT 1 FROM sessions WHERE {filters.on_sessions} LIMIT 1"
    return bool(await pool.rows(sql, filters.values))


async def projects(pool: Pool) -> list[KnownProject]:
    """By their folders' names and their remotes'. The one with the latest session is first."""
    return [KnownProject(*row) for row in await pool.rows(_PROJECTS)]


async def check_hosts(pool: Pool, wanted: Sequence[str]) -> None:
    known = [name for (name,) in await pool.rows(_HOSTS)] if wanted else []
    if unknown := [each for each in wanted if each not in known]:
        raise NotFound(
            f"The hub has no machine {quoted(unknown[0])}. Use one of: {', '.join(sorted(known))}."
        )
