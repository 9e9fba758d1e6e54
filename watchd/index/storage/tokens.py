"""Text as the full-text tables see it, and as a search compares it."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from string import ascii_lowercase, ascii_uppercase, digits

from watchd.util.colours import Span, with_codes, without_codes

#: Scripts that put no space between words. Each character is a token, and a word a phrase.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3041-\u3096\u3099-\u309f"
    "\u30a1-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)
# Follows a run of them that ends a word, so that no phrase runs on across punctuation.
_BREAK = "\ue000"
_NOT_ASCII = re.compile(r"[^\0-\x7f][^\0-\x7f]*")  # With a +, `re` would not skip ahead to it.
_FOREIGN = re.compile(f"{_NOT_ASCII.pattern}(?=([A-Za-z0-9]?))")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MAY_BE_ACCENTED = re.compile("[\xe0-\u052f\u1e00-\u1fff]")
_NOT_WORD = re.compile(r"[\W_]+")
_PARTED = re.compile(f"(?<=[{_UNSPACED}]) ")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}{_BREAK}]+")
_PADDING = _BREAK + "".join(chr(code) for code in range(128) if not chr(code).isalnum())
#: Where a part begins inside an identifier such as `parseHTTPResponse`.
PART_START = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
# Comes before each identifier's parts, so that no phrase runs from one to the next.
_BEFORE_PARTS = "\ue001"
_TOKEN = re.compile(rf"[^\W_]+|[{_BREAK}{_BEFORE_PARTS}]")
_KINDS = {
    **dict.fromkeys(ascii_lowercase, "a"),
    **dict.fromkeys(ascii_uppercase, "A"),
    **dict.fromkeys(digits, "0"),
}
_KIND_OF_BYTE = bytes(ord(_KINDS.get(chr(code), " ")) for code in range(256))
# As PART_START, in a text of kinds. It begins with one fixed byte, which `re` skips ahead to.
_LATER_PARTS = re.compile(rb"A(?<=[aA0]A)(?:(?<=aA)|aa)[aA0]*+")
_LONGEST_IDENTIFIER = 100


def indexable(text: str) -> bytes:
    """The text as the full-text tables are given it: its words, then its identifiers' parts."""
    words = separate_words(text).encode()
    kinds = words.translate(_KIND_OF_BYTE)
    identifiers = {
        words[kinds.rfind(b" ", 0, found.start()) + 1 : found.end()]: None
        for found in _LATER_PARTS.finditer(kinds)
    }
    return words + b"".join([_parts_of(x) for x in identifiers if len(x) <= _LONGEST_IDENTIFIER])


@lru_cache(maxsize=8192)
def _parts_of(identifier: bytes) -> bytes:
    parts = PART_START.split(identifier.decode())
    is_random = len(parts) > 4 and len(identifier) < 3 * len(parts)  # As base64 is.
    return b"" if is_random else " ".join(["", _BEFORE_PARTS, *parts]).encode()


def separate_words(text: str) -> str:
    """The text in a form in which the full-text tables can tell its words apart."""
    return _replace_foreign(without_codes(text), _FOREIGN, _prepare)


def _replace_foreign(text: str, run: re.Pattern[str], by: Callable[[re.Match[str]], str]) -> str:
    if text.isascii():
        return text
    # Most lines of most such texts are ASCII, and that is far quicker to ask than to search.
    lines = text.split("\n")
    return "\n".join([line if line.isascii() else run.sub(by, line) for line in lines])


def _normalise(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _prepare(found: re.Match[str]) -> str:
    text = _normalise(found[0])
    if _MAY_BE_ACCENTED.search(text):  # The full-text tables know only Latin accents.
        text = unicodedata.normalize("NFC", fold(text))
    is_open = found[1] or not _UNSPACED_RUN.match(text[-1:])
    text = _PARTED.sub(_BREAK, _NOT_WORD.sub(" ", text if is_open else f"{text} "))
    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)


def tokens_of(text: str, *, with_parts: bool = False) -> list[str]:
    """A token has only letters and digits, so quotes make it safe in a full-text query."""
    words = indexable(text).decode() if with_parts else separate_words(text)
    return _TOKEN.findall(words.lower().rstrip(_PADDING))


def pieces_of(text: str) -> list[list[str]]:
    """The tokens of each word. Only a word of an unspaced script has several."""
    return list(filter(None, map(tokens_of, _NOT_WORD.split(_normalise(without_codes(text))))))


def is_spaced(characters: str) -> bool:
    """Whether they are letters or digits of a script that puts spaces between words."""
    return characters.isalnum() and (characters.isascii() or not _UNSPACED_RUN.search(characters))


def phrase_of(tokens: Iterable[str]) -> str:
    return f'"{" ".join(tokens)}"'


def any_of(tokens: Iterable[str]) -> str:
    return f"({' OR '.join(phrase_of([token]) for token in tokens)})"


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = _ACCENTS.sub("", unicodedata.normalize("NFKD", chr(code)).casefold())
        return self[code]


_FOLDS = _Folds()


def fold(text: str) -> str:
    """Without case, accents, width or colours."""
    return fold_foreign(text).lower()


def fold_foreign(text: str) -> str:
    """As ``fold``, but ASCII keeps its case, which shows the parts of identifiers."""
    return _replace_foreign(without_codes(text), _NOT_ASCII, lambda run: run[0].translate(_FOLDS))


def unfold_spans(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Spans of ``fold(text)`` as spans of ``text``."""
    return with_codes(text, _unfold(without_codes(text), spans))


def _unfold(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    foreign = "" if text.isascii() else "".join(_NOT_ASCII.findall(text))
    if all(len(_FOLDS[ord(each)]) == 1 for each in set(foreign)):
        yield from spans
        return
    starts = list(accumulate(map(len, map(_FOLDS.__getitem__, map(ord, text))), initial=0))
    for start, end in spans:
        last = bisect_left(starts, end)
        yield bisect_right(starts, start) - 1, bisect_right(starts, starts[last]) - 1
