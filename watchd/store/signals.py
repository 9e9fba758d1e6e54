"""Signals: stored before they are acknowledged, and kept for seven days."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import anyio

from watchd.errors import IdempotencyConflict, WatchError
from watchd.settings.paths import Home
from watchd.store.database import StoreDatabase
from watchd.store.high_water import HighWater, newest_in
from watchd.util.batching import result_or_error

KEEP_SECONDS = 7 * 86400
# A send may wait for so many. With fewer, each channel's index pages are rewritten too often.
_PRUNED_AT_ONCE = 10_000

MIGRATIONS = (
    (
        """CREATE TABLE signals (
            sequence INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL,
            channel TEXT NOT NULL,
            key TEXT NOT NULL,
            body TEXT NOT NULL,
            sender TEXT,
            at REAL NOT NULL,
            UNIQUE (channel, key))""",
        "CREATE INDEX signals_by_channel ON signals (channel, sequence)",
        "CREATE TABLE pruned (channel TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID",
    ),
)

# One statement, so that the marks and the signals are of one moment.
_READ = """
    SELECT identity,
           coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'signals'), 0),
           coalesce((SELECT sequence FROM pruned WHERE channel = ?1), 0),
           coalesce((SELECT id FROM signals WHERE sequence = ?2),
                    (SELECT '' FROM pruned WHERE sequence >= ?2 LIMIT 1)),
           found.*
    FROM meta LEFT JOIN (
        SELECT sequence, id, body, sender, at FROM signals
        WHERE channel = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3) AS found
    ORDER BY found.sequence"""


#: May block. It runs in the thread that commits, which saves going to another.
FindSender = Callable[[], str | None]


class Signal(NamedTuple):
    sequence: int
    id: str
    body: str
    sender: str | None
    at: float


class SignalPage(NamedTuple):
    identity: bytes
    #: The last sequence number given out, on any channel.
    newest: int
    #: The last one pruned from this channel.
    pruned: int
    #: The id of the signal, on any channel, after which the page begins. It is empty if that
    #: signal may have been pruned, and None if the store has never had it.
    previous_id: str | None
    signals: list[Signal]


@dataclass(eq=False)
class _Send:
    id: str
    channel: str
    key: str
    body: str
    find_sender: FindSender
    sender: str | WatchError | None = None
    result: str | WatchError | None = None


class _Pruning:
    """Goes from the oldest signal to the first young one, so the rest of the store costs nothing.

    A clock may have jumped. A signal stamped in the future must not hold up every channel, so it
    keeps only what follows it on its own.
    """

    def __init__(self, now: float) -> None:
        self._now = now
        self._after = 0
        self._held: set[str] = set()

    def step(self, connection: sqlite3.Connection) -> bool:
        """True if more may be due."""
        sql = "SELECT sequence, channel, at FROM signals WHERE sequence > ? ORDER BY 1 LIMIT ?"
        with closing(connection.execute(sql, (self._after, _PRUNED_AT_ONCE))) as rows:
            passed = list(takewhile(lambda row: not _is_young(row[2], self._now), rows))
        marks: dict[str, int] = {}
        for sequence, channel, at in passed:
            if at > self._now:
                self._held.add(channel)
            elif channel not in self._held:
                marks[channel] = sequence
            self._after = sequence
        sql = "DELETE FROM signals WHERE channel = ? AND sequence <= ?"
        connection.executemany(sql, marks.items())
        sql = "REPLACE INTO pruned (channel, sequence) VALUES (?, ?)"
        connection.executemany(sql, marks.items())
        return len(passed) == _PRUNED_AT_ONCE


def _is_young(at: float, now: float) -> bool:
    return now - KEEP_SECONDS <= at <= now


class SignalStore:
    def __init__(self, home: Home) -> None:
        self.database = StoreDatabase(home, home.signals_db, MIGRATIONS)
        self._high_water = HighWater(home.signals_db)
        self._queue: list[_Send] = []
        self._committing = anyio.Lock(fast_acquire=True)

    @property
    def is_committing(self) -> bool:
        return self._committing.locked()

    async def create(self) -> None:
        if not await self.database.query("SELECT 1 FROM meta"):
            await self.database.transact(self._high_water.check)
        await self.notice_restore()

    async def last(self) -> tuple[int, str]:
        """The sequence number and id of the newest signal that is still stored, on any channel."""
        sql = "SELECT sequence, id FROM signals ORDER BY sequence DESC LIMIT 1"
        return next(iter(await self.database.look_up(sql)), (0, ""))

    async def send(
        self, signal_id: str, channel: str, key: str | None, body: str, find_sender: FindSender
    ) -> str:
        """The id of the first signal with that key. Sends that arrive together share a commit."""
        send = _Send(signal_id, channel, key or f"\n{signal_id}", body, find_sender)
        self._queue.append(send)
        with anyio.CancelScope(shield=True):
            async with self._committing:
                if send.result is None:
                    await self._commit_queue()
        if isinstance(send.result, WatchError):
            raise send.result
        assert send.result is not None
        return send.result

    async def read(self, channel: str, after: int, limit: int) -> SignalPage:
        rows = await self.database.look_up(_READ, channel, after, limit)
        if not rows:
            return SignalPage(b"", 0, 0, None, [])
        identity, newest, pruned, previous_id = rows[0][:4]
        signals = [Signal(*row[4:]) for row in rows if row[4]]
        return SignalPage(identity, newest, pruned, previous_id, signals)

    async def latest(self, limit: int) -> list[tuple[str, Signal]]:
        """On any channel, the newest first, each with its channel."""
        sql = """SELECT channel, sequence, id, body, sender, at FROM signals
                 ORDER BY sequence DESC LIMIT ?"""
        return [
            (channel, Signal(*rest)) for channel, *rest in await self.database.query(sql, limit)
        ]

    async def channels_after(self, sequence: int) -> list[str]:
        sql = "SELECT DISTINCT channel FROM signals NOT INDEXED WHERE sequence > ?"
        return [channel for (channel,) in await self.database.query(sql, sequence)]

    async def prune(self, now: float) -> None:
        """In short transactions, between which sends and reads have their turn."""
        await self.notice_restore()
        oldest = await self.database.query("SELECT at FROM signals ORDER BY sequence LIMIT 1")
        if oldest and not _is_young(oldest[0][0], now):
            pruning = _Pruning(now)
            while await self.database.transact(pruning.step):
                pass

    async def notice_restore(self) -> None:
        """Gives the store a new identity if an older copy has taken its place."""
        noted = await anyio.to_thread.run_sync(self._high_water.read)
        if noted and (page := await self.read("", 0, 0)).identity and page.newest < noted:
            await self.database.transact(self._high_water.check)

    async def _commit_queue(self) -> None:
        batch, self._queue, newest = self._queue, [], 0

        def insert(connection: sqlite3.Connection) -> list[str | WatchError]:
            nonlocal newest
            self._high_water.check(connection)
            results = [_insert(connection, each) for each in batch]
            newest = newest_in(connection)
            return results

        try:
            results = await self.database.transact(
                insert,
                prepare=lambda: _find_senders(batch),
                finish=lambda: self._high_water.write(newest),
            )
        except WatchError as error:
            results = [error] * len(batch)
        for send, result in zip(batch, results, strict=True):
            send.result = result


def _find_senders(batch: list[_Send]) -> None:
    for send in batch:
        send.sender = result_or_error(send.find_sender)


def _insert(connection: sqlite3.Connection, send: _Send) -> str | WatchError:
    if isinstance(send.sender, WatchError):
        return send.sender
    inserted = connection.execute(
        "INSERT OR IGNORE INTO signals (id, channel, key, body, sender, at) VALUES (?,?,?,?,?,?)",
        (send.id, send.channel, send.key, send.body, send.sender, time.time()),
    )
    if inserted.rowcount:
        return send.id
    [(first_id, first_body)] = connection.execute(
        "SELECT id, body FROM signals WHERE channel = ? AND key = ?", (send.channel, send.key)
    )
    if first_body == send.body:
        return str(first_id)
    return IdempotencyConflict.of_key(send.key, send.channel, first_id)
