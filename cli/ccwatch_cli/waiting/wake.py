"""``ccwatch wake``."""

import click

from ccwatch_cli.options import json_option
from ccwatch_cli.output import emit, say, table
from ccwatch_cli.wiring import client, new_attempt
from watchd.client.connection import Json

_COLUMNS = ("wake_id", "status", "session_id", "expires_at", "reason")


@click.group()
def wake() -> None:
    """Have your own session prompted, so that it can wait without spending tokens."""


@wake.command("set")
@click.argument("cursor")
@click.option(
    "--timeout", metavar="TIME", default="24h", show_default=True, help="Prompt by then anyway."
)
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def set_wake(cursor: str, timeout: str) -> None:
    """Prompt this session once, when CURSOR has something to return. Then end your turn."""
    with client() as engine:
        emit(engine.call("set_wake", cursor=cursor, timeout=timeout, attempt=new_attempt()))


@wake.command("list")
@json_option
def list_wakes(as_json: bool) -> None:
    """Show each wake: pending, sent, delivered, cancelled, or failed and why."""
    with client() as engine:
        _show(engine.call("wakes"), as_json)


@wake.command()
@click.argument("wake_id", metavar="ID")
@json_option
def cancel(wake_id: str, as_json: bool) -> None:
    """Take back a wake that is still pending."""
    with client() as engine:
        _show(engine.call("cancel_wake", wake_id=wake_id), as_json)


def _show(result: Json, as_json: bool) -> None:
    if as_json:
        emit(result)
    elif rows := [[each.get(key) for key in _COLUMNS] for each in result["wakes"]]:
        say("\n".join(table(("ID", "STATUS", "SESSION", "EXPIRES", "REASON"), rows)))
    else:
        say("There is no wake. An agent sets one with `ccwatch wake set CURSOR` or request_wake.")
