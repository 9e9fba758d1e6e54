"""One SQLite file that many processes share, and that a sandbox can still read."""

import errno
import os
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiosqlite
import anyio

from watchd.errors import ReadOnly, Unavailable, WatchError, is_shortage
from watchd.settings.paths import Home
from watchd.store.connecting import BUSY_SECONDS, Migrations, connect, create_if_missing
from watchd.util.stat_key import StatKey, key_at

_ROLLBACK_POLL_SECONDS = 0.1
_SPARE_DESCRIPTORS = 16  # Other threads may have freed some since.
_REFUSED_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
_REFUSED_CODES = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # A quota gives the second.


class StoreDatabase:
    """Opens its file when first needed, and again whenever something else has changed it.

    Tasks take turns on the one connection, so none sees another's open transaction. A turn is
    shielded, because cancelling an aiosqlite call would not stop its statement.
    """

    def __init__(self, home: Home, path: Path, migrations: Migrations) -> None:
        self.path = path
        self._home = home
        self._migrations = migrations
        self._lock = anyio.Lock(fast_acquire=True)
        self._connection: aiosqlite.Connection | None = None
        self._is_writer = False
        # SQLite's own check would miss a backup that was copied over the file and written since.
        self._file_key: StatKey | None = None

    def version(self) -> object:
        """Changes with any commit, and is empty with no file. None while that cannot be told."""
        key = key_at(self.path)
        return () if key is None else key if key.is_settled else None

    def connection_key(self) -> object:
        """As ``version``, but our own commits keep it. It may miss one made at that instant."""
        return self._connection if key_at(self.path) == self._file_key else None

    async def query(self, sql: str, *values: object) -> list[Any]:
        """No rows if the store does not exist. Reading never creates it."""
        give_up = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                async with self._use(write=False) as connection:
                    return [*await connection.execute_fetchall(sql, values)] if connection else []
            except Unavailable as error:
                if not _awaits_rollback(error.__cause__) or time.monotonic() > give_up:
                    raise
            await anyio.sleep(_ROLLBACK_POLL_SECONDS)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[aiosqlite.Connection]:
        """The block is on disk when it ends, or else undone as a whole."""
        async with self._use(write=True) as connection:
            assert connection is not None
            try:
                await connection.execute_fetchall("BEGIN IMMEDIATE")
                yield connection
                await connection.commit()
            except BaseException:  # asyncio's own `Task.cancel` gets through a shield.
                await connection.rollback()
                raise

    async def change(self, sql: str, *values: object) -> list[Any]:
        """One statement, which is on disk when this returns. Gives the rows of its RETURNING."""
        async with self._use(write=True) as connection:
            assert connection is not None
            return [*await connection.execute_fetchall(sql, values)]

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                await self._disconnect()

    @asynccontextmanager
    async def _use(self, *, write: bool) -> AsyncIterator[aiosqlite.Connection | None]:
        async with self._lock:
            with anyio.CancelScope(shield=True):
                try:
                    key = key_at(self.path)
                    is_stale = key != self._file_key or (write and not self._is_writer)
                    if self._connection is None or is_stale:
                        await self._disconnect()
                        if write or key or self.path.exists():  # It raises if we may not look.
                            opened = await anyio.to_thread.run_sync(self._open, write)
                            self._connection = await opened if opened else None
                    yield self._connection
                    before, after = self._file_key, key_at(self.path) if write else None
                    if before and after and before.inode == after.inode:
                        self._file_key = after  # Our own commit is no reason to open it again.
                except (sqlite3.Error, OSError) as error:
                    await self._disconnect()
                    raise self._translate(error, write=write) from error

    def _open(self, write: bool) -> aiosqlite.Connection | None:
        if write:
            self._home.create()
            create_if_missing(self.path, self._migrations)
        self._file_key, self._is_writer = key_at(self.path), write
        return connect(self.path, self._migrations, write=write)

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    def _translate(self, error: Exception, *, write: bool) -> WatchError:
        path, extended_code = self.path, getattr(error, "sqlite_errorcode", 0)
        code = extended_code & 0xFF
        reason = getattr(error, "strerror", None) or error
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return Unavailable(f"{path} is damaged ({reason}). Move it aside to start afresh.")
        if extended_code == sqlite3.SQLITE_CONSTRAINT_TRIGGER:
            return Unavailable(f"A newer ccwatch has changed {path}. Upgrade this one to write.")
        if code == sqlite3.SQLITE_BUSY:
            return Unavailable(f"Another process keeps {path} locked. End it, and try again.")
        if code == sqlite3.SQLITE_CANTOPEN and (shortage := _shortage_of_descriptors()):
            return Unavailable.of_fault(shortage)
        if _awaits_rollback(error):
            return Unavailable(
                f"A write to {path} was cut short, and cannot be undone from here. "
                "Run `ccwatch daemon start` outside any sandbox, and try again."
            )
        if write and (code in _REFUSED_CODES or getattr(error, "errno", None) in _REFUSED_ERRNOS):
            return ReadOnly(f"Cannot write {path}: {reason}.")
        return Unavailable(f"Cannot use {path}: {reason}. Check its permissions and the disk.")


def is_disk_full(error: BaseException) -> bool:
    """Whether a write to a store, or to any file, failed for want of space."""
    cause = error.__cause__ if isinstance(error, WatchError) else error
    code, number = getattr(cause, "sqlite_errorcode", 0), getattr(cause, "errno", None)
    return code in _FULL_CODES or number in _FULL_ERRNOS


def _awaits_rollback(error: BaseException | None) -> bool:
    """Its writer was killed mid-commit. Whoever next opens it with the right to write mends it."""
    return getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY_ROLLBACK


def _shortage_of_descriptors() -> OSError | None:
    """SQLite has one code for that and for a refusal to write, so this tries to open a few."""
    with ExitStack() as opened:
        try:
            for _ in range(_SPARE_DESCRIPTORS):
                opened.enter_context(open(os.devnull, "rb"))
        except OSError as error:
            return error if is_shortage(error) else None
    return None
