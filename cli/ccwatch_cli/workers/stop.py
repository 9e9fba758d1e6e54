"""``ccwatch stop``."""

import click

from ccwatch_cli.options import json_option
from ccwatch_cli.output import exit_if_json, plain, say, say_warnings
from ccwatch_cli.wiring import call
from watchd.api.workers import Stop

_SENTENCES = {
    "stopped": "Stopped {}.",
    "interrupted": "Interrupted the turn of {}. The server that it shares goes on.",
    "not_running": "{} is not running.",
}


@click.command()
@click.argument("session")
@json_option
def stop(session: str, as_json: bool) -> None:
    """End a session's own process, gently and then by force.

    A server that other sessions share is never ended. It is asked to interrupt the session's turn.
    """
    result = call(Stop(session))
    exit_if_json(result, as_json)
    say_warnings(result["warnings"])
    forced = " It did not end when asked, and was killed." if result["forced"] else ""
    say(plain(_SENTENCES[result["status"]].format(session) + forced))
