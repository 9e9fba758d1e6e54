"""Dates as people write them: ISO 8601, ``3h``, ``2d``, ``yesterday``. Standard library only."""

import re
import time
from contextlib import suppress
from datetime import date, datetime, timedelta

from watchd.errors import InvalidArgument, quoted
from watchd.util.durations import parse_duration

_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_date(value: str, name: str) -> float:
    """A day means its start, and a time with no zone is local."""
    text = value.strip().lower()
    if text in _DAYS_AGO:
        day = date.today() - timedelta(days=_DAYS_AGO[text])
        return datetime.combine(day, datetime.min.time()).timestamp()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.upper()).timestamp()
    if weeks := re.fullmatch("([0-9]{1,4})w", text):
        return time.time() - timedelta(weeks=int(weeks[1])).total_seconds()
    with suppress(InvalidArgument):
        if text[-1:].isalpha():  # A bare number might be a year as well as seconds.
            return time.time() - parse_duration(text, name)
    raise InvalidArgument(
        f"{name} is {quoted(value)}, which is not a date. "
        "Write 2026-03-14, 2026-03-14T09:30, an age such as 3h or 2d, today or yesterday."
    )
