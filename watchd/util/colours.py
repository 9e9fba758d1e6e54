"""The codes that a program prints for a terminal. Searches and faces both leave them out."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

#: The characters that a terminal obeys, and those that reorder a line so that it reads as another.
CONTROL_CODES = (*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A))

_CODE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]"  # Colours, and moves of the cursor.
    r"|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"  # Links, and the window's title.
    r"|[()][0-~]|[78=>M])"
)
_MOVES = frozenset("ABCDEFGHdf")


def _plain(code: re.Match[str]) -> str:
    """A colour may change within a word, but a move of the cursor ends it."""
    return " " if code[0][1] == "[" and code[0][-1] in _MOVES else ""


def without_codes(text: str) -> str:
    return _CODE.sub(_plain, text) if "\x1b" in text else text


def with_codes(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Spans of ``without_codes(text)`` as spans of ``text``."""
    # Where each code ends in the plain text, and how much has been removed by then.
    places, removed = [], [0]
    for code in _CODE.finditer(text) if "\x1b" in text else ():
        removed.append(removed[-1] + len(code[0]) - len(_plain(code)))
        places.append(code.end() - removed[-1])
    for start, end in spans:
        first = start + removed[bisect_right(places, start)]
        yield first, max(first, end + removed[bisect_left(places, end)])
