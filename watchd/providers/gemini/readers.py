"""A session changes readers when its old document is deleted or put back, and its twin stays."""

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
    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        with _own_position():
            super().seek(position, with_jobs=False)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)


class DocumentReader(SnapshotReader[Json]):
    def seek(self, position: bytes, *, with_jobs: bool = True) -> None:
        with _own_position():
            super().seek(position)

    def verify(self, position: bytes) -> None:
        with _own_position():
            super().verify(position)
