"""Commands as lines for a shell. Standard library only."""

import os
import shlex
from collections.abc import Iterable


def shell_line(command: Iterable[str], directory: str | None) -> str:
    """One line that is safe both to run and to print, whatever its words hold."""
    line = " ".join(map(_word, command))
    return f"cd {_word(directory)} && {line}" if directory else line


def _word(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # With no quote left inside, a shell that does not know $'…' still takes it for one word.
    escaped = (x if x.isprintable() and x not in "'\\" else _in_octal(x) for x in text)
    return f"$'{''.join(escaped)}'"


def _in_octal(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
