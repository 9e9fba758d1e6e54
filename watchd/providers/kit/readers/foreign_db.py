"""Reading another program's SQLite database, while it writes, and without leaving a trace."""

import errno
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from watchd.util.stat_key import StatKey, key_at

T = TypeVar("T")

_BUSY_SECONDS = 2.0
_ATTEMPTS = 5


def read(path: str, ask: Callable[[sqlite3.Connection], T]) -> T:
    """``ask`` sees one state of it, with text as bytes, and may be called again.

    Keep it short, since the owner cannot finish a checkpoint meanwhile. A failure is an OSError.
    """
    failure: object = "it keeps changing"
    for _ in range(_ATTEMPTS):
        main, log = before = stat_keys(path)
        if main is None:
            os.stat(path)
        # With no log nobody has it open, and an ordinary reader would make one and leave it there.
        at_rest = log is None and not os.path.exists(f"{path}-journal")
        uri = Path(path).as_uri() + ("?mode=ro&immutable=1" if at_rest else "?mode=ro")
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS)) as database:
                database.text_factory = bytes
                database.execute("BEGIN")
                answer = ask(database)
        except sqlite3.Error as error:
            failure = error
            if stat_keys(path) == before:
                break
        else:
            if not at_rest or stat_keys(path) == before:
                return answer
    raise OSError(errno.EIO, f"SQLite cannot read it: {failure}", path)


def files_of(path: str) -> tuple[str, str]:
    """A commit changes one of these."""
    return path, f"{path}-wal"


def stat_keys(path: str) -> tuple[StatKey | None, ...]:
    return tuple(map(key_at, files_of(path)))


def tables_in(database: sqlite3.Connection) -> frozenset[str]:
    rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return frozenset(name.decode(errors="replace") for (name,) in rows)


def named_rows(rows: sqlite3.Cursor) -> list[dict[str, object]]:
    """For a table whose columns differ by version."""
    columns = [name for name, *_ in rows.description]
    return [dict(zip(columns, values, strict=True)) for values in rows]
