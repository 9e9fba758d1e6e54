"""Regular expressions from users, which may neither hang nor stall the process."""

import math
import re
from collections.abc import Iterator
from itertools import islice

import regex

from watchd.errors import InvalidArgument
from watchd.index.query.queries import Query, Substring
from watchd.index.query.snapshot import IndexSnapshot
from watchd.index.storage.schema import Table
from watchd.util.colours import Span, with_codes, without_codes

_TEXT_SECONDS = 1.0
_MOST_REPEATS = 100_000  # Compiling unrolls them, and cannot be interrupted.
# What follows white space or a comment may be a group's count too.
_COUNT = re.compile(r"([)}\s]?)\{\s*([0-9]+)")
_ESCAPE = re.compile(r"\\[pPN]\{[^}]*\}|\\.", re.DOTALL)
_PIECE = re.compile(
    r"(?P<plain>[^\\.^$*+?()\[\]{}|]|\\[^0-9A-Za-z])(?![*?{])"
    r"|\\[bBdDsSwWAZnrt]|\\[^0-9A-Za-z]|\[\^?\]?(?:\\.|[^\]\[\\])*\]|\{[0-9,]*\}|(?P<odd>[\\\[{])|.",
    re.DOTALL,
)


class Regex(Query):
    """Case matters only if the pattern has a capital."""

    needs_checking = True

    def __init__(self, text: str) -> None:
        bare = _ESCAPE.sub("", text)
        if _repeats_in(bare) > _MOST_REPEATS:
            raise InvalidArgument(
                "The counts in braces multiply to too much. Use smaller ones, or + and *."
            )
        flags = regex.MULTILINE | (0 if bare != bare.lower() else regex.IGNORECASE)
        self._compiled = regex.compile(text, flags, cache_pattern=False)
        self._required = Substring(plain) if len(plain := _required_text(text)) > 2 else Query()

    def narrowing(self, snapshot: IndexSnapshot, table: Table) -> str | None:
        return self._required.narrowing(snapshot, table)

    def spans(self, text: str, snapshot: IndexSnapshot | None) -> Iterator[Span]:
        assert snapshot is not None  # A hub does not search by regular expression.
        timeout = min(_TEXT_SECONDS, max(snapshot.budget.left, 0.05))
        try:
            matches = self._compiled.finditer(without_codes(text), concurrent=True, timeout=timeout)
            yield from with_codes(text, (found.span() for found in matches))
        except (TimeoutError, MemoryError):
            snapshot.incomplete.append("The pattern took too long on some texts. Simplify it.")

    def count_in(self, text: str, snapshot: IndexSnapshot, most: int) -> int:
        return sum(1 for _ in islice(self.spans(text, snapshot), most))


def regex_or_text(text: str) -> Query:
    try:
        return Regex(text)
    except (regex.error, RecursionError, ValueError, OverflowError, KeyError) as error:
        query = Substring(text)
        query.warning = f"This is no regular expression ({error}), so it was searched as text."
        return query


def _repeats_in(pattern: str) -> int:
    """An upper bound on the repeats. Only the count of a group multiplies others."""
    counts = [(after, max(1, int(count))) for after, count in _COUNT.findall(pattern)]
    of_groups = math.prod(count for after, count in counts if after)
    return of_groups * max(1, sum(count for after, count in counts if not after))


def _required_text(pattern: str) -> str:
    """The longest run of plain characters that every match must hold; empty when in doubt."""
    runs, depth = [""], 0
    if re.search(r"\(\?[^:=!<P]|\(\*", pattern):  # Flags and verbs change what the rest means.
        return ""
    for piece in _PIECE.finditer(pattern):
        if piece["odd"] or (piece[0] == "|" and not depth):
            return ""
        depth += (piece[0] == "(") - (piece[0] == ")")
        if piece["plain"] and not depth:
            runs[-1] += piece[0][-1]
        else:
            runs.append("")
    return max(runs, key=len)
