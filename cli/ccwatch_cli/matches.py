"""Finding again, in a whole message, the words that a search found in it."""

import re
from collections.abc import Iterable, Sequence

from watchd.api.history import MatchInfo

_MOST_WORDS, _MOST_PLACES = 30, 5000
_WORDS_OF_A_PASSAGE = 3
#: Words count as standing together within so many characters.
_NEAR = 100


def words_of(matches: Sequence[MatchInfo]) -> list[str]:
    """As they are written. A passage that was found by its meaning gives its longest words."""
    words: list[str] = []
    for match in matches:
        snippet = match["snippet"]
        found = " ".join(snippet[start:end] for start, end in match["highlights"]).split()
        words += found or sorted(re.findall(r"\w+", snippet), key=len)[-_WORDS_OF_A_PASSAGE:]
    return list(dict.fromkeys(words))[:_MOST_WORDS]


def pattern_of(words: Iterable[str]) -> re.Pattern[str] | None:
    longest_first = sorted(filter(None, words), key=len, reverse=True)
    return (
        re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE)
        if longest_first
        else None
    )


def best_place(text: str, pattern: re.Pattern[str]) -> int | None:
    """The rarest of the words, where most of the others stand near it."""
    places: dict[str, list[re.Match[str]]] = {}
    for found in pattern.finditer(text):
        places.setdefault(found[0].lower(), []).append(found)
    if not places:
        return None

    def score(found: re.Match[str]) -> tuple[bool, int]:
        near = pattern.findall(text, max(0, found.start() - _NEAR), found.end() + _NEAR)
        return _is_whole(found), len({word.lower() for word in near})

    return max(min(places.values(), key=len)[:_MOST_PLACES], key=score).start()


def _is_whole(found: re.Match[str]) -> bool:
    text, (start, end) = found.string, found.span()
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
