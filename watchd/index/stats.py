"""How much the index has, for `sync` and `sources`."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from watchd.api.admin.maintenance import IndexCounts, SourceInfo, SourcesResult, SyncResult
from watchd.index.ingest.indexer import Indexer
from watchd.index.memory_files import read_by
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.semantic.embedding import Embedding
from watchd.index.storage.schema import Db, carray
from watchd.providers.base import Provider
from watchd.tail.records import scrub
from watchd.util.times import format_time

_COUNTS = """count(*) FILTER (WHERE NOT is_memory AND messages > 0),
    coalesce(sum(messages) FILTER (WHERE NOT is_memory), 0),
    count(*) FILTER (WHERE is_memory AND is_present),
    count(*) FILTER (WHERE NOT is_memory AND NOT is_present AND messages > 0),
    coalesce(sum(skipped), 0),
    max(updated_at) FILTER (WHERE NOT is_memory)"""


def totals(snapshot: IndexSnapshot, embedding: Embedding, began: float) -> SyncResult:
    return {
        **_count(snapshot.db, "1"),
        **snapshot.caveats,  # type: ignore[typeddict-item]  # Only the shell adds `fetched`.
        "meaning": embedding.status(snapshot.db),
        "seconds": round(time.monotonic() - began, 3),
    }


def sources(snapshot: IndexSnapshot, indexer: Indexer, listed: Sequence[Provider]) -> SourcesResult:
    path, size = indexer.database.path, 0
    for each in path.parent.glob(f"{path.name}*"):
        with suppress(OSError):
            size += each.stat().st_size
    return {
        "sources": [_describe(snapshot.db, each) for each in listed],
        "index": {
            "path": str(path),
            "bytes": size,
            "complete": not snapshot.incomplete,
            # After a failure, the overlay has just read all that the file lacks.
            "checked_at": format_time(time.time() if indexer.failure else indexer.checked_at),
        },
        "meaning": indexer.embedding.status(snapshot.db),
        **snapshot.caveats,
    }


def _describe(db: Db, provider: Provider) -> SourceInfo:
    root, exists = provider.root, os.path.isdir(provider.root)
    own = "provider = ? AND (is_memory OR place = ?) OR id IN carray(?)"
    shared = carray(read_by(db, [provider] if exists else []))
    return {
        "provider": provider.name,
        "root": scrub(root),
        "folders": [scrub(os.path.join(root, each)) for each in provider.transcript_folders],
        "exists": exists,
        **_count(db, own, provider.name, os.fsencode(provider.place), shared),
    }


def _count(db: Db, condition: str, *values: str | bytes) -> IndexCounts:
    sql = f"SELECT {_COUNTS} FROM {db.top}.sources WHERE {condition}"
    [(sessions, messages, memory_files, gone, skipped, updated_at)] = db.execute(sql, values)
    return {
        "sessions": sessions,
        "messages": messages,
        "memory_files": memory_files,
        "transcripts_gone": gone,
        "skipped_lines": skipped,
        "updated_at": format_time(updated_at),
    }
