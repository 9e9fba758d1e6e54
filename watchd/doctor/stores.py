"""The state folder and its databases, opened so that looking migrates nothing."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from watchd.discovery.registry import Root
from watchd.doctor.findings import Finding, format_count, ok, problem, warning
from watchd.index.budget import Budget
from watchd.index.storage import schema
from watchd.index.storage.database import FAULTS, IndexDatabase, is_damage
from watchd.index.storage.salvage import damaged_indexes
from watchd.settings.paths import Home
from watchd.store import bookmarks, signals, state
from watchd.store.connecting import emptied_note, is_emptied

_CHECK_THE_DISK = "Check its permissions and the disk."
_BUSY_SECONDS = 1.0
_CHECK_SECONDS = 3.0
_SMALLEST_PAGE_BYTES = 4096  # Of any store that ccwatch makes.
_STEPS_BETWEEN_LOOKS = 10_000


def stores(home: Home) -> Iterator[Finding]:
    if os.path.isdir(home.path) and home.path.stat().st_mode & 0o077:
        yield warning(f"Other users can enter {home.path}.", "Give it mode 700, with chmod.")
    for store, module in (home.state_db, state), (home.signals_db, signals):
        if os.path.exists(note := emptied_note(store)):
            yield problem(
                f"{store} was found damaged: it was empty, and has been started afresh.",
                f"Put back a backup if you have one, and then delete {note}.",
                path=str(store),
            )
        else:
            yield _check_store(store, len(module.MIGRATIONS))
    yield from _check_index(files := IndexDatabase(home))
    for path in damaged_indexes(files):
        yield warning(
            f"{path.parent} holds a damaged index that was set aside.",
            "Delete that folder once you no longer need what could not be salvaged.",
            path=str(path.parent),
        )


def remembered_roots(home: Home) -> list[Root]:
    # The check of the stores reports an error, here and below.
    with suppress(sqlite3.Error), _open_read_only(home.state_db) as database:
        rows = database.execute("SELECT provider, path FROM roots")
        return [Root(provider, os.fsdecode(path)) for provider, path in rows]
    return []


def bookmark_rows(home: Home) -> list[bookmarks.Bookmark]:
    with suppress(sqlite3.Error, ValueError), _open_read_only(home.state_db) as database:
        rows = database.execute(f"SELECT {bookmarks.COLUMNS} FROM bookmarks")
        return list(map(bookmarks.bookmark_from_row, rows))
    return []


def _check_store(path: Path, migrations: int) -> Finding:
    if not os.path.exists(path):
        return ok(f"{path} will be made when it is needed.", path=str(path))
    if truncation := _truncation(path):
        return _damage(path, truncation)
    try:
        with _open_read_only(path) as database:
            [(verdict,)] = database.execute("PRAGMA quick_check(1)")
            if verdict != "ok":
                return _damage(path, verdict)
            [(version,)] = database.execute("PRAGMA user_version")
            sql = "SELECT oldest_writer FROM meta"
            [(oldest_writer,)] = database.execute(sql) if version else [(0,)]
    except sqlite3.Error as error:
        return _failure(path, error)
    if oldest_writer > migrations:
        return problem(f"A newer ccwatch has changed {path}.", "Upgrade this one.", path=str(path))
    return ok(f"{path} is sound.", path=str(path))


def _check_index(files: IndexDatabase) -> Iterator[Finding]:
    path = str(files.path)
    if files.inode() is None:
        yield ok(f"{path} will be made when it is needed.", path=path)
        return
    try:
        # Another process may be in the middle of making it.
        if (truncation := _truncation(files.path)) and not files.is_taken():
            raise apsw.CorruptError(truncation)
        with closing(files), files.reading() as db:
            [(oldest_writer,)] = db.execute("SELECT oldest_writer FROM meta")
            skipped = int(db.execute("SELECT total(skipped) FROM sources").get)
            state = "is sound" if _is_checked(db) else "opens, and is too large to check whole"
    except FAULTS as error:
        if is_damage(error):
            cure = "Run `ccwatch sync --force` to set it aside and salvage it."
            yield problem(f"{path} is damaged: {error}.", cure, path=path)
        else:
            yield problem(f"{path} cannot be read: {error}.", _CHECK_THE_DISK, path=path)
        return
    if oldest_writer > len(schema.MIGRATIONS):
        yield problem(f"A newer ccwatch has changed {path}.", "Upgrade this one.", path=path)
    else:
        yield ok(f"{path} {state}.", path=path, skipped_lines=skipped)
    if skipped:
        yield warning(
            f"The index left out {format_count(skipped, 'unreadable line')} of transcripts.",
            "The rest is searchable. `ccwatch list --json` gives each session's skipped_lines.",
            path=path,
        )


def _truncation(path: Path) -> str | None:
    """SQLite takes an empty file for a new one, and fills a last page that was cut with zeros."""
    with suppress(OSError):
        if is_emptied(path):
            return "it is empty"
        if path.stat().st_size % _SMALLEST_PAGE_BYTES:
            return "it ends in the middle of a page"
    return None


def _is_checked(db: schema.Db) -> bool:
    """False if time ran out."""
    db.set_progress_handler(Budget(_CHECK_SECONDS).is_spent, _STEPS_BETWEEN_LOOKS)
    try:
        db.check_pages()
    except apsw.InterruptError:
        return False
    finally:
        db.set_progress_handler(None)
    return True


def _failure(path: Path, error: sqlite3.Error) -> Finding:
    match error.sqlite_errorcode & 0xFF:
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR:
            return _damage(path, error)
        case sqlite3.SQLITE_INTERRUPT:
            return ok(f"{path} opens, and is too large to check whole.", path=str(path))
        case sqlite3.SQLITE_BUSY:
            cure = "If it stays so, end the process that has it open."
            return warning(f"{path} is locked.", cure, path=str(path))
    return problem(f"{path} cannot be read: {error}.", _CHECK_THE_DISK, path=str(path))


def _damage(path: Path, reason: object) -> Finding:
    cure = "Move it aside. The next command that needs it starts afresh."
    return problem(f"{path} is damaged: {reason}.", cure, path=str(path))


@contextmanager
def _open_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    give_up = time.monotonic() + _CHECK_SECONDS
    uri = f"{path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS)) as database:
        database.set_progress_handler(lambda: time.monotonic() > give_up, _STEPS_BETWEEN_LOOKS)
        yield database
