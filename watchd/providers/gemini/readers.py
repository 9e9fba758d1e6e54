"""Gemini's two readers. A session changes readers if its old document is deleted or put back."""

from collections.abc import Iterator
from contextlib import contextmanager

from watchd.errors import CursorInvalid
from watchd.model import GapReason
from watchd.providers.kit.jsonl import JsonlReader
from watchd.providers.kit.snapshots import SnapshotReader
from watchd.tail.marks import Gap
from watchd.util.wire import Json


@contextmanager
def _own_position() -> Iterator[None]:
    try:
        yield
    except CursorInvalid:
        raise Gap(GapReason.REPLACED) from None


class LogReader(JsonlReader[Json]):
    """Reads a log. A position from a document is a gap."""

    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        with _own_position():
            super().seek(position, with_jobs=False)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)


class DocumentReader(SnapshotReader[Json]):
    """Reads a document. A position from a log is a gap."""

    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        with _own_position():
            super().seek(position)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)
