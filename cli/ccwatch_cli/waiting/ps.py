"""``ccwatch ps``."""

import sys
import time
from collections.abc import Callable
from functools import partial

import click

from ccwatch_cli import output
from ccwatch_cli.options import hub_option, json_option, reveal_option
from ccwatch_cli.views.ps_table import ps_table
from ccwatch_cli.waiting.shortcuts import list_live
from ccwatch_cli.wiring import client
from watchd.api.live import Ps, PsResult

_REDRAW_SECONDS = 1.0


@click.command()
@click.option("--watch", is_flag=True, help="Keep the table up to date.")
@hub_option
@reveal_option
@json_option
def ps(watch: bool, hub: bool, reveal: bool, as_json: bool) -> None:
    """Show live sessions, the blocked first, and those just ended."""
    if not watch:
        list_live(hub=hub, reveal=reveal, as_json=as_json)
        return
    with client() as calls:
        look = partial(calls.call, Ps(hub=hub, reveal=reveal))
        output.leave_with_reader(output.Exit.EVENT)
        try:
            _draw(look) if sys.stdout.isatty() and not as_json else _log(look, as_json)
        except BrokenPipeError:
            output.leave_quietly(output.Exit.EVENT)


def _draw(look: Callable[[], PsResult]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(screen=True, auto_refresh=False) as screen:
        while True:
            width, height = screen.console.size
            lines = list(Text.from_ansi(ps_table(look())).wrap(screen.console, width))
            if len(lines) > height:
                lines[height - 1 :] = [Text("… For the rest, run `ccwatch ps`.")]
            screen.update(Text("\n").join(lines), refresh=True)
            time.sleep(_REDRAW_SECONDS)


def _log(look: Callable[[], PsResult], as_json: bool) -> None:
    """Where nothing can be redrawn, each change is printed anew."""
    shown = None
    while True:
        if (listed := look()) != shown:
            output.emit(listed) if as_json else output.say(f"{ps_table(listed)}\n")
            shown = listed
        time.sleep(_REDRAW_SECONDS)
