"""The schema of ``state.db``, and its agents' folders, cursor handles and remembered watches."""

import os
import time
from typing import NamedTuple

from watchd.settings.paths import Home
from watchd.store.database import StoreDatabase

HANDLE_SECONDS = 30 * 86400
WATCH_SECONDS = MESSAGE_SECONDS = 7 * 86400
_IS_OVER = "status NOT IN ('pending', 'sending', 'sent')"
_TOUCH_SECONDS = 3600  # A handle's last use is noted no more often, since noting is a commit.

# Every query names its columns, so that it still works once a later version has added some.
MIGRATIONS = (
    (
        "CREATE TABLE roots (provider TEXT, path BLOB, PRIMARY KEY (provider, path)) WITHOUT ROWID",
        "CREATE TABLE handles (id BLOB PRIMARY KEY, cursor BLOB NOT NULL, used_at REAL NOT NULL)",
        """CREATE TABLE watches (
            session_id TEXT NOT NULL,
            watch_id BLOB NOT NULL,
            name TEXT,
            cursor TEXT NOT NULL,
            used_at REAL NOT NULL,
            PRIMARY KEY (session_id, watch_id))""",
        """CREATE TABLE wakes (
            id TEXT PRIMARY KEY,
            provider TEXT NOT NULL,
            session_id TEXT NOT NULL,
            cursor TEXT NOT NULL,
            caller TEXT NOT NULL,
            created_at REAL NOT NULL,
            deadline REAL NOT NULL,
            status TEXT NOT NULL,
            changed_at REAL NOT NULL,
            reason TEXT,
            position BLOB)""",
        """CREATE TABLE anchors (
            phrase TEXT PRIMARY KEY,
            label TEXT,
            provider TEXT,
            session_id TEXT,
            created_at REAL NOT NULL)""",
        """CREATE TABLE bookmarks (
            provider TEXT NOT NULL,
            session_id BLOB NOT NULL,
            place BLOB NOT NULL,
            edition INTEGER,
            saved_at REAL NOT NULL,
            tags TEXT NOT NULL,
            summary TEXT,
            outline TEXT NOT NULL,
            deleted_at REAL,
            deleted_by TEXT,
            PRIMARY KEY (provider, session_id))""",
    ),
    (
        """CREATE TABLE messages (
            id TEXT NOT NULL UNIQUE,
            kind TEXT NOT NULL,
            sender_id TEXT NOT NULL,
            sender_name TEXT NOT NULL,
            provider TEXT NOT NULL,
            receiver_id TEXT NOT NULL,
            text TEXT NOT NULL,
            created_at REAL NOT NULL,
            key TEXT,
            depth INTEGER NOT NULL,
            caller TEXT NOT NULL,
            sender_rights TEXT NOT NULL,
            cursor TEXT NOT NULL,
            status TEXT NOT NULL,
            reason TEXT,
            changed_at REAL NOT NULL,
            sent_at REAL,
            position BLOB,
            delivered_at REAL,
            answer TEXT,
            UNIQUE (receiver_id, sender_id, key))""",
        "CREATE INDEX messages_by_status ON messages (status)",
    ),
)


class RememberedWatch(NamedTuple):
    """The latest cursor of a watch, kept so that its session can find it again."""

    #: Empty for a watch that was named outside any session.
    session_id: str
    watch_id: bytes
    name: str | None
    cursor: str
    used_at: float


_WATCH_COLUMNS = ", ".join(RememberedWatch._fields)


class StateStore:
    """``state.db``, with its tables ``roots``, ``handles`` and ``watches``."""

    def __init__(self, home: Home) -> None:
        self.database = StoreDatabase(home, home.state_db, MIGRATIONS)
        self._roots: list[tuple[str, str]] = []
        self._roots_key: object = None

    async def roots(self) -> list[tuple[str, str]]:
        """Every request asks, so they are read once a second, or after another process's commit."""
        second = int(time.monotonic())
        if not (key := self.database.connection_key()) or (key, second) != self._roots_key:
            rows = await self.database.query("SELECT provider, path FROM roots")
            self._roots = [(provider, os.fsdecode(path)) for provider, path in rows]
            self._roots_key = key, second
        return self._roots

    async def add_root(self, provider: str, path: str) -> None:
        sql = "INSERT OR IGNORE INTO roots (provider, path) VALUES (?, ?)"
        await self.database.change(sql, provider, os.fsencode(path))
        self._roots_key = None

    async def put_handle(self, handle: bytes, cursor: bytes) -> None:
        sql = """INSERT INTO handles (id, cursor, used_at) VALUES (?, ?, ?)
                 ON CONFLICT DO UPDATE SET cursor = excluded.cursor, used_at = excluded.used_at
                 WHERE used_at < ? OR cursor != excluded.cursor"""
        now = time.time()
        await self.database.change(sql, handle, cursor, now, now - _TOUCH_SECONDS)

    async def keep_handle(self, handle: bytes, used_at: float) -> None:
        """Have it last as if it were used at that time, which may be in the future."""
        sql = "UPDATE handles SET used_at = ? WHERE id = ? AND used_at < ?"
        await self.database.change(sql, used_at, handle, used_at - _TOUCH_SECONDS)

    async def handle(self, handle: bytes) -> tuple[bytes, bool] | None:
        """The cursor's long form, and whether it is time to note the handle's use."""
        now = time.time()
        sql = "SELECT cursor, used_at FROM handles WHERE id = ? AND used_at >= ?"
        rows = await self.database.query(sql, handle, now - HANDLE_SECONDS - _TOUCH_SECONDS)
        return (rows[0][0], rows[0][1] < now - _TOUCH_SECONDS) if rows else None

    async def remember(self, watch: RememberedWatch) -> None:
        sql = f"""INSERT INTO watches ({_WATCH_COLUMNS}) VALUES (?, ?, ?, ?, ?)
                  ON CONFLICT DO UPDATE SET name = coalesce(excluded.name, name),
                      cursor = excluded.cursor, used_at = excluded.used_at"""
        await self.database.change(sql, *watch)

    async def forget(self, watch: RememberedWatch) -> None:
        sql = "DELETE FROM watches WHERE session_id = ? AND watch_id = ?"
        await self.database.change(sql, watch.session_id, watch.watch_id)

    async def remembers(self, session_id: str, watch_id: bytes) -> bool:
        sql = "SELECT 1 FROM watches WHERE session_id = ? AND watch_id = ?"
        return bool(await self.database.query(sql, session_id, watch_id))

    async def watches(self, session_id: str | None) -> list[RememberedWatch]:
        """One session's, or everybody's. The last used comes first."""
        sql = f"""SELECT {_WATCH_COLUMNS} FROM watches WHERE coalesce(?, session_id) = session_id
                  AND used_at >= ? ORDER BY used_at DESC"""
        rows = await self.database.query(sql, session_id, time.time() - WATCH_SECONDS)
        return [RememberedWatch(*row) for row in rows]

    async def prune(self, now: float) -> None:
        if not await self.database.query("SELECT 1 FROM meta"):
            return
        async with self.database.transaction() as connection:
            for table, condition, age in (
                ("handles", "used_at", HANDLE_SECONDS + _TOUCH_SECONDS),
                ("watches", "used_at", WATCH_SECONDS),
                ("wakes", f"{_IS_OVER} AND max(deadline, changed_at)", WATCH_SECONDS),
                ("messages", "changed_at", MESSAGE_SECONDS),
            ):
                await connection.execute(f"DELETE FROM {table} WHERE {condition} < ?", [now - age])
