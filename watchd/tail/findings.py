"""Keeping what a search of a long transcript has found, for as long as its files only grow."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar
from zlib import crc32

from watchd.tail.blobs import Blob
from watchd.tail.chain import Chain
from watchd.util.stat_key import StatKey

T = TypeVar("T")

_KEPT_SESSIONS = 16  # Each can take a few megabytes.
_SAMPLE_BYTES = 4096


class _Version(NamedTuple):
    """A file as it was. Like a mark, it knows the file by its beginning and its end."""

    key: StatKey
    size: int
    checksum: int

    @classmethod
    def of(cls, blob: Blob) -> "_Version":
        return cls(blob.key, blob.size, _checksum(blob, blob.size))

    def is_start_of(self, blob: Blob) -> bool:
        has_grown = blob.key.inode == self.key.inode and blob.size > self.size
        return (has_grown or blob.key == self.key) and _checksum(blob, self.size) == self.checksum


class Findings(Generic[T]):
    """One value for each of the sessions last asked about. Any change but an append drops it."""

    def __init__(self, new: Callable[[], T]) -> None:
        self._new = new
        self._kept: OrderedDict[tuple[Hashable, str], tuple[list[_Version], T]] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, chain: Chain, kind: Hashable) -> T:
        blobs = [chain.blob(part) for part in range(len(chain.parts))]
        key, now = (kind, blobs[-1].path), list(map(_Version.of, blobs))
        versions, value = self._kept.get(key) or ([], None)
        holds = versions == now or all(map(_Version.is_start_of, versions, blobs))
        if value is None or not holds or versions[:-1] != now[:-1]:
            value = self._new()
        with self._lock:
            if not versions:  # The session may have moved here.
                for moved in [each for each in self._kept if not os.path.exists(each[1])]:
                    del self._kept[moved]
            self._kept[key] = now, value
            self._kept.move_to_end(key)
            if len(self._kept) > _KEPT_SESSIONS:
                self._kept.popitem(last=False)
        return value


def _checksum(blob: Blob, size: int) -> int:
    length = min(size, _SAMPLE_BYTES)
    return crc32(blob.read(size - length, length), crc32(blob.read(0, length)))
