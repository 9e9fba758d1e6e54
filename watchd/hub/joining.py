"""Joining a hub, checking that it can be used, and leaving it."""

import re
import socket
from secrets import token_hex

from watchd.api.admin.hub import HubJoin
from watchd.errors import InvalidArgument, quoted
from watchd.hub.db import schema
from watchd.hub.db.connect import closing, open_connection, translate_errors
from watchd.hub.db.pool import SLOW_SECONDS, Pool, as_json
from watchd.hub.membership import Membership, birthplace_of
from watchd.hub.payloads import SentStatus
from watchd.hub.send.redaction import is_project_shared
from watchd.settings.paths import Home

_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_PURGE_SECONDS = 600.0

_CLAIM = """
    INSERT INTO hosts (name, machine) VALUES (%(host)s, %(machine)s)
    ON CONFLICT (name) DO UPDATE SET machine = excluded.machine, heard_at = NULL,
        former_machine = NULL, unwritten = NULL
    WHERE hosts.machine IS NULL OR hosts.machine = excluded.machine OR %(take_over)s RETURNING 1"""
# The daemon sends a new status for what is still shared. The rest must not seem live for ever.
_FORGET_STATES = """
    UPDATE followings SET status = NULL, is_live = false, rested_at = NULL, revision = NULL
    FROM sessions WHERE session = id AND host = %(host)s AND (is_live OR rested_at IS NULL)"""
_SENT = "SELECT id, cwd, project FROM sessions WHERE host = %(host)s"
_WITHHOLD = """UPDATE followings SET status = %s::jsonb, rested_at = NULL, revision = NULL
               WHERE session = ANY (%s::bigint[])"""
_WITHHELD = SentStatus(
    problem="Its project is no longer shared. Join there again with it in --only."
)
_PURGE = "DELETE FROM streams USING sessions WHERE streams.id = sessions.id AND host = %(host)s"
# If a copy of a home gives the name up, the original takes it back when it next checks in.
_GIVE_UP = """
    UPDATE hosts SET machine = NULL, heard_at = NULL, former_machine = %(former)s, unwritten = NULL
    WHERE name = %(host)s AND machine = %(machine)s"""


def propose_membership(
    home: Home, connection: dict[str, str], name: str | None, only: list[str] | None
) -> Membership:
    before = Membership.load_if_sound(home)
    host = name if name is not None else before.host if before else _own_name()
    if not _HOST_NAME.fullmatch(host):
        raise InvalidArgument(
            f"{quoted(host)} cannot name a machine. "
            "Give --name up to 63 letters, digits, dots, dashes and underscores."
        )
    machine, salt = (before.machine, before.salt) if before else (token_hex(8), token_hex(16))
    if before and before.host != host and before.is_copy_in(home):
        machine = token_hex(8)
    kept = before.only if before else ()  # A new password must not begin to share everything.
    home.create()
    projects = kept if only is None else tuple(only)
    return Membership(connection, host, machine, projects, salt, token_hex(8), birthplace_of(home))


async def join(home: Home, membership: Membership, request: HubJoin) -> int:
    """Returns how many sessions the hub keeps that are no longer shared.

    Without ``request.commit`` it only finds out whether it could, and changes nothing.
    """
    before, take_over = Membership.load_if_sound(home), request.take_over
    values = {"host": membership.host, "machine": membership.machine, "take_over": take_over}
    with closing(await open_connection(membership)) as connection:
        schema.check_server(connection)
        with translate_errors(membership, SLOW_SECONDS):
            async with connection.transaction(force_rollback=not request.commit):
                await schema.migrate(connection)
                if not await (await connection.execute(_CLAIM, values)).fetchall():
                    raise InvalidArgument(
                        f"Another machine has the name {membership.host} in this hub. Choose "
                        "another with --name, or add --take-over if this one replaces it."
                    )
                await connection.execute(_FORGET_STATES, values)
                if before and before.host != membership.host:
                    old = {"host": before.host, "former": before.machine}
                    await connection.execute(_GIVE_UP, values | old)
                sent = await (await connection.execute(_SENT, values)).fetchall()
                withheld = [n for n, *where in sent if not is_project_shared(membership, *where)]
                await connection.execute(_WITHHOLD, (as_json(_WITHHELD), withheld))
                if request.commit:  # A name that is claimed and not remembered would seem taken.
                    membership.save(home)
    return len(withheld)


async def leave(pool: Pool, *, purge: bool) -> int:
    """Returns how many sessions were removed from the hub."""
    membership = pool.membership
    former = membership.machine if membership.is_copy_in(pool.home) else None
    values = {"host": membership.host, "machine": membership.machine, "former": former}
    connection = await pool.connect(membership)
    with closing(connection), translate_errors(membership, _PURGE_SECONDS if purge else None):
        async with connection.transaction():
            await connection.execute("SET LOCAL statement_timeout = 0")
            # This waits for whatever is being stored, and nothing is accepted after it.
            await connection.execute("SELECT FROM hosts WHERE name = %(host)s FOR UPDATE", values)
            await connection.execute(_GIVE_UP, values)
            return (await connection.execute(_PURGE, values)).rowcount if purge else 0


async def probe(membership: Membership) -> None:
    """Raises if the hub cannot be used. Unlike a check-in, it changes nothing there."""
    sql = "SELECT FROM hosts WHERE name = %s AND machine IS DISTINCT FROM %s"
    with closing(await open_connection(membership)) as connection, translate_errors(membership):
        await schema.version_of(connection)
        if (await connection.execute(sql, (membership.host, membership.machine))).rowcount:
            raise membership.name_lost()


def _own_name() -> str:
    return re.sub("[^a-z0-9_-]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-_")
