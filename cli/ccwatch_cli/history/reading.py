"""``ccwatch list`` and ``ccwatch show``."""

import os
import shutil
import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from ccwatch_cli import display, options
from ccwatch_cli.history.pages import Pages
from ccwatch_cli.output import clipped, exit_if_json, plain, say, table, write
from ccwatch_cli.views.failures import shown_text
from ccwatch_cli.views.related import related_to
from ccwatch_cli.wiring import call, client
from ccwatch_cli.wrapping import wrapped
from watchd.api.history import ListSessions, MessageInfo, SessionInfo, Show
from watchd.util.display.by_project import by_project
from watchd.util.display.headlines import SUBAGENT_MARK
from watchd.util.wire import render

_HEADER = ("SESSION", "AGENT", "STATE", "UPDATED", "PROJECT", "TITLE")
_RELATIONS = {"parent": "A subagent of", "forked from": "Forked from", "subagent": "Subagent"}
_COLOURS = {"user": "green", "assistant": "blue", "tool": "magenta", "system": "yellow"}


@click.command("list")
@options.project_option
@options.provider_option
@options.flag("--live", "Only sessions that a process holds.")
@options.after_option
@options.before_option
@options.hub_options
@options.limit_option(20)
@options.offset_option
@options.reveal_option
@options.json_option
def list_sessions(as_json: bool, **fields: Any) -> None:
    """List sessions, the latest first."""
    listed = call(ListSessions(**fields))
    exit_if_json(listed, as_json)
    lines = table(_HEADER, [_cells(session) for session in by_project(listed["sessions"])])
    say("\n".join(clipped(lines)) if lines[1:] else "No session was found.")
    display.say_caveats(listed)
    display.say_next_offset(listed.get("next_offset"))


@click.command()
@click.argument("session")
@click.option("--last", type=options.COUNT, metavar="N", help="Only the last so many messages.")
@click.option("--around", type=options.COUNT, metavar="SEQ", help="Those around this sequence.")
@click.option("--context", type=options.COUNT, default=5, metavar="N", help="So many each side.")
@options.flag("--tools", "Include tool calls and their results.")
@options.reveal_option
@options.json_option
def show(as_json: bool, **fields: Any) -> None:
    """Show a session's conversation. ID@HOST is one on another machine."""
    request = Show(**fields)
    with client(request.session_names()) as calls:
        pages = Pages(calls, request)
        if as_json:
            _print_json(pages)
            return
        if sys.stdout.isatty():
            _page(_styled(pages))
        else:
            say(_head(pages.session))
            for message in pages:
                say(f"\n{_label(message)}\n{display.paragraph(shown_text(message))}")
    display.say_caveats(pages.caveats)


def _cells(session: SessionInfo) -> tuple[object, ...]:
    title = (SUBAGENT_MARK if "parent_id" in session else "") + (display.title_of(session) or "")
    state = f"{session['state']} (you)" if session["is_self"] else session["state"]
    project = display.project_label(session["project"], session.get("project_key"))
    return (
        display.with_host(session["short_id"], session.get("host")),
        session["provider"],
        state,
        display.when(session["updated_at"]),
        display.with_branch(project, session.get("branch")),
        title,
    )


def _head(session: SessionInfo) -> str:
    rest = (
        "so this is from its bookmark"
        if "from_bookmark" in session
        else "so this is the prose that the index has kept"
    )
    gone = "transcript_gone" in session and f"Its transcript is gone, {rest}."
    links = (
        f"{_RELATIONS[x.relation]} {x.session_id}  {x.title or ''}" for x in related_to(session)
    )
    lines = filter(None, (display.title_of(session), gone, *map(str.rstrip, links)))
    return "\n".join([display.heading_of(session), *map(plain, lines)])


def _label(message: MessageInfo) -> str:
    number = None if "outcome" in message else f"[{message['sequence']}]"
    who = " ".join(filter(None, (number, display.speaker(message), display.sender_of(message))))
    marks = (
        "outcome" in message and f"turn {message['outcome']}",
        "is_error" in message and "failed",
        "subagent_id" in message and f"subagent {plain(message['subagent_id'])}",
        "rewound" in message and "rewound",
        "kept" in message and "kept",
    )
    remarks = (f"({mark})" for mark in marks if mark)
    return "  ".join(filter(None, (who, display.when(message["at"]), *remarks)))


def _print_json(pages: Pages) -> None:
    """The one object that a single page of everything would be, a message at a time."""
    write(f'{{"session":{render(pages.session)},"messages":[')
    for number, message in enumerate(pages):
        write(f",{render(message)}" if number else render(message))
    say(f"],{render(pages.place | pages.caveats).removeprefix('{')}", wrap=False)


def _styled(pages: Pages) -> Iterator[str]:
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.text import Text

    console = Console()
    yield f"{wrapped(_head(pages.session), console.width)}\n"
    for message in pages:
        text, role = display.paragraph(shown_text(message)), message["role"]
        colour = "red" if message.keys() & {"outcome", "is_error"} else _COLOURS.get(role, "")
        with console.capture() as part:
            console.print(Text(f"\n{_label(message)}", style=f"bold {colour}"))
            console.print(Markdown(text, hyperlinks=False) if role == "assistant" else Text(text))
        yield part.get()


def _page(parts: Iterator[str]) -> None:
    """Through a pager, once they are known to overflow the screen."""
    start, height = "", shutil.get_terminal_size().lines
    for part in parts:
        if (start := start + part).count("\n") >= height:
            os.environ.setdefault("LESS", "-R")
            click.echo_via_pager(chain([start], parts), color=True)
            return
    say(start.rstrip("\n"), wrap=False)
