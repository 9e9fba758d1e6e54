"""``ccwatch ps``."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial

import click

from ccwatch_cli import output
from ccwatch_cli.display import age_of, project_label, with_host
from ccwatch_cli.options import hub_option, json_option, reveal_option
from ccwatch_cli.wiring import client
from watchd.api.live import LiveSession, Ps, PsResult

_REDRAW_SECONDS = 1.0
_HEADER = ("SESSION", "AGENT", "STATE", "FOR", "PROJECT", "LAST")


@click.command()
@click.option("--watch", is_flag=True, help="Keep the table up to date.")
@hub_option
@reveal_option
@json_option
def ps(watch: bool, hub: bool, reveal: bool, as_json: bool) -> None:
    """Show live sessions, those that wait for a person first."""
    with client() as calls:
        look = partial(calls.call, Ps(hub=hub, reveal=reveal))
        if not watch:
            listed = look()
            output.emit(listed) if as_json else output.say(_text(listed))
            return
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
            text = Text.from_ansi(_text(look()), no_wrap=True, overflow="ellipsis")
            screen.update(text, refresh=True)
            time.sleep(_REDRAW_SECONDS)


def _log(look: Callable[[], PsResult], as_json: bool) -> None:
    """Where nothing can be redrawn, each change is printed anew."""
    shown = None
    while True:
        if (listed := look()) != shown:
            output.emit(listed) if as_json else output.say(f"{_text(listed)}\n")
            shown = listed
        time.sleep(_REDRAW_SECONDS)


def _text(listed: PsResult) -> str:
    return "\n".join([*_table(listed["sessions"]), *map(output.plain, listed.get("warnings", ()))])


def _table(sessions: list[LiveSession]) -> list[str]:
    if not sessions:
        return ["No session is live."]
    header, *lines = output.clipped(output.table(_HEADER, list(map(_cells, sessions))))
    return [header] + [
        _emphasised(line) if session["state"] == "blocked" and sys.stdout.isatty() else line
        for line, session in zip(lines, sessions, strict=True)
    ]


def _emphasised(line: str) -> str:
    return click.style(line, fg=None if os.environ.get("NO_COLOR") else "red", reverse=True)


def _cells(session: LiveSession) -> tuple[object, ...]:
    state, last = session["state"], session.get("last_message")
    if state == "blocked":
        state, last = f"BLOCKED ({session['reason']})", session.get("excerpt") or last
    elif session.get("outcome", "completed") != "completed":
        state = f"{state} ({session['outcome']})"
    name = with_host(session["short_id"], session.get("host"))
    name = f"{name} ({session['name']})" if "name" in session else name
    last = f"↳ {last or ''}" if "parent_id" in session else last
    project = project_label(session.get("project"), session.get("project_key"))
    return name, session["provider"], state, age_of(session.get("since")), project, last
