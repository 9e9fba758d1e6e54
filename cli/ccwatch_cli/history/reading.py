"""``ccwatch list`` and ``ccwatch show``."""

import os
import sys
from typing import Any

import click

from ccwatch_cli import display, options
from ccwatch_cli.output import clipped, exit_if_json, plain, say, table
from ccwatch_cli.wiring import call
from watchd.api.history import ListSessions, MessageInfo, SessionInfo, Show, ShowResult
from watchd.util.by_project import by_project

_HEADER = ("SESSION", "AGENT", "STATE", "UPDATED", "PROJECT", "TITLE")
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
    shown = call(Show(**fields))
    exit_if_json(shown, as_json)
    if sys.stdout.isatty():
        _page(shown)
    else:
        parts = (f"{_label(each)}\n{display.paragraph(each['text'])}" for each in shown["messages"])
        say("\n\n".join([_head(shown["session"]), *parts]))
    display.say_caveats(shown)


def _cells(session: SessionInfo) -> tuple[object, ...]:
    title = ("↳ " if "parent_id" in session else "") + (session["title"] or "")
    state = f"{session['state']} (you)" if session["is_self"] else session["state"]
    return (
        display.with_host(session["short_id"], session.get("host")),
        session["provider"],
        state,
        display.when(session["updated_at"]),
        display.project_label(session["project"], session.get("project_key")),
        title,
    )


def _head(session: SessionInfo) -> str:
    rest = (
        "so this is from its bookmark"
        if "from_bookmark" in session
        else "so this is the prose that the index has kept"
    )
    gone = "transcript_gone" in session and f"Its transcript is gone, {rest}."
    parent = "parent_id" in session and f"A subagent of {session['parent_id']}"
    return "\n".join(
        [display.heading_of(session), *map(plain, filter(None, (session["title"], parent, gone)))]
    )


def _label(message: MessageInfo) -> str:
    who, when = display.speaker(message), display.when(message["at"])
    label = f"[{message['sequence']}] {who}  {when}".rstrip()
    return f"{label}  (kept)" if "kept" in message else label


def _page(shown: ShowResult) -> None:
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.text import Text

    console = Console()
    with console.capture() as page:
        console.print(Text.from_ansi(_head(shown["session"])))
        for message in shown["messages"]:
            text, role = display.paragraph(message["text"]), message["role"]
            console.print(Text(f"\n{_label(message)}", style=f"bold {_COLOURS.get(role, '')}"))
            console.print(Markdown(text, hyperlinks=False) if role == "assistant" else Text(text))
    if page.get().count("\n") < console.height:
        say(page.get().rstrip("\n"))
    else:
        os.environ.setdefault("LESS", "-R")
        click.echo_via_pager(page.get(), color=True)
