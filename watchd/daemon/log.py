"""The daemon's log: capped in size, and never holding a word of a transcript or a signal."""

import logging
import traceback
from logging.handlers import RotatingFileHandler

from watchd.settings.paths import Home
from watchd.util.log import log

MAX_BYTES = 512 << 10


class _PrivateFormatter(logging.Formatter):
    """Leaves out the text of exceptions and of libraries' messages, which may quote input."""

    def format(self, record: logging.LogRecord) -> str:
        ours = record.name == log.name
        text = record.getMessage() if ours else f"{record.name}, line {record.lineno}"
        error = record.exc_info[1] if record.exc_info else None
        trace = _format_trace(error) if error else ""
        return f"{self.formatTime(record)} {record.levelname} {text}{trace}"


def _format_trace(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"\n  {frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "".join([*lines, f"\n  {type(error).__name__}", *map(_format_trace, inner)])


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
