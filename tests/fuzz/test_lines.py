"""From any bytes to lines, and from lines to records."""

import json
from io import BytesIO
from itertools import pairwise
from unittest.mock import patch

import msgspec
from fuzz.effort import fuzz
from hypothesis import example, given
from hypothesis import strategies as st

from watchd.tail.lines import Line, lines_between
from watchd.tail.records import object_in, records_in

PIECES = [
    *(bytes([byte]) for byte in b'{}[]":,\\\n\r\0\xff a'),
    *(b'{"a":', b'{"a":1}', b'"b"', b"\\ud83d", b"\\u0000", b"\xef\xbb\xbf", b"\0\0", b"NaN"),
    *(b"1e999", b"9" * 5000, b"[" * 2000),
]
RUBBISH = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)
parse = msgspec.json.Decoder(dict).decode


class Bytes(bytes):
    def read(self, offset, length):
        return self[offset : offset + length]


def records_of(data):
    return list(records_in([Line(0, len(data), data)], parse))


@fuzz(150)
@given(RUBBISH.filter(lambda data: len(data) < 999), st.integers(1, 9), st.booleans())
def test_lines_are_the_same_whatever_the_size_of_a_read(data, chunk, closed):
    with patch("watchd.tail.lines._CHUNK_BYTES", chunk):
        lines = list(lines_between(Bytes(data), 0, len(data), closed=closed))
    whole = [line for line in BytesIO(data) if closed or line.endswith(b"\n")]
    assert [line.data for line in lines] == whole == [data[x.start : x.end] for x in lines]


@fuzz(300)
@given(RUBBISH)
def test_records_cover_a_line_and_hold_only_clean_text(data):
    records = records_of(data)
    if data.replace(b"\xef\xbb\xbf", b"").strip(b" \r\n\0"):
        assert (records[0].start, records[-1].end) == (0, len(data))
    assert all(one.end == other.start for one, other in pairwise(records))
    for value in (object_in(data), *(record.value for record in records)):
        text = json.dumps(value, ensure_ascii=False).encode()
        assert b"\\u0000" not in text.replace(b"\\\\", b"")


@fuzz(100)
@given(st.lists(st.sampled_from('{}[]":,\\ a\n')).map("".join), st.integers(1, 60))
@example('{"a":1}', 20)
def test_a_whole_record_after_a_cut_one_is_kept(text, cut):
    whole = json.dumps(record := {"type": "say", "text": text, "n": 1}).encode()
    values = [each.value for each in records_of(whole[: min(cut, len(whole) - 1)] + whole + b"\n")]
    assert values == [None, record]
