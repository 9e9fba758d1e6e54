"""The index on disk: opening it, locking it for a write, and explaining what goes wrong."""

import ctypes
import errno
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote

import apsw

from watchd.errors import ReadOnly, Unavailable, WatchError
from watchd.index.storage.checkpoints import BackgroundCheckpoints
from watchd.index.storage.schema import DOCUMENT_COLUMNS, MIGRATIONS, Db, Table
from watchd.index.storage.tokens import indexable
from watchd.index.storage.tombstones import Tombstones
from watchd.settings.paths import Home
from watchd.system.locks import locked

FAULTS = (apsw.Error, OSError, UnicodeDecodeError)

_BUSY_MILLISECONDS = 10_000
_LOCK_SECONDS = 120.0
_RETRY_SECONDS = 0.002
_CLOSE_SECONDS = 1.0
_KEPT_READERS = 3
_PAGE_BYTES = 8192
_CACHE_KIB = 512  # For each connection. The system caches the file already.
_SIGNS_OF_DAMAGE = ("file format", "vtable constructor", "no such table", "no such column")
_REFUSED_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
# The vocabulary tables hold nothing, so each connection makes its own.
_VOCABULARY = "CREATE VIRTUAL TABLE temp.{0}_{1}_terms USING fts5vocab({0}, {1}_words, row)"


