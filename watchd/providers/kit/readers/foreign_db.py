"""Reading another program's SQLite database, while it writes, and without leaving a trace."""

import errno
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from watchd.util.stat_key import StatKey, key_at

T = TypeVar("T")

_BUSY_SECONDS = 2.0
#: Before each attempt. They give an owner that is opening the database time to finish.
_PAUSES_SECONDS = 0.0, 0.0, 0.002, 0.01, 0.05, 0.2
_OWNER_IS_OPENING = "SQLITE_READONLY_RECOVERY", "SQLITE_READONLY_CANTINIT"
_WITHOUT_LOCKS = "mode=ro&immutable=1"
_LOG_HEADER_BYTES = 32
_LOG_MAGICS = bytes.fromhex("377f0682"), bytes.fromhex("377f0683")
_PAGE_SIZES = frozenset(1 << power for power in range(9, 17))


def read(path: str, ask: Callable[[sqlite3.Connection], T]) -> T:
    """``ask`` sees one state of it, with text as bytes, and may be called again.

    Keep it short, since the owner cannot finish a checkpoint meanwhile. A failure is an OSError.
    """
    path = _target_of(path)
    failure: object = "it keeps changing"
    for pause in _PAUSES_SECONDS:
        if pause:
            time.sleep(pause)
        before = stat_keys(path)
        options = _options_for(path, *before)
        uri = f"{Path(path).as_uri()}?{options}"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS)) as database:
                database.text_factory = bytes
                database.execute("BEGIN")
                answer = ask(database)
        except sqlite3.Error as error:
            failure = error
            awaits_owner = getattr(error, "sqlite_errorname", None) in _OWNER_IS_OPENING
            if not awaits_owner and stat_keys(path) == before:
                break
        else:
            if options != _WITHOUT_LOCKS or stat_keys(path) == before:
                return answer
    raise OSError(errno.EIO, f"SQLite cannot read it: {failure}", path)


def _options_for(path: str, main: StatKey | None, log: StatKey | None) -> str:
    """An owner may not wait for a lock as it starts, so these avoid any that could stop it."""
    size = main.size if main else os.stat(path).st_size
    # With no log nobody has it open, and an ordinary reader would make one and leave it there.
    if not size or not (log or os.path.exists(f"{path}-journal")):
        return _WITHOUT_LOCKS
    # SQLite ignores such a log, but with `readonly_shm` it tries for ten seconds and then fails.
    if log and log.size >= _LOG_HEADER_BYTES and not _has_frames(f"{path}-wal"):
        return _WITHOUT_LOCKS
    # After a crash an ordinary reader would rebuild the log's index, under an exclusive lock.
    return "mode=ro&readonly_shm=1" if os.path.exists(f"{path}-shm") else "mode=ro"


def _has_frames(log_path: str) -> bool:
    """Whether the log has a sound header, and something after it."""
    try:
        with open(log_path, "rb", buffering=0) as log:
            start = log.read(_LOG_HEADER_BYTES + 1)
    except FileNotFoundError:
        return False
    is_sound = start[:4] in _LOG_MAGICS and int.from_bytes(start[8:12]) in _PAGE_SIZES
    return is_sound and len(start) > _LOG_HEADER_BYTES


def files_of(path: str) -> tuple[str, str]:
    """A commit changes one of these."""
    target = _target_of(path)
    return target, f"{target}-wal"


def _target_of(path: str) -> str:
    """SQLite keeps the log beside the file that a link leads to."""
    return os.path.realpath(path) if os.path.islink(path) else path


def stat_keys(path: str) -> tuple[StatKey | None, ...]:
    return tuple(map(key_at, files_of(path)))


def tables_in(database: sqlite3.Connection) -> frozenset[str]:
    rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return frozenset(name.decode(errors="replace") for (name,) in rows)


def named_rows(rows: sqlite3.Cursor) -> list[dict[str, object]]:
    """For a table whose columns differ by version."""
    columns = [name for name, *_ in rows.description]
    return [dict(zip(columns, values, strict=True)) for values in rows]
