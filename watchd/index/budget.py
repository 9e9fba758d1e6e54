"""How long a piece of blocking work may go on, and a way to call it off from another thread."""

import math
import time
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
