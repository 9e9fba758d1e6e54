"""What commands print, and how they end."""

import os
import select
import stat
import sys
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn, TextIO

from watchd.errors import WatchError
from watchd.util.colours import CONTROL_CODES, without_codes
from watchd.util.wire import render

_CONTROLS = dict.fromkeys(CONTROL_CODES, "�") | {ord(space): " " for space in "\t\n\r\u2028\u2029"}
_written_bytes = 0


class Exit:
    """The exit codes."""

    EVENT = 0
    ERROR = 1
    TIMEOUT = 2
    GAP = 3
    CHECK_FAILED = 4
    USAGE = 64
    #: Plus the signal's number.
    SIGNALLED = 128
    NO_READER = 141


def say(line: str, *, error: bool = False, wrap: bool = True) -> None:
    """Write a whole line at once, in UTF-8 whatever the locale.

    On a terminal it is broken between words. What is to be copied or parsed has ``wrap=False``.
    """
    global _written_bytes
    stream = sys.stderr if error else sys.stdout
    if wrap and (columns := _columns_of(stream)):
        from ccwatch_cli.wrapping import wrapped  # Agents and scripts do without it.

        line = wrapped(line, columns)
    _written_bytes += stream.buffer.write(f"{line}\n".encode(errors="replace"))
    stream.buffer.flush()


def _columns_of(stream: TextIO) -> int:
    """0 if it is no terminal, or one that does not tell its size."""
    if not stream.isatty():
        return 0
    given = os.environ.get("COLUMNS", "")
    return int(given) if given.isdecimal() else os.get_terminal_size(stream.fileno()).columns


def write(text: str) -> None:
    """Part of a line that ``say`` will end."""
    global _written_bytes
    _written_bytes += sys.stdout.buffer.write(text.encode(errors="replace"))


def warn_if_cut(remedy: str) -> None:
    """Codex drops the middle of a command's long output. It keeps the end, and so this line."""
    if not os.environ.get("CODEX_THREAD_ID"):
        return
    from watchd.util.result_size import CODEX_BYTES  # Other commands start without it.

    if _written_bytes > CODEX_BYTES and not stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        say(f"warning: Codex may drop the middle of an output this long. {remedy}", error=True)


def emit(value: object) -> None:
    say(render(value), wrap=False)


def exit_if_json(result: object, as_json: bool) -> None:
    """With --json, prints the result and ends the command. The rest of it is for a person."""
    if as_json:
        import click  # The shortcuts load this module, and do without that one.

        emit(result)
        raise click.exceptions.Exit


def say_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {plain(warning)}", error=True)


def report(error: WatchError, *, for_a_person: bool = False) -> int:
    text = f"Error: {plain(error)}" if for_a_person else render(error.as_json())
    say(text, error=True, wrap=for_a_person)
    return Exit.ERROR


def plain(text: object) -> str:
    """Anybody's text on one line, with nothing that a terminal would obey."""
    return without_codes(str(text)).translate(_CONTROLS)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[plain(cell or "") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def fits(line: str) -> bool:
    """Whether ``clipped`` would leave it whole."""
    return clipped([line]) == [line]


def clipped(lines: list[str]) -> list[str]:
    """Cut to the width of the terminal, if they go to one."""
    if not sys.stdout.isatty():
        return lines
    from ccwatch_cli.wrapping import shortened  # Waits load this module, and do without that one.

    width = _columns_of(sys.stdout) or 80
    return [shortened(line, width) for line in lines]


def leave_quietly(code: int) -> NoReturn:
    """Skips the flush at exit, which would complain of the closed pipe."""
    os._exit(code)


def leave_with_reader(code: int) -> Callable[[], object]:
    """End as soon as nobody reads the output, even if there is nothing to write.

    Returns what calls this off, for before the last line: its reader may then leave at once.
    """
    deciding = allocate_lock()

    def watch() -> None:
        poller = select.poll()
        # macOS registers nothing for a mask of 0, and no output ever has data of this kind.
        poller.register(sys.stdout, select.POLLRDBAND)
        gone = any(event & (select.POLLERR | select.POLLHUP) for _, event in poller.poll())
        if gone and deciding.acquire(blocking=False):
            leave_quietly(code)

    start_new_thread(watch, ())
    return deciding.acquire
