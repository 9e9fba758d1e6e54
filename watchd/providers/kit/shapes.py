"""Checking the settings and records from which rights follow.

To skip a damaged part would lose a rule, and with it either a sender's limit or a receiver's
right. So damage makes the rights unknown.

A shape is a type, a list of one shape, a tuple of alternatives, or a dict of each field's shape, in
which the key ``str`` stands for any key. Other fields, and those that are null, are left alone.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from watchd.tail.backwards import lines_from_end
from watchd.tail.lines import Line
from watchd.tail.records import object_in, records_in, scrub_value
from watchd.util import jsonc
from watchd.util.wire import Json

_WRITE_PAUSES_SECONDS = (0.01, 0.05, 0.2, 0.5, 0.0)


class _AnyObject(msgspec.Struct):
    """A JSON object, of which nothing is kept."""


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


def parse_commented_json(text: str) -> Any:
    return jsonc.load(text, trailing_commas=False)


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


def checked_records(
    path: str, *words: bytes, is_harmless: Callable[[bytes], object] | None = lambda _: False
) -> Iterator[Json]:
    """The records of a JSONL file that hold one of the words, newest first.

    Raises ``Damaged`` on reaching a part that cannot be read, unless that ``is_harmless``. With
    None, only the parts that hold a word are looked at, which is far quicker.
    """
    try:
        for line in _settled_lines(path):
            if is_harmless is None and not any(word in line for word in words):
                continue
            for record in reversed(list(records_in([Line(0, len(line), line)], _unparsed))):
                data = record.data or b""
                is_wanted = any(word in data for word in words)
                if record.value is None and (is_wanted or (is_harmless and not is_harmless(data))):
                    raise Damaged(path)
                if is_wanted and (value := object_in(record.value or b"")):
                    yield value
    except FileNotFoundError:
        return
    except OSError:
        raise Damaged(path) from None


def _settled_lines(path: str) -> Iterator[bytes]:
    """A last line that is still being written is given a moment to be finished."""
    for pause in _WRITE_PAUSES_SECONDS:
        with closing(lines_from_end(path)) as lines:
            if not (last := next(lines)) or object_in(last) or not pause:
                yield from filter(None, chain([last], lines))
                return
        time.sleep(pause)


def _unparsed(data: bytes) -> bytes:
    """Checks that it is one JSON object, which is quicker than building that."""
    msgspec.json.decode(data, type=_AnyObject)
    return data
