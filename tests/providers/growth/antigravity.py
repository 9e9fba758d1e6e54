"""Antigravity writes each step to its database, and then to both of its transcripts."""

import sqlite3
from contextlib import closing
from itertools import zip_longest

from providers.samples import copy_home

GENERATING = 8


def grow(sample, box):
    logs = sorted(sample.folder.rglob("transcript*.jsonl"), reverse=True)
    copy_home(sample, box, without=logs)
    writers = [
        *map(add_rows, box.home.glob(".gemini/*/conversations/*.db")),
        *(add_lines(log, box.home / log.relative_to(sample.folder / "home")) for log in logs),
    ]
    for _ in zip_longest(*writers):
        yield


def add_rows(path):
    """Each is there unfinished at first."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous=OFF")
        rows = database.execute("SELECT idx, step_type, status, step_payload FROM steps").fetchall()
        database.execute("DELETE FROM steps")
        add = "REPLACE INTO steps (idx, step_type, status, step_payload) VALUES (?, ?, ?, ?)"
        for number, kind, status, payload in rows:
            database.execute(add, (number, kind, GENERATING, payload[: len(payload) // 2]))
            yield
            database.execute(add, (number, kind, status, payload))
            yield


def add_lines(log, target):
    """Behind the database, and each in two halves."""
    yield from range(3)
    target.parent.mkdir(parents=True, exist_ok=True)
    for line in log.read_bytes().splitlines(keepends=True):
        for half in (line[: len(line) // 2], line[len(line) // 2 :]):
            with target.open("ab") as file:
                file.write(half)
            yield
