"""This machine's connections to its hub. Every statement is safe to repeat, and has a deadline."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import anyio
import msgspec
from psycopg.types.json import set_json_loads

from watchd.errors import Unavailable
from watchd.hub.db import connect, schema
from watchd.hub.db.connect import Connection, closing_on_failure, translate_errors
from watchd.hub.membership import CheckIns, Membership
from watchd.settings.paths import Home
from watchd.version import __version__

Row = tuple[Any, ...]
Values = Sequence[object] | Mapping[str, object]

SLOW_SECONDS = 60.0
_SLOWEST_BYTES_A_SECOND = 20_000
_SHARED_CONNECTIONS = 3
_KEPT_SECONDS = 60.0


class RevisionConflict(Unavailable):
    """The hub refused a write, because it was not based on the revision that the hub has."""

    def __init__(self) -> None:
        super().__init__("The hub has other than this machine last sent. It goes on from there.")


class _Idle(NamedTuple):
    connection: Connection
    membership: Membership
    since: float


class Pool:
    """Runs statements on connections that it keeps for a while, and checks in on each new one."""

    def __init__(self, home: Home) -> None:
        self.home = home
        #: Why the last attempt failed, if it did.
        self.last_error: Unavailable | None = None
        self._idle: list[_Idle] = []
        self._shared = anyio.Semaphore(_SHARED_CONNECTIONS, fast_acquire=True)

    @property
    def membership(self) -> Membership:
        return Membership.required(self.home)

    async def rows(
        self, sql: str, values: Values = (), *, seconds: float | None = None, urgent: bool = False
    ) -> list[Row]:
        """``urgent`` is for callers that run one statement at a time, and must not queue."""

        async def run(connection: Connection, membership: Membership) -> list[Row]:
            # A slow statement's best plan depends on its values, so it is not prepared.
            prepare = False if seconds == SLOW_SECONDS else None
            with closing_on_failure(connection), translate_errors(membership, seconds):
                found = await connection.execute(sql.encode(), values or None, prepare=prepare)
                rows = await found.fetchall() if found.description else []
            self._idle.append(_Idle(connection, membership, time.monotonic()))
            self.last_error = None
            return rows

        async with nullcontext() if urgent else self._shared:
            membership = self.membership
            if any(each.membership != membership for each in self._idle):
                self.close()
            try:
                if self._idle:
                    began_at = time.monotonic()
                    try:
                        return await run(self._idle.pop().connection, membership)
                    except Unavailable:  # The server may have restarted since it was last used.
                        self.close()
                        if time.monotonic() - began_at >= SLOW_SECONDS:
                            raise
                return await run(await self.connect(membership), membership)
            except Unavailable as error:
                self.last_error = error
                raise

    async def store(self, function: str, batch: object, seconds: float = 0.0) -> list[bool]:
        """Calls one of the schema's functions that take a host's batch."""
        membership, payload = self.membership, as_json(batch)
        seconds += connect.TIMEOUT_SECONDS + len(payload) / _SLOWEST_BYTES_A_SECOND
        values = membership.host, membership.machine, payload
        sql = f"SELECT {function}(%s, %s, %s::jsonb)"
        return [ok for (ok,) in await self.rows(sql, values, seconds=seconds, urgent=True)]

    async def heartbeat(self, unsent: int) -> None:
        """Confirms this machine's states now, without waiting for the next check-in."""
        sql = "UPDATE hosts SET heard_at = now(), unsent = %s WHERE name = %s AND machine = %s"
        await self.rows(sql, (unsent, self.membership.host, self.membership.machine), urgent=True)

    async def connect(self, membership: Membership) -> Connection:
        """Nothing is read from a database before it has been checked for a restore."""
        connection = await connect.open_connection(membership)
        set_json_loads(msgspec.json.decode, connection)
        with closing_on_failure(connection):
            await self.check_in(connection, membership)
        return connection

    async def check_in(
        self, connection: Connection, membership: Membership, unsent: int | None = None
    ) -> str:
        """Returns the database's identity. With ``unsent``, it also counts as a heartbeat."""
        with translate_errors(membership):
            version = await schema.version_of(connection)
        if version < len(schema.MIGRATIONS):
            with translate_errors(membership, SLOW_SECONDS):
                await schema.migrate(connection)
        known = CheckIns.load(self.home, membership.host)
        values = membership.host, membership.machine, __version__, known.identity, known.count
        sql = "SELECT * FROM check_in(%s, %s, %s, %s, %s::bigint, %s::integer)"
        with translate_errors(membership):
            found = await connection.execute(sql, (*values, unsent))
            [(identity, count)] = await found.fetchall()
        if count is None and await self._take_name_back(connection, membership):
            return await self.check_in(connection, membership, unsent)
        if count is None:
            raise membership.name_lost()
        CheckIns(identity, membership.host, count).save(self.home)
        self.last_error = None
        return str(identity)

    async def _take_name_back(self, connection: Connection, membership: Membership) -> bool:
        """A machine that renames itself has changed its file before the hub frees the name."""
        if Membership.load(self.home) != membership or membership.is_copy_in(self.home):
            return False
        sql = """UPDATE hosts SET machine = former_machine
                 WHERE name = %s AND former_machine = %s
                     AND coalesce(machine = former_machine, true)"""
        with translate_errors(membership):
            changed = await connection.execute(sql, (membership.host, membership.machine))
        return changed.rowcount > 0

    def close(self, *, only_unused: bool = False) -> None:
        kept_since = time.monotonic() - (_KEPT_SECONDS if only_unused else -1)
        while self._idle and self._idle[0].since < kept_since:
            self._idle.pop(0).connection.pgconn.finish()


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
