"""Checking the settings and records from which rights follow.

To skip a damaged part would lose a rule, and with it either a sender's limit or a receiver's
right. So damage makes the rights unknown.

A shape is a type, a list of one shape, a tuple of alternatives, or a dict of each field's shape, in
which the key ``str`` stands for any key. Other fields, and those that are null, are left alone.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from watchd.tail.records import scrub_value


class Damaged(Exception):
    """What an agent's rights follow from cannot be read."""


def fits(value: object, shape: Any) -> bool:
    if isinstance(shape, tuple):
        return any(fits(value, each) for each in shape)
    if isinstance(shape, list):
        return isinstance(value, list) and all(fits(each, shape[0]) for each in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(
            each is None or fits(each, shape.get(key, shape.get(str, object)))
            for key, each in value.items()
        )
    return isinstance(value, shape)


def checked_file(path: str, shape: object, parse: Callable[[str], object] = json.loads) -> Any:
    """None if it is absent or empty, as a sandbox leaves some. Raises ``Damaged``."""
    try:
        text = Path(path).read_text("utf-8-sig", "replace") if os.path.isfile(path) else ""
        if not text.strip():
            return None
        if fits(value := scrub_value(parse(text)), shape):
            return value
    except FileNotFoundError:
        return None
    except (OSError, ValueError, RecursionError):
        pass
    raise Damaged(path)
