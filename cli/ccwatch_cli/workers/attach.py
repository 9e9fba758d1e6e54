"""``ccwatch attach``."""

import os
import shlex
import sys

import click

from ccwatch_cli.options import json_option
from ccwatch_cli.output import exit_if_json, plain, say
from ccwatch_cli.wiring import call
from watchd.api.workers import Attach


@click.command()
@click.argument("session")
@json_option
def attach(session: str, as_json: bool) -> None:
    """Go to the tmux, WezTerm or kitty pane that a session is open in, or name its terminal."""
    found = call(Attach(session, reveal=True))  # With any part masked, a command would not work.
    exit_if_json(found, as_json)
    command = found.get("command")
    if command and sys.stdin.isatty() and sys.stdout.isatty() and "TMUX" not in os.environ:
        os.execvp(command[0], command)
    place = f"{found.get('terminal', 'the terminal')} on {found['tty']}"
    if "pane" in found:
        place = f"pane {found['pane']} of {place}"
    if found["status"] == "focused":
        say(plain(f"Went to {place}."))
        return
    way = f" To go there: {shlex.join(command)}" if command else ""
    say(plain(f"{session} is open in {place}, as process {found['pid']}.{way}"))
