"""Masks secrets in text that is about to be shown. What is stored stays as it was written.

``mask`` removes colour codes and escapes from a copy of the text, applies every rule to the copy,
and replaces what they find in the original. ``fields.mask_fields`` does so for a whole result.
Each rule yields the spans that it takes for secrets, and goes by one kind of evidence:

- ``tokens``: the format, such as ``ghp_…`` or a PEM block.
- ``assignments``: the name that the value is assigned to, such as ``DB_PASSWORD=…``.
- ``positions``: the position in a URL, a command or a statement.
- ``tables``: the heading of the value's column or block.
- ``nearby``: a value that looks random or like a password, near a word that suggests a secret.

The rules share ``names``, which tells what a name says of its value, and ``values``, which tells
what a value looks like. A *cue* is a word that is quick to search for, and marks where to look
closer. Each rule looks a bounded way from its cue, so the time is linear in the text's length.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from html import unescape
from itertools import chain
from urllib.parse import unquote

from watchd.masking.assignments import find_assigned
from watchd.masking.nearby import find_keys, find_passwords
from watchd.masking.positions import find_by_position
from watchd.masking.tables import find_in_tables
from watchd.masking.tokens import KEY_REACH, find_private_keys, find_tokens
from watchd.masking.values import MASK, Span, find_long_words

__all__ = ["MASK", "RULES_VERSION", "mask", "safe_end"]

#: Raise it in a release whose rules mask more, so that what hubs hold is masked again.
RULES_VERSION = 2

_LINE_REACH = 8 << 10  # The most context that is read on either side.
_NAME_REACH = 4 << 10  # A value's name may be many lines above it, as a column's is.
_KIND_REACH = 1 << 10  # Kubernetes says that it is a secret below the data.
_PIECE = 256 << 10
# A colour code as a terminal gets it, and as JSON, a shell or a log spells it.
_COLOUR = re.compile(r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e)|\^\[)(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)")
# The punctuation of JSON that is inside a URL, HTML or other JSON.
_ESCAPE = re.compile(
    r"%(?:22|27|3[AaDd]|2[Cc0]|7[BbDd])|&(?:quot|apos|lt|gt|#34|#39);|\\u00(?:2[27]|3[cde])"
)
_ESCAPED_QUOTES = ("%22", "&quot;", "&#34;", "&#39;", "&lt;", "\\u0022", "\\u0027", "\\u003")


def mask(text: str, start: int = 0, end: int | None = None) -> str:
    """Returns ``text[start:end]`` with its secrets masked, even those that the slice cuts."""
    end = len(text) if end is None else min(end, len(text))
    pieces = []
    for first, last in _merge(_find_secrets(text, start, end)):
        pieces += [text[start : max(start, first)], MASK]
        start = min(end, last)
    return "".join([*pieces, text[start:end]])


def safe_end(text: str, limit: int) -> int:
    """Where to cut a text that is masked only later, so that every secret in it is still found."""
    found = _merge(_find_secrets(text[:limit], 0, limit))
    lost = (span for span in _merge(_find_secrets(text, 0, limit)) if span not in found)
    return next(lost, (limit,))[0]


def _find_secrets(text: str, start: int, end: int) -> Iterator[Span]:
    """Searches in overlapping pieces, because no other thread runs during a search."""
    for at in range(start, max(end, start + 1), _PIECE):
        yield from _find_in_piece(text, at, min(end, at + _PIECE + KEY_REACH))


def _find_in_piece(text: str, start: int, end: int) -> list[Span]:
    """The secrets that overlap ``text[start:end]``. The lines around it are read for context."""
    floor = max(0, start - _LINE_REACH)
    first = max(floor, text.rfind("\n", floor, start) - _NAME_REACH)
    last = text.find("\n", end + _KIND_REACH, end + _LINE_REACH)
    last = end + _LINE_REACH if last < 0 else last
    spans = [(first + a, first + b) for a, b in _find_through_escapes(text[first:last])]
    if text.find("PRIVATE KEY", floor := max(0, start - KEY_REACH), last) >= 0:
        spans += find_private_keys(text, floor, end + KEY_REACH)
    return [span for span in spans if span[0] < end and span[1] > start]


def _find_through_escapes(text: str) -> Iterator[Span]:
    if "[" in text and _COLOUR.search(text):
        yield from _find_after_replacing(_COLOUR, lambda _: "", text)
        # A code may also be all that separates a token from the word before it.
        spaced = _COLOUR.sub(lambda code: " " * len(code[0]), text)
        yield from find_tokens(spaced, find_long_words(spaced))
    else:
        yield from _apply_rules(text)
    # Looking for one character is far quicker than looking for several.
    if any(quote[0] in text and quote in text for quote in _ESCAPED_QUOTES):
        yield from _find_after_replacing(_ESCAPE, _unescape, text)


def _unescape(code: str) -> str:
    return chr(int(code[-2:], 16)) if code[0] == "\\" else unescape(unquote(code))


def _find_after_replacing(
    codes: re.Pattern[str], by: Callable[[str], str], text: str
) -> Iterator[Span]:
    """Applies the rules with the codes replaced, and maps their spans back to ``text``."""
    # Where each code ended in the plain text, and how much had been removed by then.
    places, removed = [], [0]
    for code in codes.finditer(text):
        removed.append(removed[-1] + len(code[0]) - len(by(code[0])))
        places.append(code.end() - removed[-1])
    for first, last in _apply_rules(codes.sub(lambda code: by(code[0]), text)):
        # A colour code that follows the secret stays, and an escape that ends it goes with it.
        end = last + removed[bisect_right(places, last - 1 if codes is _COLOUR else last)]
        yield first + removed[bisect_right(places, first)], end


def _apply_rules(text: str) -> Iterator[Span]:
    lower = text.encode("ascii", "replace").lower().decode()  # Keeps the length.
    words = find_long_words(text)
    rules = (find_assigned, find_by_position, find_in_tables)
    spans = _merge(chain(find_tokens(text, words), *(rule(text, lower) for rule in rules)))
    yield from spans
    yield from find_keys(text, lower, words)
    # This rule can only guess where a password begins and ends, so the exact ones come first.
    for start, end in find_passwords(text, lower):
        following = bisect_right(spans, start, key=lambda span: span[1])
        if following == len(spans) or spans[following][0] >= end:
            yield start, end


def _merge(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span[0] <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], span[1])
        else:
            merged.append(span)
    return merged
