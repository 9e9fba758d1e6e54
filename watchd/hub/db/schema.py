"""The hub's tables, made and changed by numbered files that only grow."""

from importlib.resources import files

from watchd.hub.db.connect import Connection
from watchd.hub.membership import HubRefused
from watchd.version import __version__

#: In order. The schema's version is how many of them have run.
MIGRATIONS = [
    each.read_text()
    for each in sorted(files("watchd.hub").joinpath("migrations").iterdir(), key=str)
    if each.name[0].isdecimal()
]
_OLDEST_SERVER = 15
_LOCK = int.from_bytes(b"ccwatch")


def check_server(connection: Connection) -> None:
    if (major := connection.info.server_version // 10000) < _OLDEST_SERVER:
        raise HubRefused(
            f"The server runs PostgreSQL {major}. Upgrade it to {_OLDEST_SERVER} or later."
        )
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise HubRefused(
            f"The database's encoding is {encoding}, which cannot hold every text. "
            "Make one with `createdb --encoding=UTF8 --template=template0 NAME`."
        )


async def version_of(connection: Connection) -> int:
    """Raises HubRefused if this ccwatch is too old for it."""
    found = await connection.execute("SELECT version, oldest_user FROM meta")
    version, oldest_user = await found.fetchone() or (0, 0)
    if oldest_user > len(MIGRATIONS):
        raise HubRefused(
            f"A newer ccwatch has taken the hub's schema to version {version}, and ccwatch "
            f"{__version__} knows only {len(MIGRATIONS)}. Upgrade ccwatch on this machine."
        )
    return int(version)


async def migrate(connection: Connection) -> None:
    """Any number of machines may try at once."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        found = await connection.execute(
            """SELECT count(DISTINCT n.oid), count(c.oid) FROM pg_namespace n
               LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = 'meta'
               WHERE nspname = 'ccwatch'"""
        )
        has_schema, has_tables = await found.fetchone() or (0, 0)
        if not has_schema:  # IF NOT EXISTS would ask for the right to create it all the same.
            await connection.execute("CREATE SCHEMA ccwatch")
        done = await version_of(connection) if has_tables else 0
        for version, script in enumerate(MIGRATIONS[done:], done + 1):
            await connection.execute(script.encode())
            await connection.execute("UPDATE meta SET version = %s", [version])
