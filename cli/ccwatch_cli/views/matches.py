"""Finding again, in a whole message, the words that a search found in it."""

import re
from collections.abc import Iterable, Sequence

from watchd.api.history import MatchInfo

_MOST_WORDS, _MOST_PLACES = 30, 5000
_WORDS_OF_A_PASSAGE = 3
#: Words count as standing together within so many characters.
_NEAR = 100
#: A capital starts a word too, as in camel case.
_WORD_START = "(?:(?<![A-Za-z0-9])|(?-i:(?=[A-Z])))"


def words_of(matches: Sequence[MatchInfo]) -> list[str]:
    """As they are written. A passage that was found by its meaning gives its longest words."""
    words: list[str] = []
    for match in matches:
        snippet = match["snippet"]
        found = " ".join(snippet[start:end] for start, end in match["highlights"]).split()
        words += found or sorted(re.findall(r"\w+", snippet), key=len)[-_WORDS_OF_A_PASSAGE:]
    return list(dict.fromkeys(words))[:_MOST_WORDS]


def words_in(query: str) -> list[str]:
    """Without the quotes of a phrase or the star of a prefix."""
    return [word.strip('"*') or word for word in query.split()]


def pattern_of(words: Iterable[str], *, inside_words: bool = True) -> re.Pattern[str] | None:
    def shape(word: str) -> str:
        is_bound = not inside_words and word[0].isalnum() and word.isascii()
        return (_WORD_START if is_bound else "") + re.escape(word)

    longest_first = sorted(words, key=len, reverse=True)
    return re.compile("|".join(map(shape, longest_first)), re.IGNORECASE) if longest_first else None


def best_place(text: str, pattern: re.Pattern[str]) -> int | None:
    """The rarest of the words, where most of the others stand near it."""
    places: dict[str, list[re.Match[str]]] = {}
    for found in pattern.finditer(text):
        places.setdefault(found[0].lower(), []).append(found)
    if not places:
        return None

    def words_near(found: re.Match[str]) -> int:
        near = pattern.findall(text, max(0, found.start() - _NEAR), found.end() + _NEAR)
        return len({word.lower() for word in near})

    # Where a word stands by itself, its uses inside other words are not what was sought.
    rarest = min((list(filter(_is_whole, own)) or own for own in places.values()), key=len)
    return max(rarest[:_MOST_PLACES], key=words_near).start()


def _is_whole(found: re.Match[str]) -> bool:
    text, (start, end) = found.string, found.span()
    return not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
