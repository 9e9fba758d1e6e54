"""Times as agents record them, as results show them, and as people write them."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, overload

from msgspec import Meta

from watchd.errors import InvalidArgument, quoted
from watchd.util.durations import parse_duration

_DAYS_AGO = {"today": 0, "yesterday": 1}
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
#: For a record's field: Unix seconds that can be shown.
Time = Annotated[float, Meta(ge=0, lt=_LAST_SECOND)]


@overload
def format_time(at: float) -> str: ...
@overload
def format_time(at: None) -> None: ...
def format_time(at: float | None) -> str | None:
    if at is None:
        return None
    moment = datetime.fromtimestamp(round(at, 3), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(value: object) -> float | None:
    """An ISO 8601 text or Unix seconds; None for anything else."""
    if isinstance(value, str):
        try:
            at = datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            return None
    else:
        at = float(min(value, _LAST_SECOND)) if isinstance(value, int | float) and value > 0 else 0
    return at if 0 < at < _LAST_SECOND else None


def parse_milliseconds(value: object) -> float | None:
    """As ``parse_time``, for an agent whose numbers are milliseconds."""
    if isinstance(value, int | float):
        value = min(max(value, 0), _LAST_SECOND * 1000) / 1000
    return parse_time(value)


def parse_date(value: str, name: str) -> float:
    """ISO 8601, ``3h`` or ``yesterday``. A day means its start, and no zone means local time."""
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
