"""A progress bar on standard error, for a person at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from watchd.client.connection import Json, OnProgress

#: From a report: how much is done, and of how much, if that is known.
Measure = Callable[[Json], tuple[int, int | None]]


@contextmanager
def progress_bar(title: str, measure: Measure) -> Iterator[OnProgress | None]:
    """It appears with the first report, so a command with nothing to do never loads it."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars: list[tuple[Any, int]] = []

        def show(progress: Json) -> None:
            from rich.console import Console
            from rich.progress import Progress

            if not bars:
                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bars.append((bar, bar.add_task(title)))
            bar, task = bars[0]
            done, total = measure(progress)
            bar.update(task, completed=done, total=total)

        yield show
