"""Protobuf's wire format, read without a schema."""

from collections import defaultdict
from collections.abc import Iterator

from watchd.tail.records import scrub

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_LONGEST_VARINT_BYTES = 10


class Fields:
    """One message. Bytes that are no message raise ValueError, once they are looked into.

    A path is field numbers, the outermost first. As in protobuf, what is absent is empty or zero.
    """

    def __init__(self, data: bytes) -> None:
        self._values: dict[int, list[int | bytes]] = defaultdict(list)
        for number, value in _fields_in(data):
            self._values[number].append(value)

    def repeated(self, *path: int) -> list[bytes]:
        return [each for each in self._at(path) if isinstance(each, bytes)]

    def text(self, *path: int) -> str:
        values = self.repeated(*path)
        return scrub(values[-1].decode(errors="replace")) if values else ""

    def integer(self, *path: int) -> int:
        return next((each for each in reversed(self._at(path)) if isinstance(each, int)), 0)

    def _at(self, path: tuple[int, ...]) -> list[int | bytes]:
        if len(path) == 1:
            return self._values.get(path[0], [])
        return [value for inner in self.repeated(path[0]) for value in Fields(inner)._at(path[1:])]


def _fields_in(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, kind = tag >> 3, tag & 7
        if not number or kind not in (_VARINT, _DELIMITED, *_FIXED_WIDTHS):
            raise ValueError("This is no protobuf field.")
        if kind == _VARINT:
            value, at = _varint(data, at)
            yield number, value
            continue
        length, start = _varint(data, at) if kind == _DELIMITED else (_FIXED_WIDTHS[kind], at)
        if (at := start + length) > len(data):
            raise ValueError("A protobuf field is cut short.")
        if kind == _DELIMITED:
            yield number, data[start:at]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + _LONGEST_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise ValueError("A protobuf number has no end.")
