"""Sessions begun as one JSON document, as the records that a log of them would hold.

A new version resumes one by copying it to a log beside it. Both give the same items for the same
messages, so a position in the document holds in its twin.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from watchd.errors import CursorInvalid
from watchd.model import GapReason
from watchd.providers.gemini import records
from watchd.providers.kit.decoding import parse_object
from watchd.providers.kit.file_provider import newest_write
from watchd.providers.kit.json_fields import objects_at, string_at
from watchd.providers.kit.readers.jsonl import JsonlReader
from watchd.providers.kit.readers.snapshots import Item, Snapshot, SnapshotReader
from watchd.providers.reading import WithJobs
from watchd.tail.blobs import open_blob
from watchd.tail.lines import Line, lines_between
from watchd.tail.marks import Gap
from watchd.tail.records import records_in
from watchd.util.wire import Json

SUFFIX = ".json"
_WRITING_SECONDS = 5.0  # One that is unreadable for longer is damaged, and not being written.


class _HalfWritten(Exception):
    pass


@contextmanager
def _own_position() -> Iterator[None]:
    """A session changes readers if its old document is deleted or put back."""
    try:
        yield
    except CursorInvalid:
        raise Gap(GapReason.REPLACED) from None


class LogReader(JsonlReader[Json]):
    """Reads a log. A position from a document is a gap."""

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        with _own_position():
            super().seek(position, with_jobs=False)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)


class DocumentReader(SnapshotReader[Json]):
    """Reads a document. A position from a log is a gap."""

    def seek(self, position: bytes, *, with_jobs: WithJobs = True) -> None:
        with _own_position():
            super().seek(position)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)


def snapshot_of(paths: Sequence[str]) -> Snapshot[Json]:
    """Several documents may have one session id."""
    chosen = [path for path in paths if f"{path}l" not in paths]
    cues = frozenset(chosen).union(f"{path}l" for path in chosen if path.endswith(SUFFIX))
    items: dict[str, Item[Json]] = {}
    try:
        for path in chosen:
            for item in _in_document(path) if path.endswith(SUFFIX) else _in_log(path):
                items.setdefault(item.key, item)
    except FileNotFoundError:
        raise Gap(GapReason.DELETED) from None
    except _HalfWritten:
        return Snapshot((), newest_write(chosen), cues, half_written=True)
    return Snapshot(list(items.values()), newest_write(chosen), cues)


def title_in(path: str) -> str | None:
    """It is added later, and changes no item."""
    return string_at(_document_at(path), "summary") or None


def _document_at(path: str) -> Json | None:
    with open(path, "rb") as file:
        data = file.read()
    first = next(records_in([Line(0, len(data), data)], parse_object), None)
    return first.value if first else None


def _in_document(path: str) -> Iterator[Item[Json]]:
    if (document := _document_at(path)) is None:
        if abs(time.time() - os.stat(path).st_mtime) < _WRITING_SECONDS:
            raise _HalfWritten
        yield Item(f"damaged {os.path.basename(path)}", None)
        return
    yield _header(document)
    for message in objects_at(document, "messages"):
        # An unfinished call would be changed in place.
        yield from _split(message, filter(records.is_finished, objects_at(message, "toolCalls")))


def _in_log(path: str) -> Iterator[Item[Json]]:
    name, headed, copying = os.path.basename(path), False, True
    with closing(open_blob(path)) as blob:
        for found in records_in(lines_between(blob, 0, blob.size), parse_object):
            record = found.value
            if record and not headed:
                headed = True
                yield _header(record)
            elif record and "type" in record:
                yield from _split(record, objects_at(record, "toolCalls"))
            else:
                copying = False
                yield Item(f"{name}@{found.start}", record)
        if copying and abs(time.time() - blob.modified_at) < _WRITING_SECONDS:
            raise _HalfWritten


def _header(fields: Json) -> Item[Json]:
    """Having ``messages`` tells the decoder that calls come late."""
    session_id = string_at(fields, "sessionId")
    header = {"sessionId": session_id, "kind": fields.get("kind"), "messages": None}
    return Item(session_id, header | {"summary": fields.get("summary")})


def _split(message: Json, calls: Iterable[Json]) -> Iterator[Item[Json]]:
    key = string_at(message, "id") or f"{message.get('type')} {message.get('timestamp')}"
    bare = message | {"id": key, "toolCalls": None}
    yield Item(key, bare)
    for number, call in enumerate(calls):
        call_id = string_at(call, "id") or f"{key}:{number}"
        with_call = bare | {"toolCalls": [call | {"id": call_id}]}
        yield Item(f"{key} {call_id} {records.is_finished(call)}", with_call)
