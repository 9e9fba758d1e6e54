"""Opening a store's file: creating it, migrating it, and handing it to aiosqlite. It all blocks."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Thread

import aiosqlite

from watchd.system import kernel

BUSY_SECONDS = 30
_SETTINGS = """
    PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA temp_store=MEMORY;
    -- A journal that stays in place spares each commit two changes to the folder.
    PRAGMA journal_mode=PERSIST; PRAGMA journal_size_limit=1048576;
    -- The system caches the file already. Spilling would sync the journal in mid-transaction.
    PRAGMA cache_size=-256; PRAGMA cache_spill=OFF"""
_CREATE_META = (
    "CREATE TABLE meta (identity BLOB NOT NULL, oldest_writer INTEGER NOT NULL)",
    "INSERT INTO meta VALUES (randomblob(4), 1)",
)

#: Each migration is a list of statements. A file's ``user_version`` counts those that it has had.
Migrations = Sequence[Sequence[str]]


def create_if_missing(path: Path, migrations: Migrations) -> None:
    """The file appears with its tables, so an empty one is always a sign of damage."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.exists():
        if is_emptied(path):
            emptied_note(path).touch(0o600)
        return
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        _migrate(connection, migrations)
        content = connection.serialize()
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}-") as draft:
        draft.write(content)
        draft.flush()
        kernel.sync(draft.fileno())
        # Another process may have been first. Where there are no links, SQLite makes the file.
        with suppress(OSError):
            os.link(draft.name, path)


def connect(path: Path, migrations: Migrations, *, write: bool) -> aiosqlite.Connection | None:
    """A connection that starts once it is awaited. None if a reader finds no tables."""
    uri = f"{path.as_uri()}?mode={'rwc' if write else 'rw'}"
    connection = sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.executescript(_SETTINGS)
        version = _version_of(connection)
        if not (version or write):
            connection.close()
            return None
        if version < len(migrations) and (write or os.access(path, os.W_OK)):
            _migrate(connection, migrations)
        if write:
            _guard_tables(connection, len(migrations))
    except BaseException:
        connection.close()
        raise
    # aiosqlite's thread is a daemon thread only if one makes it. Any other would hang the exit of
    # a program that never closes its client.
    made: list[aiosqlite.Connection] = []
    maker = Thread(target=lambda: made.append(aiosqlite.Connection(lambda: connection, 64)))
    maker.daemon = True
    maker.start()
    maker.join()
    return made[0]


def is_emptied(path: Path) -> bool:
    """SQLite takes a file of one byte, too, for a new database."""
    return path.stat().st_size <= 1


def emptied_note(path: Path) -> Path:
    """Left by whoever found the store empty and started it afresh, for `doctor` to report."""
    return path.with_name(f"{path.name}.emptied")


def _migrate(connection: sqlite3.Connection, migrations: Migrations) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        version = _version_of(connection)  # Another process may have been first.
        for migration in migrations[version:] if version else (_CREATE_META, *migrations):
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version={max(version, len(migrations))}")


def _guard_tables(connection: sqlite3.Connection, known_migrations: int) -> None:
    """Has each write on this connection fail once a newer version has shut older writers out.

    Triggers check that within the statement, which spares every write a query of its own.
    """
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    for (table,) in connection.execute(sql).fetchall():
        # Signals are deleted by the thousand, and their transaction also writes a guarded table.
        for event in ("INSERT", "UPDATE") if table == "signals" else ("INSERT", "UPDATE", "DELETE"):
            connection.execute(
                f"""CREATE TEMP TRIGGER "{table} {event}" BEFORE {event} ON main."{table}"
                    WHEN (SELECT oldest_writer FROM meta) > {known_migrations}
                    BEGIN SELECT RAISE(ABORT, 'too old to write'); END"""
            )


def _version_of(connection: sqlite3.Connection) -> int:
    [(version,)] = connection.execute("PRAGMA user_version")
    return int(version)
