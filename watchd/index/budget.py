"""Limits on the time that blocking work may take."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class Budget:
    """A deadline that blocking work checks. Leaving its ``with`` block cancels it."""

    def __init__(self, seconds: float = math.inf) -> None:
        self._ends_at = time.monotonic() + seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    @property
    def left(self) -> float:
        return self._ends_at - time.monotonic()

    def is_spent(self) -> bool:
        return self.left <= 0

    def is_cancelled(self) -> bool:
        return self._ends_at == -math.inf

    def cancel(self) -> None:
        self._ends_at = -math.inf


class Throttle:
    """Keeps recurring work to a share of the time, by a pause after each run."""

    def __init__(self, share: float, longest_pause: float = math.inf) -> None:
        self._share, self._longest_pause = share, longest_pause
        self.due_at = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self.due_at

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.due_at = began + min(self._longest_pause, (time.monotonic() - began) / self._share)
