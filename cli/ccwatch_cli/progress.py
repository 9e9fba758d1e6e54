"""A progress bar on standard error, for a person at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

#: Takes how much is done, and of how much, if that is known.
ShowProgress = Callable[[int, int | None], None]


@contextmanager
def progress_bar(title: str) -> Iterator[ShowProgress]:
    """It appears with the first report, so a command with nothing to do never loads it."""
    with ExitStack() as stack:

        @cache
        def open_bar() -> ShowProgress:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            task = bar.add_task(title)
            return lambda done, total: bar.update(task, completed=done, total=total)

        def show(done: int, total: int | None) -> None:
            if sys.stderr.isatty():
                open_bar()(done, total)

        yield show
