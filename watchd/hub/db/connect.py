"""Opening one connection to the database, and saying what to do when that fails."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import psycopg
from psycopg import errors, pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from watchd.errors import InvalidArgument, Unavailable
from watchd.hub.membership import HUB_AT, HubRefused, Membership

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

#: For connecting, and for a quick statement. A dead peer sends no error, so time has to tell.
TIMEOUT_SECONDS = 5.0

_DEFAULTS = {
    "application_name": "ccwatch",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_FILES = frozenset({"passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"})
_SETTINGS = """
    SET search_path = ccwatch; SET jit = off; SET statement_timeout = '2min';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '1min';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""

_AGAIN = "and run `ccwatch hub join` with it"
#: A failed connection has no error code, only libpq's words. The first that fits counts.
_REFUSALS = {
    "password authentication failed|no password supplied": (
        f"Put the role's password in the URL, in PGPASSWORD or in ~/.pgpass, {_AGAIN}."
    ),
    "certificate|private key file": (
        "Use the host name that is in the server's certificate, add "
        f"sslrootcert=FILE to the URL for the authority that signed it, {_AGAIN}."
    ),
    "does not support SSL": "Set `ssl = on` on the server, with a certificate.",
    "not permitted to log in": "Ask whoever runs the hub to give that role LOGIN.",
    "pg_hba.conf": "Add a `hostssl` line for this machine to the server's pg_hba.conf.",
}
_ADVICE = _REFUSALS | {
    '(database|role) ".*" does not exist': (
        "Correct its name in the URL, or create it on the server."
    ),
    "too many|connection slots": "Raise max_connections on the server.",
    "": "Check its host and port, and that PostgreSQL is running there.",
}


def parameters_of(url: str, absolute: Callable[[str], str]) -> dict[str, str]:
    """The URL's, and those of this process's PG* variables, which the daemon does not have."""
    try:
        given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):  # Its message may quote the password.
        given = {}
    server, port = given.get("host", "") + given.get("dbname", ""), given.get("port", "")
    if not given or "\0" in url or "@" in server or re.search("[^0-9,]", port):
        raise InvalidArgument(
            "That is no PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
            "with any @ / : or % in the password as %40 %2F %3A %25."
        )
    inherited = {
        option.keyword.decode(): value
        for option in pq.Conninfo.get_defaults()
        if option.envvar and (value := os.environ.get(option.envvar.decode()))
    }
    return {
        key: absolute(value) if key in _FILES and value not in ("", "system") else value
        for key, value in (inherited | given).items()
    }


async def open_connection(membership: Membership) -> Connection:
    parameters = _DEFAULTS | membership.connection | {"client_encoding": "UTF8"}
    with translate_errors(membership):
        connection = await Connection.connect(make_conninfo("", **parameters), autocommit=True)
        with closing_on_failure(connection):
            await connection.execute(_SETTINGS)
        return connection


@contextmanager
def closing(connection: Connection) -> Iterator[Connection]:
    """Drops the connection at the end. A polite close might wait for a silent peer."""
    with closing_on_failure(connection):
        yield connection
    connection.pgconn.finish()


@contextmanager
def closing_on_failure(connection: Connection) -> Iterator[None]:
    """After a failure, nothing is known of the connection's state."""
    try:
        yield
    except BaseException:
        connection.pgconn.finish()
        raise


@contextmanager
def translate_errors(membership: Membership, seconds: float | None = None) -> Iterator[None]:
    """Sets a deadline, and turns whatever goes wrong into an error that names a next step."""
    hub, seconds = HUB_AT + membership.address, seconds or TIMEOUT_SECONDS
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError:
        raise Unavailable(
            f"{hub} did not answer within {seconds:.0f} s. Check the network and the server."
        ) from None
    except (errors.InvalidSchemaName, errors.UndefinedTable):
        raise Unavailable(f"{hub} has no tables. Run `ccwatch hub join` again.") from None
    except errors.InsufficientPrivilege as error:
        raise HubRefused(
            f"{hub} says: {error.diag.message_primary}. Connect as the role that owns the "
            "database, or as a member of it."
        ) from None
    except psycopg.Error as error:
        # Only the first line: the others may quote the text that was being stored.
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2].strip(" .")
        cause = cause.removeprefix("FATAL:").strip()
        if error.sqlstate and not error.sqlstate.startswith(("08", "57")):
            raise Unavailable(f"{hub} says: {cause}. See the server's log.") from None
        words = next(each for each in _ADVICE if re.search(each, str(error)))
        kind = HubRefused if words in _REFUSALS else Unavailable
        raise kind(f"{hub} cannot be used: {cause}. {_ADVICE[words]}") from None
