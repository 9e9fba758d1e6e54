"""Masking secrets in text that is shown. What is stored stays as it was written.

A secret is known by its form (``tokens``), by the name that it is given (``labels``), or by its
place in a URL, a command or a statement (``places``). Each rule looks a bounded way ahead, so
the time grows only with the length of the text.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from watchd.masking.labels import labelled_values
from watchd.masking.places import placed_values
from watchd.masking.tokens import KEY_REACH, private_keys, tokens
from watchd.masking.values import MASK, Span

__all__ = ["MASK", "RULES_VERSION", "mask", "safe_end"]

#: Raise it in a release whose rules mask more, so that what hubs hold is masked again.
RULES_VERSION = 2

_LINE_REACH = 8 << 10
_NAME_REACH = 200  # A value's name may be on the line before.
_PIECE = 256 << 10
# As a terminal gets it, and as JSON, a shell or a log spells it.
_COLOUR = re.compile(r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e)|\^\[)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")


def mask(text: str, start: int = 0, end: int | None = None) -> str:
    """A stretch of ``text``. A secret that lies partly outside it is masked too."""
    end = len(text) if end is None else min(end, len(text))
    pieces = []
    for first, last in _merged(_secrets_between(text, start, end)):
        pieces += [text[start : max(start, first)], MASK]
        start = min(end, last)
    return "".join([*pieces, text[start:end]])


def safe_end(text: str, limit: int) -> int:
    """Where to cut a text that is masked only later, so that every secret in it is still found."""
    found = _merged(_secrets_between(text[:limit], 0, limit))
    lost = (span for span in _merged(_secrets_between(text, 0, limit)) if span not in found)
    return next(lost, (limit,))[0]


def _secrets_between(text: str, start: int, end: int) -> Iterator[Span]:
    """A piece at a time, because no other thread runs during a search. The pieces overlap."""
    for at in range(start, max(end, start + 1), _PIECE):
        yield from _secrets_near(text, at, min(end, at + _PIECE + KEY_REACH))


def _secrets_near(text: str, start: int, end: int) -> list[Span]:
    """Those that overlap the stretch."""
    floor = max(0, start - _LINE_REACH)
    first = max(floor, text.rfind("\n", floor, start) - _NAME_REACH)
    last = text.find("\n", end, end + _LINE_REACH)
    last = end + _LINE_REACH if last < 0 else last
    spans = [(first + a, first + b) for a, b in _through_colours(text[first:last])]
    if text.find("PRIVATE KEY", floor := max(0, start - KEY_REACH), last) >= 0:
        spans += private_keys(text, floor, end + KEY_REACH)
    return [span for span in spans if span[0] < end and span[1] > start]


def _through_colours(text: str) -> Iterator[Span]:
    codes = list(_COLOUR.finditer(text)) if "[" in text else []
    if not codes:
        yield from _secrets_in(text)
        return
    # Where each code lay in the plain text, and how much had been removed by its end.
    places, removed = [], [0]
    for code in codes:
        places.append(code.start() - removed[-1])
        removed.append(removed[-1] + len(code[0]))
    for first, last in _secrets_in(_COLOUR.sub("", text)):
        yield (
            first + removed[bisect_right(places, first)],
            last + removed[bisect_right(places, last - 1)],
        )
    # A code may also be all that parts a token from the word before it.
    yield from tokens(_COLOUR.sub(lambda code: " " * len(code[0]), text))


def _secrets_in(text: str) -> Iterator[Span]:
    lower = text.encode("ascii", "replace").lower().decode()  # Keeps the length.
    yield from tokens(text)
    yield from placed_values(text, lower)
    yield from labelled_values(text, lower)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span[0] <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], span[1])
        else:
            merged.append(span)
    return merged
