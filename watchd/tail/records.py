"""JSON records from lines. This is the one place that knows how transcripts get damaged.

A clean line costs one decode. Any other is taken apart: a crash leaves runs of NUL, two
records on one line, or a cut record before a whole one; JavaScript writes half of a surrogate
pair; editors add a BOM. Whole records are kept, and what is lost comes out as a record with no
value. No text leaves here with a NUL or a lone surrogate in it.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, AnyStr, Generic, TypeVar

import msgspec

from watchd.tail.lines import Line

T = TypeVar("T")

_FILLER = re.compile("(?:[ \t\r\n\0]+|\xef\xbb\xbf)*")
# With a key and its colon, because a string that ends in a brace looks like less than that.
_OBJECT_START = re.compile(r'\{(?=\s*"[^"]{0,200}"\s*:)')
_HOLE = "\0\0"  # Blocks that a crash never wrote. Within a string they still parse.
_BACKSLASH = ord("\\")
_MAX_RESTARTS = 2000  # Bounds the work on a line of rubbish.
_tolerant = json.JSONDecoder(strict=False)


class JsonRecord(msgspec.Struct, Generic[T]):
    """One JSON object, or a damaged stretch, and its offsets in the file."""

    start: int
    end: int
    #: The bytes from ``start`` to ``end``; None if they are too many to hold.
    data: bytes | None
    #: None if they cannot be read.
    value: T | None


def records_in(lines: Iterable[Line], parse: Callable[[bytes], T]) -> Iterator[JsonRecord[T]]:
    """``parse`` takes one JSON object, and raises ValueError for anything else."""
    for line in lines:
        start, end, data = line.start, line.end, line.data
        if data is None:
            yield JsonRecord(start, end, None, None)
        elif not _may_escape_nul(data) and (value := _attempt(parse, data)) is not None:
            yield JsonRecord(start, end, data, value)
        else:
            for first, last, clean in _pieces(data):
                value = None if clean is None else _attempt(parse, clean)
                yield JsonRecord(start + first, start + last, data[first:last], value)


def _may_escape_nul(data: bytes) -> bool:
    """One byte is quick to look for, and a backward search begins with the rare backslash."""
    return _BACKSLASH in data and data.rfind(b"\\u0000") >= 0


def _attempt(parse: Callable[[AnyStr], T], data: AnyStr) -> T | None:
    try:
        return parse(data)
    except (ValueError, RecursionError):
        return None


def _pieces(data: bytes) -> Iterator[tuple[int, int, bytes | None]]:
    """Spans that cover the line, each with its record as clean JSON, or None for a lost part."""
    text = data.decode("latin-1")  # One character a byte, so that indexes are offsets.
    start = 0
    while (first := _skip_filler(text, start)) < len(text):
        if last := _object_end(text, first):
            end = _skip_filler(text, last)
            yield start, end, _clean(data[first:last])
        else:
            end = _next_whole_record(text, first + 1)
            yield start, end, None
        start = end


def _skip_filler(text: str, at: int) -> int:
    filler = _FILLER.match(text, at)
    return filler.end() if filler else at


def _object_end(text: str, at: int) -> int | None:
    if text[at] != "{":
        return None
    try:
        _, end = _tolerant.raw_decode(text, at)
    except (ValueError, RecursionError):
        return None
    return end if text.find(_HOLE, at, end) < 0 else None


def _next_whole_record(text: str, at: int) -> int:
    """An object nested in the cut record is told apart by what follows it: a comma or bracket."""
    failures = 0
    while failures < _MAX_RESTARTS and (candidate := _OBJECT_START.search(text, at)):
        if last := _object_end(text, candidate.start()):
            at = _skip_filler(text, last)
            if text[at : at + 1] in ("", "{"):
                return candidate.start()
        else:
            at, failures = candidate.end(), failures + 1
    return len(text)


def _clean(data: bytes) -> bytes | None:
    try:
        return msgspec.json.encode(scrub_value(_tolerant.decode(data.decode("utf-8", "replace"))))
    except RecursionError:
        return None


def scrub_value(value: Any) -> Any:
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, dict):
        return {scrub(key): scrub_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_value(item) for item in value]
    return value


def scrub(text: str) -> str:
    """Put U+FFFD in place of NUL and of lone surrogates."""
    paired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return paired.replace("\0", "\ufffd")


def object_in(data: bytes) -> dict[str, Any] | None:
    """A whole document or a row's JSON. None if it is no object, or only a part of one."""
    value = None if b"\\u0000" in data else _attempt(msgspec.json.decode, data)
    if value is None:
        value = embedded_json(data.strip(b"\0").decode("utf-8-sig", "replace"))
    return value if isinstance(value, dict) else None


def embedded_json(text: str) -> Any:
    """The value of JSON that a record holds as a string, or the string if it is not JSON."""
    if "\\u0000" not in text and (value := _attempt(msgspec.json.decode, text)) is not None:
        return value
    try:
        return scrub_value(json.loads(text))
    except (ValueError, RecursionError):
        return text
