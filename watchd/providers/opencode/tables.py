"""Every query about one session. None touches the tables that hold accounts and credentials."""

import sqlite3
from collections import Counter, defaultdict
from typing import Any, NamedTuple
from zlib import crc32

from watchd.tail.records import scrub

#: 2.x copies 1.x sessions and leaves the originals, so its table comes first.
SESSION_TABLES = ("session_v2", "session")
MESSAGE_TABLES = ("session_message", "message", "part")
_START = (-1 << 62, "")

#: Where a row lies in its session.
Order = tuple[int, str]


class SessionRow(NamedTuple):
    """A session's own row. Its times are in milliseconds."""

    title: str
    directory: str
    parent_id: str
    version: str
    #: JSON.
    model: str
    created: int
    updated: int
    is_v2: bool


class RawMessage(NamedTuple):
    """One message as it is stored, with its parts."""

    order: Order
    #: None in 1.x, where the data has the role and the parts have rows of their own.
    kind: str | None
    created: int
    updated: int
    data: bytes
    parts: list[bytes]
    is_old: bool


class Tables:
    """The database as one transaction sees it."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        listed = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.names = frozenset(text(name) for (name,) in listed)
        has_old = {"message", "part"} <= self.names
        is_ours = has_old or "session_message" in self.names
        self.of_sessions = [each for each in SESSION_TABLES if is_ours and each in self.names]
        self.has_old = has_old

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def figure(self, sql: str, *values: object) -> int:
        """What an aggregate gives; 0 for NULL."""
        return number(self.rows(sql, *values)[0][0])

    def head(self, session_id: str) -> SessionRow | None:
        for table in self.of_sessions:
            # Columns come and go between versions.
            found = self._db.execute(f"SELECT * FROM {table} WHERE id = ?", (scrub(session_id),))
            for values in found.fetchall():
                row = {
                    name: value for (name, *_), value in zip(found.description, values, strict=True)
                }
                return SessionRow(
                    title=text(row.get("title")),
                    directory=text(row.get("directory")),
                    parent_id=text(row.get("parent_id")),
                    version=text(row.get("version")),
                    model=text(row.get("model")),
                    created=number(row.get("time_created")),
                    updated=number(row.get("time_updated")),
                    is_v2=table == "session_v2",
                )
        return None

    def children(self, session_id: str) -> list[str]:
        return [
            text(child)
            for table in self.of_sessions
            for (child,) in self.rows(f"SELECT id FROM {table} WHERE parent_id = ?", session_id)
        ]

    def checksums(self) -> Counter[str]:
        """For each session, the sum of the CRCs of its title and its rows."""
        selects = [f"id, CAST(title AS BLOB) FROM {each}" for each in self.of_sessions]
        for table in self.names.intersection(MESSAGE_TABLES if self.of_sessions else ()):
            selects.append(f"session_id, CAST(data AS BLOB) FROM {table}")
        sums: Counter[str] = Counter()
        for select in selects:
            for session_id, data in self._db.execute(f"SELECT {select}"):
                sums[text(session_id)] += crc32(data or b"")
        return sums

    def message_table(self, session_id: str) -> str:
        """Some 1.x versions note a change of model in the new table, and nothing else."""
        if not self.has_old:
            return "session_message"
        sql = "SELECT 1 FROM session_message WHERE session_id = ? AND type IN ('user', 'assistant')"
        is_new = "session_message" in self.names and self.rows(f"{sql} LIMIT 1", session_id)
        return "session_message" if is_new else "message"

    def has_row(self, table: str, order: Order) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {table} WHERE id = ?", order[1]))

    def messages(self, table: str, session_id: str, after: Order | None) -> list[RawMessage]:
        read = self._old_messages if table == "message" else self._new_messages
        return read(session_id, after or _START)

    def _new_messages(self, session_id: str, after: Order) -> list[RawMessage]:
        is_copy = "EXISTS (SELECT 1 FROM message WHERE id = m.id)" if self.has_old else "0"
        rows = self.rows(
            f"""SELECT seq, id, type, time_created, time_updated, CAST(data AS BLOB), {is_copy}
                FROM session_message m WHERE session_id = ? AND seq > ? ORDER BY seq""",
            session_id,
            after[0],
        )
        return [
            RawMessage(
                (seq, text(key)), text(kind), number(made), number(changed), data, [], bool(old)
            )
            for seq, key, kind, made, changed, data, old in rows
        ]

    def _old_messages(self, session_id: str, after: Order) -> list[RawMessage]:
        later = "m.session_id = ? AND (m.time_created, m.id) > (?, ?) ORDER BY m.time_created, m.id"
        parts, touched = defaultdict(list), defaultdict[bytes, int](int)
        for key, changed, data in self.rows(
            f"""SELECT m.id, p.time_updated, CAST(p.data AS BLOB)
                FROM message m CROSS JOIN part p ON p.message_id = m.id WHERE {later}, p.id""",
            session_id,
            *after,
        ):
            parts[key].append(data)
            touched[key] = max(touched[key], number(changed))
        rows = self.rows(
            f"""SELECT id, time_created, time_updated, CAST(data AS BLOB)
                FROM message m WHERE {later}""",
            session_id,
            *after,
        )
        return [
            RawMessage(
                (made, text(key)),
                None,
                number(made),
                max(number(changed), touched[key]),
                data,
                parts[key],
                is_old=True,
            )
            for key, made, changed, data in rows
        ]


def text(value: object) -> str:
    return (
        value.decode(errors="replace").replace("\0", "\ufffd") if isinstance(value, bytes) else ""
    )


def number(value: object) -> int:
    return int(value) if isinstance(value, int | float) and abs(value) < 1 << 63 else 0
