"""Fitting lines to a terminal, which would break them inside words."""

import re
from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from watchd.util.colours import without_codes

#: A command to copy counts as one word, since a line break in it would run half of it. So does
#: a short column of two words, such as a day and a time.
_WORD = re.compile(r"( *)((?<=  )\S{1,12} \S{1,12}(?=  |$)|(?:`ccwatch [^`]*`|[^ ])+)")
_COLUMN = re.compile(r"^ +|  +")


def width_of(text: str) -> int:
    """In a terminal's cells."""
    if (text := without_codes(text)).isascii():
        return len(text)
    return sum(0 if combining(x) else 2 if east_asian_width(x) in "WF" else 1 for x in text)


def wrapped(text: str, width: int) -> str:
    """Each line goes on under its last column. A word that is too wide is left to the terminal."""
    return "\n".join(part for line in text.split("\n") for part in _wrapped_line(line, width))


def _wrapped_line(line: str, width: int) -> Iterator[str]:
    if width_of(line) <= width:
        yield line
        return
    bare = without_codes(line)
    columns = (width_of(bare[: gap.end()]) for gap in _COLUMN.finditer(bare[:width]))
    indent = max((column for column in columns if column <= width // 2), default=None)
    if indent is None:
        indent = 2 if "  " in bare[:width] else 0
    part, used = "", 0
    for gap, word in _WORD.findall(line):
        if used + len(gap) + (size := width_of(word)) > width:
            if without_codes(part).strip():
                yield part
                part = ""
            gap, used = " " * (indent if indent + size <= width else 0), 0
        part, used = part + gap + word, used + len(gap) + size
    yield part


def shortened(line: str, width: int) -> str:
    """Cut after a whole word, with a mark. Text that has no spaces is cut where it must be."""
    if width_of(line) <= width:
        return line
    kept = line[:width]
    while kept and width_of(kept) >= width:
        kept = kept[:-1]
    if line[len(kept)] != " " and kept[-1:].isascii():
        kept = kept.rpartition(" ")[0] or kept
    return f"{kept.rstrip().removesuffix('…')}…"
