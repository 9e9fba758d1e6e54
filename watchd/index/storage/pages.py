"""The records in an SQLite file, read page by page, with no need of the pages that lead to them.

https://sqlite.org/fileformat2.html gives the format. Any byte may be garbage.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 10, 13
_FREE_LIST_AT = 32
_NUMBER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 7: 8}
_GARBLED = (ValueError, IndexError, struct.error)

#: The row id and the values of a row. An entry of an SQL index has None, and its id comes last.
PageRecord = tuple[int | None, list[Any]]


class Pages:
    """A database file's pages, read without SQLite."""

    def __init__(self, file: BinaryIO, page_bytes: int) -> None:
        self._file, self._size = file, page_bytes
        self._count = os.fstat(file.fileno()).st_size // page_bytes

    def in_use(self) -> list[int]:
        """Page numbers. Free pages are left out, since they hold rows that were deleted."""
        free: set[int] = set()
        trunk = int.from_bytes(self._page(1)[_FREE_LIST_AT:][:4])
        with suppress(*_GARBLED):
            while 1 < trunk <= self._count and trunk not in free:
                following, count = struct.unpack_from(">II", page := self._page(trunk))
                free.update((trunk, *struct.unpack_from(f">{count}I", page, 8)))
                trunk = following
        return [number for number in range(2, self._count + 1) if number not in free]

    def records(self, number: int) -> Iterator[PageRecord]:
        """The page's records that can be read."""
        page = self._page(number)
        if page[0] not in (_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            return
        header, child = (12, 4) if page[0] == _INDEX_INTERIOR else (8, 0)
        with suppress(struct.error):
            for start in struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, header):
                with suppress(*_GARBLED):
                    yield self._record(page, start + child)

    def _page(self, number: int) -> bytes:
        return os.pread(self._file.fileno(), self._size, (number - 1) * self._size)

    def _record(self, page: bytes, at: int) -> PageRecord:
        length, at = _varint(page, at)
        row_id, most = None, (self._size - 12) * 64 // 255 - 23
        if page[0] == _TABLE_LEAF:
            (row_id, at), most = _varint(page, at), self._size - 35
        if length <= most:
            return row_id, _values(page[at : at + length])
        least = (self._size - 12) * 32 // 255 - 23
        local = least + (length - least) % (self._size - 4)
        local = local if local <= most else least
        payload, link, seen = bytearray(page[at : at + local]), page[at + local :], set()
        while len(payload) < length:
            if not 1 < (number := int.from_bytes(link[:4])) <= self._count or number in seen:
                raise ValueError("The overflow pages are broken")
            seen.add(number)
            payload += (link := self._page(number))[4:]
        return row_id, _values(bytes(payload[:length]))


def _values(payload: bytes) -> list[Any]:
    end, at = _varint(payload, 0)
    values: list[Any] = []
    start = end
    while at < end:
        kind, at = _varint(payload, at)
        length = (kind - 12) // 2 if kind >= 12 else _NUMBER_BYTES.get(kind, 0)
        data, start = payload[start : start + length], start + length
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        elif kind == 7:
            values += struct.unpack(">d", data)
        else:
            values.append({0: None, 8: 0, 9: 1}.get(kind, int.from_bytes(data, signed=True)))
    if start != len(payload):
        raise ValueError("The record's length is wrong")
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    return value << 8 | data[at + 8], at + 9
