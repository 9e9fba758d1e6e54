"""Taking stock of the index."""

import os
from contextlib import suppress
from typing import Any

from watchd.index.memory_files import read_by
from watchd.index.query.snapshot import IndexSnapshot, Json
from watchd.index.storage.database import IndexDatabase
from watchd.index.storage.schema import carray
from watchd.index.storage.writing import new_revision
from watchd.model import format_time
from watchd.providers.base import Provider
from watchd.tail.records import scrub

_COUNTS = {
    "sessions": "count(*) FILTER (WHERE NOT is_memory AND messages > 0)",
    "messages": "coalesce(sum(messages) FILTER (WHERE NOT is_memory), 0)",
    "memory_files": "count(*) FILTER (WHERE is_memory AND is_present)",
    "transcripts_gone": "count(*) FILTER (WHERE NOT is_memory AND NOT is_present AND messages > 0)",
    "skipped_lines": "coalesce(sum(skipped), 0)",
    "updated_at": "max(updated_at) FILTER (WHERE NOT is_memory)",
}


def totals(snapshot: IndexSnapshot) -> Json:
    return _counts(snapshot, "1") | snapshot.caveats


def of_provider(snapshot: IndexSnapshot, provider: Provider) -> Json:
    root = provider.root
    own = "provider = ? AND (is_memory OR place = ?) OR id IN carray(?)"
    shared = carray(read_by(snapshot.db, [provider] if os.path.isdir(root) else []))
    return {
        "provider": provider.name,
        "root": scrub(root),
        "folders": [scrub(os.path.join(root, each)) for each in provider.transcript_folders],
        "exists": os.path.isdir(root),
        **_counts(snapshot, own, provider.name, os.fsencode(provider.place), shared),
    }


def bytes_on_disk(database: IndexDatabase) -> int:
    size = 0
    for path in database.folder.glob(f"{database.path.name}*"):
        with suppress(OSError):
            size += path.stat().st_size
    return size


def mark_for_rereading(database: IndexDatabase) -> None:
    """Also looks for damage that no search has met yet."""
    with database.writing() as db:
        db.check_pages()
        sql = "UPDATE sources SET needs_rereading = 1, revision = ? WHERE is_present"
        db.execute(sql, (new_revision(),))


def _counts(snapshot: IndexSnapshot, condition: str, *values: Any) -> Json:
    sql = f"SELECT {', '.join(_COUNTS.values())} FROM {snapshot.db.top}.sources WHERE {condition}"
    [row] = snapshot.db.execute(sql, values)
    counts = dict(zip(_COUNTS, row, strict=True))
    return counts | {"updated_at": format_time(counts["updated_at"])}
