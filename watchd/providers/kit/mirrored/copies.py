"""One of the files that hold the same session. It keeps what it has parsed for all readers."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Generic, NamedTuple
from urllib.parse import unquote, urlsplit
from zlib import crc32

from watchd.providers.kit.decoding import R, parse_object
from watchd.providers.kit.readers import foreign_db
from watchd.providers.kit.readers.snapshots import Item
from watchd.tail.blobs import Blob, open_blob
from watchd.tail.lines import lines_between
from watchd.tail.marks import HEAD_BYTES, Mark
from watchd.tail.records import JsonRecord, records_in, scrub
from watchd.util.wire import Json

DATABASE_SUFFIX = ".db"


class Listing(NamedTuple, Generic[R]):
    """A copy's items. One that is not provisional has the same key in every copy."""

    items: Sequence[Item[R]]
    #: The agent has put a summary in place of its beginning.
    compacted: bool = False
    #: A last end mark that may be left over from an earlier turn. It is not among the items.
    doubted: R | None = None


class Copy(ABC, Generic[R]):
    """A subclass parses one kind of file into items."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._guard = threading.Lock()
        self._forget()

    def listing(self) -> Listing[R]:
        """Raises OSError."""
        with self._guard:
            try:
                return self._catch_up()
            except OSError:
                self._forget()
                raise

    @abstractmethod
    def _forget(self) -> None: ...

    @abstractmethod
    def _catch_up(self) -> Listing[R]: ...


class JsonlCopy(Copy[R]):
    """JSON lines, parsed from the start again only if what was parsed is no longer there."""

    def _forget(self) -> None:
        self._mark = Mark()

    @abstractmethod
    def _take(self, line: Json | None) -> None:
        """None stands for a line that cannot be read."""

    @abstractmethod
    def _listing(self, provisional: Json | None) -> Listing[R]: ...

    def _is_provisional(self, line: Json) -> bool:
        """Whether the agent may take it back while it is the last."""
        return False

    def _catch_up(self) -> Listing[R]:
        with closing(open_blob(self.path)) as blob:
            if self._mark.offset and self._mark.mismatch(blob):
                self._forget()
            taken = held = None
            for record in _records_from(blob, self._mark.offset):
                if held:
                    self._take(held.value)
                    taken, held = held, None
                if record.value and self._is_provisional(record.value):
                    held = record
                else:
                    self._take(record.value)
                    taken = record
            if taken:
                self._mark = Mark.after(taken, blob, blob.read(0, HEAD_BYTES), 0, 0)
        return self._listing(held.value if held else None)


def _records_from(blob: Blob, offset: int) -> Iterator[JsonRecord[Json]]:
    """A last line with no line end counts if it is one whole object."""
    for line in lines_between(blob, offset, blob.size, closed=True):
        if line.data is None or line.data.endswith(b"\n"):
            yield from records_in([line], parse_object)
        elif line.data.endswith(b"}"):
            first = next(records_in([line], parse_object))
            if first.value is not None and first.end == line.end:
                yield first


def damage_after(items: Sequence[Item[R]]) -> Item[R]:
    firm = next((item.key for item in reversed(items) if not item.provisional), "")
    return Item(f"damage after {fingerprint(firm)}", None)


def fingerprint(text: str) -> str:
    return format(crc32(text.encode()), "x")


def with_logs(paths: Sequence[str]) -> frozenset[str]:
    """Every file that a write to one of those copies may change."""
    databases = (path for path in paths if path.endswith(DATABASE_SUFFIX))
    return frozenset(paths).union(*map(foreign_db.files_of, databases))


def directory_at(uri: str) -> str | None:
    """None for one on another machine."""
    try:
        parts = urlsplit(uri)
    except ValueError:
        return None
    is_local = parts.scheme == "file" and parts.netloc in ("", "localhost")
    return os.path.normpath(scrub(unquote(parts.path))) if is_local and parts.path else None
