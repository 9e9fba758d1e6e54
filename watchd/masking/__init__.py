"""Masking secrets in text that is shown. What is stored stays as it was written.

A secret is known by its form (``tokens``), by the name that it is given (``labels``), by its
place in a URL, a command or a statement (``places``), by a heading above it (``tables``), or by the
words near it (``mentions``). Each rule looks a bounded way ahead, so the time grows only with the
length of the text.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from html import unescape
from urllib.parse import unquote

from watchd.masking.labels import labelled_values
from watchd.masking.mentions import mentioned_values
from watchd.masking.places import placed_values
from watchd.masking.tables import headed_values
from watchd.masking.tokens import KEY_REACH, private_keys, tokens
from watchd.masking.values import MASK, Span

__all__ = ["MASK", "RULES_VERSION", "mask", "safe_end"]

#: Raise it in a release whose rules mask more, so that what hubs hold is masked again.
RULES_VERSION = 2

_LINE_REACH = 8 << 10
_NAME_REACH = 4 << 10  # A value's name may be many lines above it, as a column's is.
_KIND_REACH = 1 << 10  # Kubernetes says that it is a secret below the data.
_PIECE = 256 << 10
# As a terminal gets it, and as JSON, a shell or a log spells it.
_COLOUR = re.compile(r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e)|\^\[)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")
# JSON inside a URL, HTML or other JSON.
_ESCAPE = re.compile(
    r"%(?:22|27|3[AaDd]|2[Cc0]|7[BbDd])|&(?:quot|apos|lt|gt|#34|#39);|\\u00(?:2[27]|3[cde])"
)
_ESCAPED_QUOTES = ("%22", "&quot;", "&#34;", "&#39;", "&lt;", "\\u0022", "\\u0027", "\\u003")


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
    last = text.find("\n", end + _KIND_REACH, end + _LINE_REACH)
    last = end + _LINE_REACH if last < 0 else last
    spans = [(first + a, first + b) for a, b in _through_colours(text[first:last])]
    if text.find("PRIVATE KEY", floor := max(0, start - KEY_REACH), last) >= 0:
        spans += private_keys(text, floor, end + KEY_REACH)
    return [span for span in spans if span[0] < end and span[1] > start]


def _through_colours(text: str) -> Iterator[Span]:
    if "[" in text and _COLOUR.search(text):
        yield from _after_replacing(_COLOUR, lambda _: "", text)
        # A code may also be all that parts a token from the word before it.
        yield from tokens(_COLOUR.sub(lambda code: " " * len(code[0]), text))
    else:
        yield from _secrets_in(text)
    if any(quote in text for quote in _ESCAPED_QUOTES):
        yield from _after_replacing(_ESCAPE, _unescaped, text)


def _unescaped(code: str) -> str:
    return chr(int(code[-2:], 16)) if code[0] == "\\" else unescape(unquote(code))


def _after_replacing(codes: re.Pattern[str], by: Callable[[str], str], text: str) -> Iterator[Span]:
    """The secrets in the plain text, at their places in this one."""
    # Where each code ended in the plain text, and how much had been removed by then.
    places, removed = [], [0]
    for code in codes.finditer(text):
        removed.append(removed[-1] + len(code[0]) - len(by(code[0])))
        places.append(code.end() - removed[-1])
    for first, last in _secrets_in(codes.sub(lambda code: by(code[0]), text)):
        # A colour code that follows the secret stays, and an escape that ends it goes with it.
        end = last + removed[bisect_right(places, last - 1 if codes is _COLOUR else last)]
        yield first + removed[bisect_right(places, first)], end


def _secrets_in(text: str) -> Iterator[Span]:
    lower = text.encode("ascii", "replace").lower().decode()  # Keeps the length.
    yield from tokens(text)
    yield from placed_values(text, lower)
    yield from labelled_values(text, lower)
    yield from headed_values(text, lower)
    yield from mentioned_values(text, lower)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span[0] <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], span[1])
        else:
            merged.append(span)
    return merged
