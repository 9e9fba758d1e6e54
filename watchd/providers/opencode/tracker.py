"""Which sessions a database has, and which have changed, without going through all of them.

New rows are found by rowid. Rows that change in place belong, as a rule, to the few sessions that
changed last. One sum over OpenCode's own counters shows whether that explains everything.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from heapq import nlargest
from typing import NamedTuple

from watchd.providers.kit.readers import foreign_db
from watchd.providers.opencode.tables import MESSAGE_TABLES, Tables, number, text
from watchd.providers.reading import SizeAndTime
from watchd.tail.records import scrub
from watchd.util.times import parse_milliseconds

_ACTIVE_SESSIONS = 16
_BYTES_PER_MESSAGE = 2048  # A guess, for progress. Measuring would read them all.
_IDS_PER_QUERY = 500


class _Marks(NamedTuple):
    """The state of the whole database at one changes."""

    #: Its inode and its tables.
    shape: object = None
    last_rowids: Mapping[str, int] = {}
    session_rows: int = 0
    counter_sum: int = 0


class _Changes(NamedTuple):
    marks: _Marks
    #: None for a session that is not there.
    extents: Mapping[str, SizeAndTime | None]
    counters: Mapping[str, int]


#: Is given the database's path, and the sessions in it that are new, changed or gone.
Listener = Callable[[str, Mapping[str, SizeAndTime | None]], None]


class SessionTracker:
    """Keeps the size and time of each session in one database, and reports those that change."""

    def __init__(self, path: str, listener: Listener) -> None:
        self.path = path
        self.error: OSError | None = None
        self.extents: dict[str, SizeAndTime] = {}
        self._listener = listener
        self._marks = _Marks()
        self._counters: dict[str, int] = {}
        self._active: list[str] = []
        self._refreshed_at = float("-inf")
        self._lock = threading.Lock()

    def refresh(self, as_of: float) -> None:
        with self._lock:
            started = time.monotonic()
            if self._refreshed_at < as_of and (changes := self._read(self._find_changes)):
                self._refreshed_at = started
                self._counters.update(changes.counters)

    def refresh_some(self, choose: Callable[[Tables], Collection[str]]) -> list[SizeAndTime]:
        with self._lock:
            found = self._read(lambda x: _Changes(self._marks, _extents(x, choose(x)), {}))
            return list(filter(None, found.extents.values())) if found else []

    def _read(self, ask: Callable[[Tables], _Changes]) -> _Changes | None:
        """Takes in what ``ask`` finds. None if the database cannot be read."""
        try:
            changes = foreign_db.read(self.path, lambda db: ask(Tables(db)))
        except (FileNotFoundError, NotADirectoryError):
            changes = _Changes(_Marks(), dict.fromkeys(self.extents), {})
        except OSError as error:
            self.error = error
            return None
        self._marks, self.error = changes.marks, None
        self._update(changes.extents)
        return changes

    def _update(self, found: Mapping[str, SizeAndTime | None]) -> None:
        changed = {key: new for key, new in found.items() if new != self.extents.get(key)}
        for key, new in changed.items():
            if new:
                self.extents[key] = new
            else:
                del self.extents[key]
        present = {key: new.written_at for key, new in changed.items() if new}
        latest = nlargest(_ACTIVE_SESSIONS, present, key=present.__getitem__)
        self._active = list(dict.fromkeys(latest + self._active))[:_ACTIVE_SESSIONS]
        if changed:
            self._listener(self.path, changed)

    def _find_changes(self, tables: Tables) -> _Changes:
        old, marks = self._marks, _marks_of(tables, os.stat(self.path).st_ino)
        if marks.shape != old.shape or not tables.of_sessions:
            gone = dict.fromkeys(self.extents)
            return _Changes(marks, gone | _extents(tables, None), self._all_counters(tables))
        suspects = set(self._active)
        for table, rowid in old.last_rowids.items():
            column = "session_id" if table in MESSAGE_TABLES else "id"
            added = tables.rows(f"SELECT {column} FROM {table} NOT INDEXED WHERE rowid > ?", rowid)
            suspects.update(text(key) for (key,) in added)
        counters = dict.fromkeys(suspects, 0) | _counters(tables, suspects)
        explained = sum(count - self._counters.get(key, 0) for key, count in counters.items())
        if old.counter_sum + explained != marks.counter_sum:
            counters = self._all_counters(tables)
            suspects.update(key for key, n in counters.items() if n != self._counters.get(key))
        sql = "SELECT count(*) FROM {} WHERE rowid > ?"
        came = sum(tables.aggregate(sql.format(x), old.last_rowids[x]) for x in tables.of_sessions)
        if old.session_rows + came != marks.session_rows:
            listed = (tables.rows(f"SELECT id FROM {table}") for table in tables.of_sessions)
            suspects |= self.extents.keys() ^ {text(key) for rows in listed for (key,) in rows}
        return _Changes(marks, _extents(tables, suspects), counters)

    def _all_counters(self, tables: Tables) -> dict[str, int]:
        return dict.fromkeys(self._counters, 0) | _counters(tables, None)


def _marks_of(tables: Tables, inode: int) -> _Marks:
    if not tables.of_sessions:
        return _Marks((inode, tables.names))
    growing = [*tables.of_sessions, *tables.names.intersection(MESSAGE_TABLES)]
    table, _, counter = _counter_of(tables)
    return _Marks(
        (inode, tables.names),
        {each: tables.aggregate(f"SELECT max(rowid) FROM {each}") for each in growing},
        sum(tables.aggregate(f"SELECT count(*) FROM {each}") for each in tables.of_sessions),
        tables.aggregate(f"SELECT sum({counter}) FROM {table}"),
    )


def _counter_of(tables: Tables) -> tuple[str, str, str]:
    """A table, its column of session ids, and one that rises when a session changes."""
    if "event_sequence" in tables.names:
        return "event_sequence", "aggregate_id", "seq"
    return tables.of_sessions[0], "id", "time_updated"


def _counters(tables: Tables, ids: Collection[str] | None) -> dict[str, int]:
    if not tables.of_sessions:
        return {}
    table, key, counter = _counter_of(tables)
    rows = _select_among(tables, f"SELECT {key}, {counter} FROM {table}", key, ids)
    return {text(session_id): number(count) for session_id, count in rows}


def _extents(tables: Tables, ids: Collection[str] | None) -> dict[str, SizeAndTime | None]:
    """A session's own time stands still while it works, so its last rows are asked too."""
    counts, times = ["0"], ["s.time_updated"]
    if "event_sequence" in tables.names:
        counts.append("(SELECT seq FROM event_sequence WHERE aggregate_id = s.id)")
    for table in tables.names.intersection(("message", "session_message")):
        own = f"FROM {table} WHERE session_id = s.id"
        last = f"{own} ORDER BY time_created DESC, id DESC LIMIT 1"
        counts.append(f"(SELECT count(*) {own}) * {_BYTES_PER_MESSAGE}")
        times.append(f"(SELECT time_updated {last})")
        if table == "message" and tables.has_old:
            parts = f"FROM part WHERE message_id = (SELECT id {last})"
            counts.append(f"(SELECT count(*) {parts})")
            times.append(f"(SELECT max(time_updated) {parts})")
    size = " + ".join(f"coalesce({each}, 0)" for each in counts)
    written = ", ".join(f"coalesce({each}, 0)" for each in times)
    found: dict[str, SizeAndTime | None] = dict.fromkeys(ids or ())
    for table in reversed(tables.of_sessions):
        sql = f"SELECT s.id, {size}, max(0, {written}) FROM {table} s"
        for key, length, at in _select_among(tables, sql, "s.id", ids):
            written_at = parse_milliseconds(at) or 0.0
            found[text(key)] = SizeAndTime(number(length), written_at, seekable=False)
    return found


def _select_among(
    tables: Tables, sql: str, column: str, ids: Collection[str] | None
) -> Iterable[tuple[object, ...]]:
    if ids is None:
        yield from tables.rows(sql)
    wanted = list(map(scrub, ids or ()))
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        some = wanted[start : start + _IDS_PER_QUERY]
        yield from tables.rows(f"{sql} WHERE {column} IN ({', '.join('?' * len(some))})", *some)
