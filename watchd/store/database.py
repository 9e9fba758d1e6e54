"""One SQLite file that many processes share, and that a sandbox can still read."""

import errno
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, TypeVar

import anyio

from watchd.errors import ReadOnly, Unavailable, WatchError, is_shortage
from watchd.settings.paths import Home
from watchd.tail.stat_key import Version, stat_key

_BUSY_SECONDS = 30
_ROLLBACK_POLL_SECONDS = 0.1
_SPARE_DESCRIPTORS = 16  # Other threads may have freed some since.
_REFUSED_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
_REFUSALS = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # A quota gives the second.
_OLDEST_WRITER = "SELECT oldest_writer FROM meta"
_SETTINGS = """
    PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;
    -- A journal that stays in place spares each commit two changes to the folder.
    PRAGMA journal_mode=PERSIST; PRAGMA journal_size_limit=1048576;
    -- The system caches the file already. Spilling would sync the journal in mid-transaction.
    PRAGMA cache_size=-256; PRAGMA cache_spill=OFF"""
_CREATE_META = (
    "CREATE TABLE meta (identity BLOB NOT NULL, oldest_writer INTEGER NOT NULL)",
    "INSERT INTO meta VALUES (randomblob(4), 1)",
)

Migration = Sequence[str]
T = TypeVar("T")


def _nothing() -> None:
    pass


