"""The daemon's log: capped in size, and never holding a word of a transcript or a signal."""

import logging
import traceback
from logging.handlers import RotatingFileHandler
from types import TracebackType

from watchd.settings.paths import Home
from watchd.util.log import log

MAX_BYTES = 512 << 10


class _PrivateFormatter(logging.Formatter):
    """Leaves out the text of exceptions and of libraries' messages, which may quote input."""

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == log.name
        text = record.getMessage() if ours else f"{record.name}, line {record.lineno}"
        error = record.exc_info[1] if record.exc_info else None
        trace = "".join(_trace(error, error.__traceback__)) if error else ""
        return f"{self.formatTime(record)} {record.levelname} {text}{trace}"


def _trace(error: BaseException, frames: TracebackType | None) -> list[str]:
    lines = [f"\n  {f.filename}:{f.lineno} in {f.name}" for f in traceback.extract_tb(frames)]
    lines.append(f"\n  {type(error).__name__}")
    for inner in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
        lines += _trace(inner, inner.__traceback__)
    return lines


def log_errors_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrivateFormatter())
    handler.setLevel(logging.ERROR)
    log.addHandler(handler)


def open_log(home: Home) -> logging.Handler:
    handler = RotatingFileHandler(home.log, maxBytes=MAX_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_PrivateFormatter())
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.INFO)
    return handler
