"""A worker's parent: it starts the worker, keeps its output, and notes its exit code.

It lasts as long as the worker, so it is run as a script, with only the standard library. Its
argument is a named pipe, from which it reads its orders. The environment may hold secrets, and in
this way reaches neither a disk nor a command line.
"""

import marshal
import os
import signal
import subprocess
import sys
import termios
import threading
import time
import tty
from contextlib import suppress
from typing import NamedTuple

#: At this size a log loses its older half.
MAX_LOG_BYTES = 2 << 20
_ORDERS_SECONDS = 60
_DRAIN_SECONDS = 0.5  # What the worker has left running may keep its output open.
#: These describe the terminal, so a worker in a tab gets the tab's and not the caller's.
_TERMINAL_PREFIXES = (b"TMUX", b"WEZTERM_", b"KITTY_", b"GHOSTTY_", b"ITERM_", b"TERM")
_TERMINAL_VARIABLES = (b"COLORTERM", b"COLORFGBG", b"COLUMNS", b"LINES", b"WINDOWID")


class Orders(NamedTuple):
    """What to run. It is all bytes, since the two sides may differ in their locales."""

    command: list[bytes]
    directory: bytes
    environment: dict[bytes, bytes]
    log: bytes
    #: The files for the process id with the time of its start, and for the exit code.
    start_file: bytes
    exit_file: bytes
    in_terminal: bool


def main(pipe: str) -> int:
    signal.alarm(_ORDERS_SECONDS)  # The caller may have been killed.
    with open(pipe, "rb") as file:
        orders = Orders(*marshal.loads(file.read()))
    signal.alarm(0)
    # A handler is not inherited, as being ignored would be. The terminal signals the worker too.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    log = os.open(orders.log, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    reading, writing = _terminal_for_stderr() if orders.in_terminal else os.pipe()
    started_at = time.time()
    try:
        worker = _start(orders, writing)
    except OSError as error:
        _write(orders.start_file, str(error))
        return 1
    os.close(writing)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda received, _: worker.send_signal(received))
    _write(orders.start_file, f"{worker.pid} {started_at}")
    copier = threading.Thread(target=_copy, args=(reading, log, orders.in_terminal), daemon=True)
    copier.start()
    code = worker.wait()
    copier.join(_DRAIN_SECONDS)
    with suppress(OSError):
        _write(orders.exit_file, str(code if code >= 0 else 128 - code))
    if not orders.in_terminal:
        copier.join()  # Otherwise what the worker has left running would die of SIGPIPE.
    return 0


def _terminal_for_stderr() -> tuple[int, int]:
    """Given a pipe, Codex writes diagnostics to it, which would then cover its screen."""
    reading, writing = os.openpty()
    tty.setraw(writing)
    with suppress(termios.error):
        termios.tcsetwinsize(writing, termios.tcgetwinsize(sys.stderr))
    return reading, writing


def _start(orders: Orders, output: int) -> "subprocess.Popen[bytes]":
    environment = orders.environment
    if orders.in_terminal:
        environment = {k: v for k, v in environment.items() if not _describes_terminal(k)}
        environment |= {k: v for k, v in os.environb.items() if _describes_terminal(k)}
    return subprocess.Popen(
        orders.command,
        cwd=orders.directory,
        env=environment,
        stdout=None if orders.in_terminal else output,
        stderr=output,
        start_new_session=not orders.in_terminal,
    )


def _describes_terminal(name: bytes) -> bool:
    return name.startswith(_TERMINAL_PREFIXES) or name in _TERMINAL_VARIABLES


def _copy(source: int, log: int, also_to_terminal: bool) -> None:
    """A log that cannot be written must not hold the worker up."""
    while data := _read(source):
        if also_to_terminal:
            with suppress(OSError):
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()
        with suppress(OSError):
            if (size := os.fstat(log).st_size) + len(data) > MAX_LOG_BYTES:
                kept = os.pread(log, MAX_LOG_BYTES // 2, size - MAX_LOG_BYTES // 2)
                os.ftruncate(log, 0)
                data = b"[earlier output was dropped]\n" + kept[kept.find(b"\n") + 1 :] + data
            os.write(log, data)


def _read(source: int) -> bytes:
    with suppress(OSError):  # On Linux, a terminal's end is an error.
        return os.read(source, 1 << 16)
    return b""


def _write(path: bytes, text: str) -> None:
    """It appears whole."""
    with open(path + b".new", "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    os.replace(path + b".new", path)


if __name__ == "__main__":
    # A headless worker leaves the caller's process tree, which an agent may kill as a whole.
    if "--detach" in sys.argv and os.fork():
        os._exit(0)
    os._exit(main(sys.argv[1]))
