"""Every string in a recording's transcripts, with the path of keys that leads to it."""

import json
import sqlite3
from contextlib import closing, suppress

from watchd.tail.inflated import zstd


def strings_below(home):
    for path in sorted(home.rglob("*")):
        if path.is_file():
            for record in _records_in(path):
                yield from _strings_in(record, _kind_of_file(path))


def _kind_of_file(path):
    is_named_by_id = any(character.isdigit() for character in path.stem)
    return (
        path.parent.name if path.parent.name == "sessions" else "" if is_named_by_id else path.stem
    )


def _records_in(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            db.row_factory = sqlite3.Row
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                yield from ({table: dict(row)} for row in db.execute(f'SELECT * FROM "{table}"'))
    elif path.suffix == ".json":
        yield path.read_text()
    elif ".jsonl" in path.suffixes:
        data = path.read_bytes()
        yield from (zstd.decompress(data) if path.suffix == ".zst" else data).splitlines()


def _strings_in(value, path):
    """An object adds its type to the path. JSON within a string or a blob is walked too."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            value = value.decode()
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings_in(item, path)
    elif isinstance(value, dict):
        kinds = [
            value[key] for key in ("type", "subtype", "role") if isinstance(value.get(key), str)
        ]
        path += "".join(f"<{kind}>" for kind in kinds)
        for key, item in value.items():
            yield from _strings_in(item, f"{path}.{key}")
