"""What the error of a Codex turn means, and when a plan that is used up resets."""

import re
from typing import Any

from watchd.model import Failure, FailureKind
from watchd.providers.kit.decoding import count_of, dig
from watchd.providers.kit.turn_failure import failure_from
from watchd.util.times import parse_time

NO_ANSWER = Failure(FailureKind.OTHER, "The turn ended with no reply, and no error was recorded.")
_POLICY = re.compile(r"(?:_p|P)olicy(?:_?[vV]iolation)?$")


def next_reset(rate_limits: Any, at: float | None, known: float | None) -> float | None:
    """Of the fullest window; ``known`` if none is given."""

    def reset_of(window: Any) -> float | None:
        wait = count_of(window, "resets_in_seconds")
        return parse_time(dig(window, "resets_at") or (wait and at and at + wait))

    windows = [dig(rate_limits, name) for name in ("primary", "secondary")]
    if not any(windows):
        return known
    return reset_of(max(windows, key=lambda window: (_fill(window), reset_of(window) or 0)))


def failure_of(message: str, code: Any, at: float | None, reset: float | None) -> Failure | None:
    """None for a refusal. ``code`` is a ``codex_error_info``."""
    status = None
    if isinstance(code, dict) and code:
        code, details = next(iter(code.items()))
        status = dig(details, "http_status_code")
    if _POLICY.search(str(code)):
        return None
    # Every plan has a next reset. It is the time to retry only if the plan is used up.
    used_up = code == "usage_limit_exceeded" or "usage limit" in message
    ahead = reset if used_up and (reset or 0) > (at or 0) else None
    return failure_from(message, None if status else code, status, at, ahead)


def _fill(window: Any) -> float:
    used = dig(window, "used_percent")
    return min(used, 100) if isinstance(used, int | float) else 0
