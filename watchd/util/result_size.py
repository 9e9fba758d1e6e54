"""How large the result of the request at hand may be."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: As much as a model should be handed at once.
RESULT_BYTES = 32 << 10
#: For a model that it has no metadata for, Codex keeps 10,000 bytes of a command's output, and a
#: fifth more of a tool's. Its model cannot be told from here.
CODEX_BYTES = 9600

_kept_bytes: ContextVar[int | None] = ContextVar("kept_bytes", default=None)
_short_cursors = ContextVar("short_cursors", default=False)


def kept_bytes() -> int | None:
    """The size above which the caller's agent drops part of a result, if it does."""
    return _kept_bytes.get()


def result_bytes() -> int:
    return min(RESULT_BYTES, kept_bytes() or RESULT_BYTES)


def wants_short_cursors() -> bool:
    return _short_cursors.get()


@contextmanager
def limit_results(size: int | None, *, short_cursors: bool = False) -> Iterator[None]:
    before, were_short = _kept_bytes.set(size), _short_cursors.set(short_cursors)
    try:
        yield
    finally:
        _kept_bytes.reset(before)
        _short_cursors.reset(were_short)
