"""Durations as people write them: ``90``, ``1.5s``, ``500ms``, ``1h30m``."""

import re

from watchd.errors import InvalidArgument, quoted

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_CHARACTERS = 200  # Matching keeps hundreds of bytes for each term.
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+"
_TERM = rf"({_NUMBER})\s*(ms|s|m|h|d)\s*"


def parse_duration(value: str | float, name: str) -> float:
    """Seconds. ``name`` is how the user knows the setting."""
    text = f"{value:f}" if isinstance(value, float) else str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if len(text) <= _MAX_CHARACTERS and re.fullmatch(f"(?:{_TERM})+", text):
        return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_TERM, text))
    raise InvalidArgument(
        f"{name} is {quoted(value)}, which is not a duration. "
        "Write seconds (90) or numbers with units: 500ms, 1.5s, 2h, 1h30m."
    )


def format_duration(seconds: float) -> str:
    """The largest whole unit: ``45s``, ``12m``, ``3d``."""
    unit = next((unit for unit in "dhm" if seconds >= _UNIT_SECONDS[unit]), "s")
    return f"{max(0, int(seconds / _UNIT_SECONDS[unit]))}{unit}"
