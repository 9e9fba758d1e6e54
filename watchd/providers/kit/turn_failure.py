"""Why a turn failed, and when it is worth trying again, from what agents write about it."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from watchd.model import Failure, FailureKind
from watchd.util.text import clip
from watchd.util.times import format_time, parse_time

_MESSAGE_CHARACTERS = 1000
_STATUS = re.compile(r"(?:API Error|status):? ([45][0-9]{2})\b")
_BY_WORDS = {
    FailureKind.RATE_LIMIT: re.compile(r"(?i)(?:usage|rate)[ _]limit|hit your .{0,30}limit"),
    FailureKind.AUTH: re.compile(r"(?i)authenticat|unauthori[sz]ed|/login|invalid api key"),
    FailureKind.SERVER: re.compile(
        r"(?i)server[ _]error|overloaded|high demand|connection|stream[ _]disconnected"
    ),
}
#: An account's limit on spending is reported as a bad request, so only the words tell.
_SPENT = re.compile(r"(?i)(?:reached|hit|exceeded) .{0,50}(?:usage|spend(?:ing)?) (?:limit|cap)")
_RESET_DATE = re.compile(
    r"(?:until|regain access on|resets(?: on)?) (\d{4}-\d\d-\d\d)(?:(?: at |T| )(\d\d:\d\d))?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RESET = re.compile(
    r"(?:resets(?: at)?|try again at) "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)


def failure_from(
    message: str, code: object, status: object, at: float | None, resets_at: object = None
) -> Failure:
    """``code`` is the agent's own name for the error, and ``status`` the HTTP one."""
    if not isinstance(status, int) and (quoted := _STATUS.search(message)):
        status = int(quoted[1])
    kind = _by_words(str(code)) or _by_status(status) or _by_words(message) or FailureKind.OTHER
    if kind is FailureKind.OTHER and _SPENT.search(message):
        kind = FailureKind.RATE_LIMIT
    retry_at = None
    if kind is FailureKind.RATE_LIMIT:
        retry_at = parse_time(resets_at) or _reset_date(message) or _reset_time(message, at)
    return Failure(kind, clip(message, _MESSAGE_CHARACTERS), format_time(retry_at))


def _by_words(text: str) -> FailureKind | None:
    return next((kind for kind, words in _BY_WORDS.items() if words.search(text)), None)


def _by_status(status: object) -> FailureKind | None:
    if not isinstance(status, int):
        return None
    known = {429: FailureKind.RATE_LIMIT, 401: FailureKind.AUTH, 403: FailureKind.AUTH}
    return known.get(status, FailureKind.SERVER if status >= 500 else FailureKind.OTHER)


def _reset_date(message: str) -> float | None:
    """The API gives its dates in UTC."""
    said = _RESET_DATE.search(message)
    return parse_time(f"{said[1]}T{said[2] or '00:00'}Z") if said else None


def _reset_time(message: str, at: float | None) -> float | None:
    """The first moment after ``at`` that fits the text. With no zone it is this machine's."""
    if seconds := re.search(r"\|([0-9]{10})\b", message):
        return float(seconds[1])
    if not (at and (said := _RESET.search(message))):
        return None
    try:
        now = datetime.fromtimestamp(at, ZoneInfo(said["zone"]) if said["zone"] else None)
        hour = int(said["hour"]) % 12 + (12 if said["half"].lower() == "p" else 0)
        then = now.replace(hour=hour, minute=int(said["minute"] or 0), second=0, microsecond=0)
        if said["month"]:
            month, day = _MONTHS.index(said["month"].lower()) + 1, int(said["day"])
            year = now.year + 1 if (month, day) < (now.month, now.day) else now.year
            then = then.replace(year=int(said["year"] or year), month=month, day=day)
        elif then < now - timedelta(minutes=1):
            then += timedelta(days=1)
        return parse_time(then.timestamp())
    except (ValueError, OverflowError, OSError, ZoneInfoNotFoundError):
        return None