class IndexDatabase:
    """The index's file and its connections. Calls block, and any thread may make them."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.folder = home.index
        self.path = home.index / "index.db"
        #: For a process that writes much, and whose parent empties the log when it has ended.
        self.checkpoints_in_background = False
        self._lock = home.index / "write.lock"
        self._guard = threading.RLock()
        self._writer: tuple[int | None, Db] | None = None
        self._readers: list[tuple[int | None, Db]] = []

    @contextmanager
    def reading(self) -> Iterator[Db]:
        """One state of the index, whatever is written meanwhile."""
        inode = self.inode()
        db = self._reader(inode)
        try:
            with db.snapshot(), db.suspecting_damage():
                yield db
        except BaseException:
            db.close(force=True)
            raise
        if db.filename and len(self._readers) < _KEPT_READERS:
            self._readers.append((inode, db))

    def overlay(self, *, alone: bool = False) -> Db:
        """The index with a layer in memory on top. ``alone`` does without the file."""
        db = _in_memory() if alone else self._open_reader()
        db.execute("ATTACH ':memory:' AS fresh")
        _migrate(db, "fresh")
        _add_vocabulary(db, "fresh")
        # Never committed, so that the layers stay in step whatever others write.
        db.execute("BEGIN")
        known = f"SELECT {DOCUMENT_COLUMNS} FROM {db.table('main', 'sources')}"
        db.execute(f"INSERT INTO fresh.sources ({DOCUMENT_COLUMNS}) {known}")
        db.layers = ("main", "fresh")
        return db

    def check_writable(self) -> None:
        with self.write_lock():
            pass

    def is_taken(self) -> bool:
        """Whether somebody holds the write lock."""
        try:
            with locked(self._lock, 0):
                return False
        except OSError:  # ``write_lock`` reports any error but a timeout.
            return True

    @contextmanager
    def write_lock(self) -> Iterator[None]:
        """No other thread or process writes meanwhile."""
        with self._guard:
            self.home.create()
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with locked(self._lock, _LOCK_SECONDS, _RETRY_SECONDS):
                yield

    @contextmanager
    def writing(self) -> Iterator[Db]:
        """One transaction, under the write lock."""
        with self.write_lock(), self.writer() as db, db.transaction():
            yield db

    @contextmanager
    def writer(self) -> Iterator[Db]:
        """The writing connection, for whoever holds the write lock."""
        try:
            if self._writer is None or self._writer[0] != self.inode():
                self.close_writer()
                db = self._open_writer()
                self._writer = self.inode(), db
            with (db := self._writer[1]).suspecting_damage():
                if db.execute("SELECT oldest_writer FROM meta").get > len(MIGRATIONS):
                    raise Unavailable(f"A newer ccwatch has changed {self.path}. Upgrade this one.")
                yield db
        except FAULTS:
            self.close_writer()
            raise

    def checkpoint(self) -> None:
        """Give back the space of the log, unless a reader still needs it."""
        with self.write_lock(), self.writer() as db, suppress(apsw.BusyError):
            db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def flush(self) -> None:
        """Empty the log into the main file before a clean stop, if that takes little waiting."""
        with suppress(*FAULTS):
            if os.path.getsize(f"{self.path}-wal") and self.path.stat().st_size:
                with closing(_connect(self.path)) as db:
                    db.set_busy_timeout(int(_CLOSE_SECONDS * 1000))
                    db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def close_writer(self) -> None:
        if self._guard.acquire(timeout=_CLOSE_SECONDS):
            writer, self._writer = self._writer, None
            self._guard.release()
            if writer:
                writer[1].close(force=True)

    def close(self) -> None:
        self.close_writer()
        readers, self._readers = self._readers, []
        for _, db in readers:
            db.close(force=True)

    def translate_error(self, error: BaseException) -> WatchError:
        code, reason = getattr(error, "errno", None), getattr(error, "strerror", None) or error
        if isinstance(error, WatchError):
            return error
        if isinstance(error, apsw.FullError) or code in (errno.ENOSPC, errno.EDQUOT):
            return Unavailable(
                f"The disk that holds {self.folder} is full. Free some space, and run "
                "`ccwatch sync`. What was indexed is kept."
            )
        if is_damage(error):
            return Unavailable(
                f"{self.path} is damaged ({reason}). Run `ccwatch sync` outside any sandbox: "
                "it sets the file aside and salvages it."
            )
        if isinstance(error, apsw.BusyError | TimeoutError):
            return Unavailable(f"Another process keeps {self.path} locked. End it, and try again.")
        if isinstance(error, apsw.ReadOnlyError | apsw.CantOpenError) or code in _REFUSED_ERRNOS:
            return ReadOnly(
                f"{self.folder} cannot be written from here. Run this outside any sandbox, or "
                "check the folder's permissions. Searching works all the same."
            )
        if not isinstance(error, FAULTS):
            return Unavailable.of_fault(error, self.home.log)
        return Unavailable(
            f"Cannot use {self.path}: {reason}. Check that its disk has space, and its permissions."
        )

    def inode(self) -> int | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return self.path.stat().st_ino
        return None

    def _reader(self, inode: int | None) -> Db:
        with suppress(IndexError):
            while (kept := self._readers.pop())[0] != inode:
                kept[1].close()
            return kept[1]
        return self._open_reader()

    def _open_reader(self) -> Db:
        if self.inode() is None:
            return _in_memory()
        db = _connect(self.path)
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        if not db.pragma("user_version"):  # The process that is creating it has not committed yet.
            db.close()
            return _in_memory()
        _add_vocabulary(db, "main")
        return db

    def _create_file(self) -> None:
        """It appears with its first page, so an empty one is always a sign of damage."""
        (draft := self.folder / "new.db").unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(Db(str(draft))) as db:
            db.execute(f"PRAGMA page_size={_PAGE_BYTES}; PRAGMA journal_mode=WAL").fetchall()
        for suffix in ("-wal", "-shm"):  # Those of an index that was deleted do not fit this one.
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        draft.rename(self.path)

    def _open_writer(self) -> Db:
        if self.inode() is None:
            self._create_file()
        elif self.path.stat().st_size < _PAGE_BYTES:
            raise apsw.CorruptError("the file was emptied")
        db = _connect(self.path)
        db.execute(f"PRAGMA page_size={_PAGE_BYTES}; PRAGMA journal_mode=WAL").fetchall()
        db.pragma("synchronous", "normal")
        # The size at which the log starts over. Cut any shorter, it would only grow again.
        db.pragma("journal_size_limit", db.pragma("wal_autocheckpoint") * _PAGE_BYTES)
        if db.pragma("user_version") < len(MIGRATIONS):
            with db.transaction():
                _migrate(db, "main")
        _add_vocabulary(db, "main")
        if self.checkpoints_in_background:
            db.set_wal_hook(BackgroundCheckpoints(self._open_reader))
        return db


class WriteTarget:
    """Where changes go: to the file, or to an overlay in its place."""

    def __init__(self, database: IndexDatabase, overlay: Db | None = None) -> None:
        self.database, self.overlay = database, overlay
        self.tombstones = Tombstones(database.folder)

    def reading(self) -> AbstractContextManager[Db]:
        return self.database.reading() if self.overlay is None else nullcontext(self.overlay)

    def writing(self) -> AbstractContextManager[Db]:
        return self.database.writing() if self.overlay is None else nullcontext(self.overlay)


def is_damage(error: BaseException) -> bool:
    if isinstance(error, apsw.SQLError):
        return any(sign in str(error) for sign in _SIGNS_OF_DAMAGE)
    return isinstance(error, apsw.CorruptError | apsw.NotADBError | UnicodeDecodeError)


def _connect(path: Path) -> Db:
    # Read-only would bind an attached layer too. SQLite falls back to it where it must.
    db = Db(f"file:{quote(os.fsencode(path))}", apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
    db.set_busy_timeout(_BUSY_MILLISECONDS)
    # A sandbox can read a WAL database only if these two files are there.
    keep = ctypes.c_int(1)
    db.file_control("main", apsw.SQLITE_FCNTL_PERSIST_WAL, ctypes.addressof(keep))
    db.pragma("temp_store", "memory")
    db.pragma("cache_size", -_CACHE_KIB)
    return db


def _in_memory() -> Db:
    db = Db(":memory:")
    db.pragma("temp_store", "memory")
    _migrate(db, "main")
    _add_vocabulary(db, "main")
    return db


def _migrate(db: Db, layer: str) -> None:
    db.create_scalar_function("indexable", lambda *text: indexable(str(text[0])).decode(), 1)
    for migration in MIGRATIONS[db.pragma("user_version", schema=layer) :]:
        db.execute(migration.format(layer=layer))
    db.pragma("user_version", len(MIGRATIONS), schema=layer)


def _add_vocabulary(db: Db, layer: str) -> None:
    for table in Table:
        db.execute(_VOCABULARY.format(layer, table))
