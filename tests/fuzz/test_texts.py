"""Durations, dates, JSON with comments and protobuf: a value, or the one error that is promised."""

import json
import math
from contextlib import suppress
from datetime import UTC, timedelta, timezone

import pytest
from fuzz.effort import fuzz
from fuzz.values import JSON, ODD_NUMBERS, ODD_TEXTS, damaged, spliced
from hypothesis import given
from hypothesis import strategies as st
from providers.wire import message

from watchd.errors import InvalidArgument
from watchd.providers.kit.readers.protobuf import Fields
from watchd.util import jsonc
from watchd.util.durations import parse_duration
from watchd.util.times import format_time, parse_date, parse_time

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
TIMES = spliced(*UNITS, *"019.-+:TZwW e", "999999999999", "2026-03-14", "0001-01-01", "9999-12-31")
ZONES = st.sampled_from([UTC, timezone(timedelta(hours=-9, minutes=-30))])


@fuzz(150)
@given(TIMES | st.sampled_from([*ODD_TEXTS, *ODD_NUMBERS]) | st.floats())
def test_a_duration_is_a_finite_time_or_is_refused(value):
    with suppress(InvalidArgument):
        assert 0 <= parse_duration(value, "it") < math.inf


@fuzz(50)
@given(
    st.lists(st.tuples(st.integers(0, 10**6), st.sampled_from(list(UNITS))), min_size=1, max_size=9)
)
def test_a_duration_is_the_sum_of_its_terms(terms):
    seconds = parse_duration("".join(f"{count}{unit}" for count, unit in terms), "it")
    assert seconds == pytest.approx(sum(count * UNITS[unit] for count, unit in terms))


@fuzz(150)
@given(TIMES | st.sampled_from(ODD_TEXTS))
def test_a_date_is_a_finite_time_or_is_refused(text):
    with suppress(InvalidArgument):
        assert math.isfinite(parse_date(text, "it"))


@fuzz(50)
@given(st.datetimes(timezones=ZONES))
def test_an_iso_date_means_itself(moment):
    assert parse_date(moment.isoformat(), "it") == moment.timestamp()


@fuzz(150)
@given(TIMES | JSON | st.floats())
def test_any_time_read_from_a_record_can_be_shown(value):
    if (at := parse_time(value)) is not None:
        assert format_time(at).endswith("Z")


JSONC = spliced(*'{}[],:"\\\n 1', '"a"', '"a":', "//", "/*", "*/", "\r\n", "null", most=14)


@fuzz(300)
@given(JSONC | JSONC.map('{{"a":[1,{}]}}'.format) | JSONC.map('{{{}"b":2}}'.format))
def test_jsonc_is_refused_or_can_be_edited_and_agrees_with_json(text):
    try:
        value = jsonc.load(text)
    except ValueError:
        with pytest.raises(ValueError):
            json.loads(text)
        return
    with suppress(ValueError):
        assert value == json.loads(text)
    if isinstance(value, dict):
        added = jsonc.put(text, ["new"], [1])
        assert jsonc.load(added) == value | {"new": [1]}
        assert jsonc.load(jsonc.delete(added, ["new"])) == value


FIELDS = st.dictionaries(
    st.integers(1, 2**29 - 1), st.integers(0, 2**64 - 1) | st.binary(max_size=200), max_size=5
)


@fuzz(100)
@given(FIELDS, st.data())
def test_protobuf_gives_what_was_written_and_damage_only_a_value_error(written, data):
    packed = message((1, message(*written.items())))
    for number, value in written.items():
        expected = (value, []) if isinstance(value, int) else (0, [value])
        assert (Fields(packed).integer(1, number), Fields(packed).repeated(1, number)) == expected
    with suppress(ValueError):
        fields = Fields(data.draw(damaged(packed)))
        for number in written:
            assert b"\0" not in fields.text(1, number).encode()
            assert 0 <= fields.integer(1, number) < 2**64
