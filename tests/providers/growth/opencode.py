"""The recorded changes, or else the finished rows one by one, each reply first as a draft."""

import json
import sqlite3
from contextlib import closing
from unittest.mock import patch

from providers.samples import build_database

DATABASE = ".local/share/opencode/opencode.db"


def finished(folder):
    database = sqlite3.connect(":memory:")
    database.executescript((folder / "home" / f"{DATABASE}.sql").read_text())
    return closing(database)


def create_empty(folder, path):
    """With that sample's tables. Gives its owner's connection."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with finished(folder) as sample:
        schema = [sql for (sql,) in sample.execute("SELECT sql FROM sqlite_master") if sql]
    build_database(path, ";".join(["BEGIN", *schema, "COMMIT"]))
    owner = sqlite3.connect(path, check_same_thread=False)
    owner.execute("PRAGMA synchronous=OFF")
    return owner


def upsert(database, table, row):
    """In place, as OpenCode does it, so that the row keeps its rowid."""
    updates = ", ".join(f"{column} = excluded.{column}" for column in row)
    database.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
        f"ON CONFLICT DO UPDATE SET {updates}",
        list(row.values()),
    )


def grow(sample, box):
    log = sample.folder / "row-changes.jsonl"
    # No server plays these rows, and a claimed turn with no server in sight was killed.
    out_of_sight = patch("watchd.system.processes.may_be_hidden", return_value=True)
    with out_of_sight, closing(create_empty(sample.folder, box.home / DATABASE)) as owner:
        yield
        for change in _recorded(log) if log.exists() else _derived(sample.folder):
            with owner:
                for table, row in change:
                    upsert(owner, table, row)
            yield


def _recorded(log):
    for line in log.read_text().splitlines():
        yield [(each["table"], each["row"]) for each in json.loads(line)["upserts"]]


def _derived(folder):
    with finished(folder) as database:
        database.row_factory = lambda cursor, row: dict(
            zip((column[0] for column in cursor.description), row, strict=True)
        )
        tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}

        def rows(table, rest="", *values):
            found = (
                database.execute(f"SELECT * FROM {table} {rest}", values) if table in tables else ()
            )
            return [(table, row) for row in found]

        yield rows("session")
        for table, row in rows("message", "ORDER BY time_created, id"):
            yield [(table, _draft(row))]
            yield rows("part", "WHERE message_id = ?", row["id"])
            if _draft(row) != row:
                yield [(table, row)]
        originals = {row["id"] for _, row in rows("message")}
        copies = [each for each in rows("session_message") if each[1]["id"] in originals]
        yield rows("session_v2") + copies
        for table, row in rows("session_message", "ORDER BY session_id, seq"):
            if (table, row) not in copies:
                if _draft(row) != row:
                    yield [(table, _draft(row))]
                yield [(table, row)]


def _draft(row):
    data = json.loads(row["data"])
    if "completed" not in data["time"]:
        return row
    kept = {key: data[key] for key in data.keys() - {"finish", "error", "content"}}
    return row | {"data": json.dumps(kept | {"time": {"created": data["time"]["created"]}})}