class StoreDatabase:
    """Opens when first needed, and again whenever another file has taken its path.

    ``migrations`` only grow. The file's ``user_version`` counts those it has had.
    """

    def __init__(self, home: Home, path: Path, migrations: Sequence[Migration]) -> None:
        self.path = path
        self._home = home
        self._migrations = migrations
        self._turn = anyio.CapacityLimiter(1)
        self._guard = threading.Lock()  # Held by whoever uses the connection.
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def version(self) -> Version | None:
        """Changes with any commit. None while that cannot be told."""
        try:
            return stat_key(self.path.stat())
        except OSError:
            return None

    async def query(self, sql: str, *values: object) -> list[Any]:
        """No rows if the store does not exist. Reading never creates it."""
        give_up = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return await self._in_turn(self._rows, sql, values)
            except Unavailable as error:
                if not _awaits_rollback(error.__cause__) or time.monotonic() > give_up:
                    raise
            await anyio.sleep(_ROLLBACK_POLL_SECONDS)

    async def look_up(self, sql: str, *values: object) -> list[Any]:
        """As ``query``, for a few rows that an index finds.

        Reading them costs far less than going to a thread, which it does only if it must wait.
        """
        if self._guard.acquire(blocking=False):
            try:
                with suppress(sqlite3.Error, OSError):  # The query meets it too, and explains it.
                    if self._connection and self._inode == _inode_of(self.path):
                        return _rows_at_once(self._connection, sql, values)
            finally:
                self._guard.release()
        return await self.query(sql, *values)

    async def transact(
        self,
        work: Callable[[sqlite3.Connection], T],
        prepare: Callable[[], None] = _nothing,
        finish: Callable[[], None] = _nothing,
    ) -> T:
        """``work`` runs in a thread, whole even if the task is cancelled, and is then on disk.

        In the same thread, ``prepare`` runs before anything is locked, and ``finish`` after the
        commit.
        """
        return await self._in_turn(self._transact, work, finish, prepare=prepare)

    async def change(self, sql: str, *values: object) -> int:
        return await self.transact(lambda connection: connection.execute(sql, values).rowcount)

    async def close(self) -> None:
        if self._connection or self._turn.borrowed_tokens:
            with anyio.CancelScope(shield=True):
                await self._in_turn(self._close)

    async def _in_turn(
        self, action: Callable[..., T], *arguments: object, prepare: Callable[[], None] = _nothing
    ) -> T:
        def guarded() -> T:
            prepare()
            with self._guard:
                return action(*arguments)

        return await anyio.to_thread.run_sync(guarded, limiter=self._turn)

    def _rows(self, sql: str, values: Sequence[object]) -> list[Any]:
        with self._using(write=False) as connection:
            return connection.execute(sql, values).fetchall() if connection else []

    def _transact(self, work: Callable[[sqlite3.Connection], T], finish: Callable[[], None]) -> T:
        with self._using(write=True) as connection:
            assert connection is not None
            with _immediate(connection):
                [(oldest_writer,)] = connection.execute(_OLDEST_WRITER)
                if oldest_writer > len(self._migrations):
                    raise Unavailable(
                        f"A newer ccwatch has changed {self.path}. Upgrade this one to write."
                    )
                result = work(connection)
        finish()
        return result

    @contextmanager
    def _using(self, *, write: bool) -> Iterator[sqlite3.Connection | None]:
        try:
            if self._connection is None or self._inode != _inode_of(self.path):
                self._close()
                self._open(write=write)
            yield self._connection
        except (sqlite3.Error, OSError) as error:
            self._close()
            raise self._explained(error, write=write) from error

    def _open(self, *, write: bool) -> None:
        if write:
            self._home.create()
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            if _inode_of(self.path) is None:
                self._create()
            elif is_emptied(self.path):
                emptied_note(self.path).touch(0o600)
        elif _inode_of(self.path) is None:
            return
        uri = f"{self.path.as_uri()}?mode={'rwc' if write else 'rw'}"
        connection = self._connection = sqlite3.connect(
            uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._inode = _inode_of(self.path)
        connection.executescript(_SETTINGS)
        version = _migrations_had(connection)
        if version < len(self._migrations) and (
            write or (version and os.access(self.path, os.W_OK))
        ):
            version = self._migrate(connection)
        if not version:
            self._close()

    def _create(self) -> None:
        """The file appears with its tables, so an empty one is always a sign of damage."""
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
            self._migrate(connection)
            content = connection.serialize()
        with NamedTemporaryFile(dir=self.path.parent, prefix=f".{self.path.name}-") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            # Another process may have been first. Where there are no links, SQLite makes the file.
            with suppress(OSError):
                os.link(draft.name, self.path)

    def _close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _migrate(self, connection: sqlite3.Connection) -> int:
        with _immediate(connection):
            version = _migrations_had(connection)  # Another process may have been first.
            for migration in [_CREATE_META] * (version == 0) + list(self._migrations[version:]):
                for statement in migration:
                    connection.execute(statement)
            version = max(version, len(self._migrations))
            connection.execute(f"PRAGMA user_version={version}")
        return version

    def _explained(self, error: Exception, *, write: bool) -> WatchError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        reason = getattr(error, "strerror", None) or error
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return Unavailable(f"{self.path} is damaged ({reason}). Move it aside to start afresh.")
        if code == sqlite3.SQLITE_BUSY:
            return Unavailable(f"Another process keeps {self.path} locked. End it, and try again.")
        if code == sqlite3.SQLITE_CANTOPEN and (shortage := _shortage_of_descriptors()):
            return Unavailable.of_fault(shortage)
        if _awaits_rollback(error):
            return Unavailable(
                f"A write to {self.path} was cut short, and cannot be undone from here. "
                "Run `ccwatch daemon start` outside any sandbox, and try again."
            )
        if write and (code in _REFUSALS or getattr(error, "errno", None) in _REFUSED_ERRNOS):
            return ReadOnly(f"Cannot write {self.path}: {reason}.")
        return Unavailable(f"Cannot use {self.path}: {reason}. Check its permissions and the disk.")


def is_emptied(path: Path) -> bool:
    """SQLite takes a file of one byte, too, for a new database."""
    return path.stat().st_size <= 1


def emptied_note(path: Path) -> Path:
    """Left by whoever found the store empty and started it afresh, for `doctor` to report."""
    return path.with_name(f"{path.name}.emptied")


def is_disk_full(error: BaseException) -> bool:
    """Whether a write to a store, or to any file, failed for want of space."""
    cause = error.__cause__ if isinstance(error, WatchError) else error
    code, number = getattr(cause, "sqlite_errorcode", 0), getattr(cause, "errno", None)
    return code in _FULL_CODES or number in _FULL_ERRNOS


def _immediate(connection: sqlite3.Connection) -> sqlite3.Connection:
    """As a context manager, it then commits or rolls back."""
    connection.execute("BEGIN IMMEDIATE")
    return connection


def _rows_at_once(connection: sqlite3.Connection, sql: str, values: Sequence[object]) -> list[Any]:
    """Raises if another process has the file locked."""
    connection.execute("PRAGMA busy_timeout=0")
    try:
        return connection.execute(sql, values).fetchall()
    finally:
        connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")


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


def _migrations_had(connection: sqlite3.Connection) -> int:
    [(version,)] = connection.execute("PRAGMA user_version")
    return int(version)


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None
