"""Every query about one session. None touches the tables that hold accounts and credentials."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple
from zlib import crc32

from watchd.model import Details
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.kit.readers import foreign_db
from watchd.tail.records import embedded_json, scrub

#: 2.x copies 1.x sessions and leaves the originals, so its table comes first.
SESSION_TABLES = ("session_v2", "session")
MESSAGE_TABLES = ("session_message", "message", "part")
_PLACEHOLDER_TITLES = ("New session - ", "Child session - ")
_START = (-1 << 62, "")

#: Where a row lies in its session.
Order = tuple[int, str]


class SessionRow(NamedTuple):
    """A session's own row. Its times are in milliseconds."""

    details: Details
    created: int
    updated: int
    is_v2: bool
    project_id: str
    #: None stands for the default agent.
    agent: str | None
    #: Its own rules, which follow its agent's.
    permission: object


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
        self.names = foreign_db.tables_in(db)
        self.has_old = {"message", "part"} <= self.names
        is_ours = self.has_old or "session_message" in self.names
        self.of_sessions = [each for each in SESSION_TABLES if is_ours and each in self.names]

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def aggregate(self, sql: str, *values: object) -> int:
        """The one number that the query gives; 0 for NULL."""
        return number(self.rows(sql, *values)[0][0])

    def head(self, session_id: str) -> SessionRow | None:
        for table in self.of_sessions:
            found = self._db.execute(f"SELECT * FROM {table} WHERE id = ?", (scrub(session_id),))
            for row in foreign_db.named_rows(found):
                times = number(row.get("time_created")), number(row.get("time_updated"))
                return SessionRow(
                    _details_in(row),
                    *times,
                    is_v2=table == "session_v2",
                    project_id=text(row.get("project_id")),
                    agent=text(row.get("agent")) or None,
                    permission=embedded_json(text(row.get("permission")) or "null"),
                )
        return None

    def any_session(self) -> str | None:
        """Empty if there is none yet. None if the database is not OpenCode's."""
        if not self.of_sessions or "project" not in self.names:
            return None
        found = (self.rows(f"SELECT id FROM {each} LIMIT 1") for each in self.of_sessions)
        return next((text(key) for rows in found for (key,) in rows), "")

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
        sql = f"""SELECT seq, id, type, time_created, time_updated, CAST(data AS BLOB), {is_copy}
                  FROM session_message m WHERE session_id = ? AND seq > ? ORDER BY seq"""
        found = []
        for seq, key, kind, made, changed, data, old in self.rows(sql, session_id, after[0]):
            times = number(made), number(changed)
            found.append(RawMessage((seq, text(key)), text(kind), *times, data, [], bool(old)))
        return found

    def _old_messages(self, session_id: str, after: Order) -> list[RawMessage]:
        later = "m.session_id = ? AND (m.time_created, m.id) > (?, ?) ORDER BY m.time_created, m.id"
        values = session_id, *after
        parts, touched = defaultdict(list), defaultdict[bytes, int](int)
        sql = f"""SELECT m.id, p.time_updated, CAST(p.data AS BLOB)
                  FROM message m CROSS JOIN part p ON p.message_id = m.id WHERE {later}, p.id"""
        for key, changed, data in self.rows(sql, *values):
            parts[key].append(data)
            touched[key] = max(touched[key], number(changed))
        found = []
        sql = "SELECT id, time_created, time_updated, CAST(data AS BLOB) FROM message m"
        for key, made, changed, data in self.rows(f"{sql} WHERE {later}", *values):
            times = number(made), max(number(changed), touched[key])
            found.append(RawMessage((made, text(key)), None, *times, data, parts[key], is_old=True))
        return found


def _details_in(row: Mapping[str, object]) -> Details:
    title = text(row.get("title"))
    return Details(
        title=title if title and not title.startswith(_PLACEHOLDER_TITLES) else None,
        cwd=text(row.get("directory")) or None,
        model=text_of(dig(embedded_json(text(row.get("model"))), "id")) or None,
        version=text(row.get("version")) or None,
        parent_id=text(row.get("parent_id")) or None,
        forked_from=text(row.get("fork_session_id")) or None,
    )


def text(value: object) -> str:
    data = value if isinstance(value, bytes) else b""
    return data.decode(errors="replace").replace("\0", "\ufffd")


def number(value: object) -> int:
    return int(value) if isinstance(value, int | float) and abs(value) < 1 << 63 else 0
