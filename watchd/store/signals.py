"""Signals: stored before they are acknowledged, and kept for seven days.

A store that an older copy has replaced gets a new identity, by which every cursor finds a gap.
The sign of that is a high-water note that is ahead of the store. One note lies beside the database,
where a sandboxed sender can write it. The other lies outside that folder, and outlasts its restore.
A note is written after the commit, and is not synced, since one that is lost only tells less.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import anyio

from watchd.errors import IdempotencyConflict, WatchError
from watchd.settings.paths import Home
from watchd.store.database import StoreDatabase
from watchd.util.batching import result_or_error
from watchd.util.digest import digest

KEEP_SECONDS = 7 * 86400
# A send may have to wait for one such step. Smaller steps rewrite the index's pages too often.
_PRUNED_AT_ONCE = 10_000
_NOTE_DIGITS = 20
_SENT_AT_ONCE = 1000  # SQLite limits a statement's parameters.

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

_NEWEST = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'signals'), 0)"
# One statement, so that all the fields of a page are of one moment.
_READ = f"""
    SELECT identity, {_NEWEST},
           coalesce((SELECT sequence FROM pruned WHERE channel = ?1), 0),
           coalesce((SELECT id FROM signals WHERE sequence = ?2),
                    (SELECT '' FROM pruned WHERE sequence >= ?2 LIMIT 1)),
           found.*
    FROM meta LEFT JOIN (
        SELECT sequence, id, body, sender, at FROM signals
        WHERE channel = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3) AS found
    ORDER BY found.sequence"""
_DELETE_THROUGH = "DELETE FROM signals WHERE channel = ? AND sequence <= ?"
_NOTE_PRUNED = "REPLACE INTO pruned (channel, sequence) VALUES (?, ?)"


#: Gives the sending session's id. It may block, so one thread runs those of a whole batch.
FindSender = Callable[[], str | None]


class Signal(NamedTuple):
    """A stored signal, without its channel and key."""

    sequence: int
    id: str
    body: str
    sender: str | None
    at: float


class SignalPage(NamedTuple):
    """Some signals of one channel, and what a cursor needs to tell whether it missed any."""

    #: The store's. It is empty if there is no store.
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
    sender: str | None = None
    result: str | WatchError | None = None


class SignalStore:
    """Sends, reads and prunes the signals in ``signals.db``."""

    def __init__(self, home: Home) -> None:
        self.database = StoreDatabase(home, home.signals_db, MIGRATIONS)
        self._inner_note = home.signals_db.with_name("high-water")
        self._outer_note = home.path / "signals-high-water"
        self._queue: list[_Send] = []
        self._committing = anyio.Lock(fast_acquire=True)

    @property
    def is_committing(self) -> bool:
        return self._committing.locked()

    async def create(self) -> None:
        if not await self.database.query("SELECT 1 FROM meta"):
            await self._adopt_restore()

    async def last(self) -> tuple[int, str]:
        """The sequence number and id of the newest signal that is still stored, on any channel."""
        sql = "SELECT sequence, id FROM signals ORDER BY sequence DESC LIMIT 1"
        return next(iter(await self.database.query(sql)), (0, ""))

    async def send(
        self, signal_id: str, channel: str, key: str | None, body: str, find_sender: FindSender
    ) -> str:
        """The id of the first signal with that key. Sends that arrive together share a commit."""
        send = _Send(signal_id, channel, key or f"\n{signal_id}", body, find_sender)
        self._queue.append(send)
        with anyio.CancelScope(shield=True):
            async with self._committing:
                while send.result is None:
                    await self._commit_batch()
        if isinstance(send.result, WatchError):
            raise send.result
        assert send.result is not None
        return send.result

    async def read(self, channel: str, after: int, limit: int) -> SignalPage:
        # The notes come first, or a send in between would put them ahead of the page.
        inner, outer = _read_note(self._inner_note), _read_note(self._outer_note)
        rows = await self.database.query(_READ, channel, after, limit)
        if not rows:
            return SignalPage(b"", 0, 0, None, [])
        identity, newest, pruned, previous_id = rows[0][:4]
        if newest < (noted := max(inner, outer)):
            identity = _identity_after_restore(identity, noted)
        elif newest > outer and newest > _read_note(self._outer_note):  # A sandbox cannot write it.
            _write_note(self._outer_note, newest)
        signals = [Signal(*row[4:]) for row in rows if row[4]]
        return SignalPage(identity, newest, pruned, previous_id, signals)

    async def latest(self, limit: int) -> list[tuple[str, Signal]]:
        """On any channel, the newest first, each with its channel."""
        sql = """SELECT channel, sequence, id, body, sender, at FROM signals
                 ORDER BY sequence DESC LIMIT ?"""
        rows = await self.database.query(sql, limit)
        return [(channel, Signal(*rest)) for channel, *rest in rows]

    async def summaries(self, limit: int) -> list[tuple[str, int, Signal]]:
        """Each channel with its count and newest signal. The last signalled comes first."""
        sql = """SELECT channel, count, sequence, id, body, sender, at FROM (
                     SELECT count(*) AS count, max(sequence) AS sequence FROM signals
                     GROUP BY channel ORDER BY 2 DESC LIMIT ?)
                 JOIN signals USING (sequence) ORDER BY sequence DESC"""
        rows = await self.database.query(sql, limit)
        return [(channel, count, Signal(*rest)) for channel, count, *rest in rows]

    async def newest_on(self, channel: str, through: int) -> tuple[float, str | None] | None:
        """The time and the sender of the channel's last signal up to that sequence number."""
        sql = """SELECT at, sender FROM signals WHERE channel = ? AND sequence <= ?
                 ORDER BY sequence DESC LIMIT 1"""
        return next(iter(await self.database.query(sql, channel, through)), None)

    async def channels_after(self, sequence: int) -> list[str]:
        sql = "SELECT DISTINCT channel FROM signals NOT INDEXED WHERE sequence > ?"
        return [channel for (channel,) in await self.database.query(sql, sequence)]

    async def prune(self, now: float) -> None:
        """Goes from the oldest signal to the first young one, so the rest costs nothing.

        It takes short transactions, between which sends and reads have their turn. A clock may
        have jumped, and a signal from the future keeps only what follows it on its own channel.
        """
        newest = (await self.read("", 0, 0)).newest
        sql = "SELECT sequence FROM signals WHERE at BETWEEN ? AND ? ORDER BY 1 LIMIT 1"
        young = await self.database.query(sql, now - KEEP_SECONDS, now)
        after, before, held = 0, young[0][0] if young else newest + 1, set[str]()
        sql = """SELECT sequence, channel, at FROM signals
                 WHERE sequence > ? AND sequence < ? ORDER BY 1 LIMIT ?"""
        while rows := await self.database.query(sql, after, before, _PRUNED_AT_ONCE):
            last_pruned: dict[str, int] = {}
            for sequence, channel, at in rows:
                if at > now:
                    held.add(channel)
                elif channel not in held:
                    last_pruned[channel] = sequence
            async with self.database.transaction() as connection:
                await connection.executemany(_DELETE_THROUGH, last_pruned.items())
                await connection.executemany(_NOTE_PRUNED, last_pruned.items())
            after = rows[-1][0]

    async def _commit_batch(self) -> None:
        batch, self._queue = self._queue[:_SENT_AT_ONCE], self._queue[_SENT_AT_ONCE:]
        await anyio.to_thread.run_sync(_find_senders, batch)
        try:
            while unsent := [send for send in batch if send.result is None]:
                await self._insert(unsent)
        except WatchError as error:
            for send in unsent:
                send.result = send.result or error

    async def _insert(self, sends: list[_Send]) -> None:
        """One statement, for speed. It adds nothing to a restored store, which is adopted first."""
        rows = [(x.id, x.channel, x.key, x.body, x.sender, time.time()) for x in sends]
        sql = f"""INSERT INTO signals (id, channel, key, body, sender, at)
                  SELECT * FROM (VALUES {", ".join(["(?, ?, ?, ?, ?, ?)"] * len(rows))})
                  WHERE {_NEWEST} >= ? ON CONFLICT (channel, key) DO NOTHING
                  RETURNING sequence, id, body"""
        if added := await self.database.change(sql, *chain(*rows), self._noted()):
            for note in (self._inner_note, self._outer_note):
                _write_note(note, max(added)[0])
        stored = {(signal_id, body) for _, signal_id, body in added}
        for send in sends:
            is_new = (send.id, send.body) in stored
            send.result = send.id if is_new else await self._first_with_key(send)
        if any(send.result is None for send in sends):
            await self._adopt_restore()

    async def _first_with_key(self, send: _Send) -> str | WatchError | None:
        sql = "SELECT id, body FROM signals WHERE channel = ? AND key = ?"
        for first_id, body in await self.database.query(sql, send.channel, send.key):
            if body != send.body:
                return IdempotencyConflict.of_key(send.key, send.channel, first_id)
            return str(first_id)
        return None

    async def _adopt_restore(self) -> None:
        """Stores the identity that readers have given a restored store.

        Its numbers then go on from the noted one, so that no note stays ahead of it.
        """
        async with self.database.transaction() as connection:
            sql = f"SELECT identity, {_NEWEST} FROM meta"
            [(identity, newest)] = await connection.execute_fetchall(sql)
            if newest < (noted := self._noted()):
                identity = _identity_after_restore(identity, noted)
                await connection.execute("UPDATE meta SET identity = ?", [identity])
                await connection.execute("DELETE FROM sqlite_sequence WHERE name = 'signals'")
                await connection.execute(f"INSERT INTO sqlite_sequence VALUES ('signals', {noted})")

    def _noted(self) -> int:
        return max(_read_note(self._inner_note), _read_note(self._outer_note))


def _read_note(path: Path) -> int:
    with suppress(OSError, ValueError), open(path, "rb", buffering=0) as file:
        if (sequence := int(file.read(_NOTE_DIGITS))) < 2**62:  # SQLite could not go on from more.
            return sequence
    return 0


def _write_note(path: Path, sequence: int) -> None:
    """In place and at a fixed width, so that a reader never finds the file empty."""
    flags = os.O_WRONLY | os.O_CREAT
    with suppress(OSError), open(os.open(path, flags, 0o600), "wb", buffering=0) as file:
        file.write(b"%0*d" % (_NOTE_DIGITS, sequence))


def _identity_after_restore(identity: bytes, noted: int) -> bytes:
    """It is not random, so that a reader which cannot write agrees with the next writer."""
    return digest(identity.hex(), noted, size=len(identity))


def _find_senders(batch: list[_Send]) -> None:
    for send in batch:
        if isinstance(sender := result_or_error(send.find_sender), WatchError):
            send.result = sender
        else:
            send.sender = sender
