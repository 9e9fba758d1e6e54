"""Cutting a text into stretches that are short enough for one vector to stand for."""

from collections.abc import Iterator

from watchd.util.colours import Span

#: What follows in one message is found by its words only, so that no pasted log takes hours.
MOST_CHARACTERS = 200_000
_LONGEST = 600  # About the 128 tokens that small models are trained on.
_BREAKS = ("\n\n", "\n", ". ", "。", " ")


def spans_of(text: str) -> Iterator[Span]:
    """They leave no gap. Each ends at the strongest break in its second half."""
    start, length = 0, min(len(text), MOST_CHARACTERS)
    while length - start > _LONGEST:
        # Two halves say more than a whole one and a scrap.
        reach = min(_LONGEST, (length - start) * 2 // 3)
        first, last = start + reach // 2, start + reach
        ends = (at + len(each) for each in _BREAKS if (at := text.rfind(each, first, last)) >= 0)
        yield start, (start := next(ends, last))
    yield start, length
