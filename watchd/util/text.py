"""Text as people type and save it. Standard library only. A ValueError names the cause."""

import codecs
import re
import unicodedata
from itertools import takewhile
from operator import eq
from typing import Any

_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_PLACE = re.compile(r"line (\d+),? column (\d+)")
_STRAY_TEXTS = {
    ("```",): "a Markdown code fence",
    ("//", "/*"): "a comment, which this file may not have",
    ("\r",): "a carriage return with no line feed",
}


def decode_utf8(data: bytes) -> str:
    """Drops a BOM. An error's text is written to follow the file's name."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:2]:
        raise ValueError("is UTF-16, not UTF-8")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"is not UTF-8 (line {line})") from None


def normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str) -> dict[str, Any]:
    import tomllib  # Most homes have no settings, and commands should not pay for the import.

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        last_line = f"at line {len(text.splitlines())}"
        raise ValueError(
            describe_parse_error(error, text).replace("at end of document", last_line)
        ) from None


def describe_parse_error(error: Exception, text: str) -> str:
    """Names an odd character at the error's place. It quotes no line: that may hold a secret."""
    if not (place := _PLACE.search(str(error))):
        return str(error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    for start, name in _STRAY_TEXTS.items():
        if rest.startswith(start):
            return f"{error}, at {name}"
    if rest[:1].isascii():
        return str(error)
    return f"{error}, at U+{ord(rest[0]):04X} {unicodedata.name(rest[0], '')}".rstrip()


def shared_start(one: str, other: str) -> int:
    """How many characters both begin with."""
    return sum(takewhile(bool, map(eq, one, other)))


def compose_accents(text: str) -> str:
    """An accent is one character as it is typed, and often two in a folder's name on macOS."""
    return unicodedata.normalize("NFC", text)


def fold_case(text: str) -> str:
    return compose_accents(text).casefold()


def clip(text: str, limit: int) -> str:
    """The start of a text. No word or secret is cut in two, since half cannot be masked."""
    if len(text) <= limit:
        return text
    from watchd.masking import safe_end  # Few texts are so long, and thin clients have none.

    kept = text[:limit].rstrip(_WORD_CHARACTERS) or text[:limit]
    return text[: safe_end(text, len(kept))]
