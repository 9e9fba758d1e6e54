"""Seeing which session a worker takes, between the arming of a watch and its first wait.

A process that has ended leaves no sign of that, and its wait may come only afterwards.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import anyio

from watchd.errors import WatchError
from watchd.util.log import log
from watchd.watch.cursor import ExpectedTarget
from watchd.watch.locate.locator import SessionLocators

_PATIENCE_SECONDS = 30.0
_LOOK_SECONDS = 0.2


async def observe(
    locators: SessionLocators, target: ExpectedTarget, is_awaited: Callable[[], bool]
) -> None:
    """Until its session is found, or a wait takes over."""
    # An error is for the wait to report, and any other would end the daemon.
    try:
        with anyio.move_on_after(_PATIENCE_SECONDS), suppress(WatchError):
            found = None
            while not (found or is_awaited()):
                found = await anyio.to_thread.run_sync(locators[target].locate, time.monotonic())
                await locators.save(target)
                await anyio.sleep(_LOOK_SECONDS)
    except Exception:
        log.exception("Cannot look for the session of a process")
