"""``ccwatch attach``."""

import os
import shlex
import sys

import click

from ccwatch_cli.options import json_option
from ccwatch_cli.output import exit_if_json, plain, say
from ccwatch_cli.wiring import call
from watchd.api.workers import Attach, AttachResult


@click.command()
@click.argument("session")
@json_option
def attach(session: str, as_json: bool) -> None:
    """Go to the tmux, WezTerm or kitty pane that a session is open in, or name its terminal."""
    found = call(Attach(session, reveal=True))  # With any part masked, a command would not work.
    exit_if_json(found, as_json)
    if (command := command_for_here(found)) and sys.stdin.isatty() and sys.stdout.isatty():
        os.execvp(command[0], command)
    say(plain(describe_place(session, found)))


def command_for_here(found: AttachResult) -> list[str] | None:
    """What shows the pane in this terminal. tmux is not to run within tmux."""
    return None if "TMUX" in os.environ else found.get("command")


def describe_place(session: str, found: AttachResult) -> str:
    place = f"{found.get('terminal', 'the terminal')} on {found['tty']}"
    if "pane" in found:
        place = f"pane {found['pane']} of {place}"
    if found["status"] == "focused":
        return f"Went to {place}."
    way = f" To go there: {shlex.join(found['command'])}" if "command" in found else ""
    return f"{session} is open in {place}, as process {found['pid']}.{way}"
