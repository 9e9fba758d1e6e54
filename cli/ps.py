"""``ccwatch ps``."""

import os
import shutil
import sys
import time
from datetime import datetime

import click

from cli.options import json_option
from cli.output import Exit, emit, leave_quietly, leave_with_reader, say, table
from cli.wiring import client
from watchd.client import Client, Json
from watchd.durations import format_duration

_REDRAW_SECONDS = 1.0
_HEADER = ("SESSION", "AGENT", "STATE", "FOR", "PROJECT", "LAST")


@click.command()
@click.option("--watch", is_flag=True, help="Keep the table up to date.")
@json_option
def ps(watch: bool, as_json: bool) -> None:
    """Show live sessions, those that wait for a person first."""
    with client() as engine:
        if not watch:
            listed = engine.call("live")
            emit(listed) if as_json else _print(_lines(listed))
            return
        leave_with_reader(Exit.EVENT)
        try:
            _draw(engine) if sys.stdout.isatty() and not as_json else _log(engine, as_json)
        except BrokenPipeError:
            leave_quietly(Exit.EVENT)


def _draw(engine: Client) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(screen=True, auto_refresh=False) as screen:
        while True:
            text = "\n".join(_lines(engine.call("live")))
            screen.update(Text.from_ansi(text, no_wrap=True, overflow="ellipsis"), refresh=True)
            time.sleep(_REDRAW_SECONDS)


def _log(engine: Client, as_json: bool) -> None:
    """Where nothing can be redrawn, each change is printed anew."""
    shown = None
    while True:
        if (listed := engine.call("live")) != shown:
            emit(listed) if as_json else _print([*_lines(listed), ""])
            shown = listed
        time.sleep(_REDRAW_SECONDS)


def _print(lines: list[str]) -> None:
    say("\n".join(lines))


def _lines(listed: Json) -> list[str]:
    return [*_table(listed["sessions"]), *listed.get("warnings", ())]


def _table(sessions: list[Json]) -> list[str]:
    if not sessions:
        return ["No session is live."]
    header, *lines = table(_HEADER, [_cells(session) for session in sessions])
    if not sys.stdout.isatty():
        return [header, *lines]
    width = shutil.get_terminal_size().columns
    return [
        header[:width],
        *(
            _emphasised(line[:width]) if session["state"] == "blocked" else line[:width]
            for line, session in zip(lines, sessions, strict=True)
        ),
    ]


def _emphasised(line: str) -> str:
    return click.style(line, fg=None if os.environ.get("NO_COLOR") else "red", reverse=True)


def _cells(session: Json) -> tuple[object, ...]:
    state, last = session["state"], session.get("last_message")
    if state == "blocked":
        state, last = f"BLOCKED ({session['reason']})", session.get("excerpt") or last
    elif session.get("outcome", "completed") != "completed":
        state = f"{state} ({session['outcome']})"
    since = session.get("since")
    age = since and format_duration(time.time() - datetime.fromisoformat(since).timestamp())
    project = os.path.basename(session.get("project", ""))
    return session["short_id"], session["provider"], state, age, project, last
