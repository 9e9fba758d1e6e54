"""``ccwatch signal``."""

import click

from ccwatch_cli.options import text_or_stdin
from ccwatch_cli.waiting.shortcuts import send_signal


@click.command()
@click.argument("channel")
@click.argument("body")
@click.option("--key", help="Makes the send safe to repeat for 7 days.")
@click.option(
    "--from", "sender", metavar="SESSION", help="The sender; by default your own session."
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def signal(channel: str, body: str, key: str | None, sender: str | None) -> None:
    """Send BODY to everyone who watches CHANNEL.

    A BODY of - is read from standard input; put -- before any other that starts with a dash.
    The signal is on disk when this returns.
    """
    send_signal(channel, text_or_stdin(body), key, sender)
