"""``ccwatch wake``."""

import click

from ccwatch_cli.help import Group
from ccwatch_cli.options import json_option
from ccwatch_cli.output import emit, exit_if_json, say, table
from ccwatch_cli.wiring import call
from watchd.api.wakes import WakeCancel, WakeList, WakeListResult, WakeSet

_HEADER = ("ID", "STATUS", "SESSION", "EXPIRES", "REASON")


@click.group(cls=Group)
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
    emit(call(WakeSet(cursor, timeout=timeout)))


@wake.command("list")
@json_option
def list_wakes(as_json: bool) -> None:
    """Show each wake: pending, sent, delivered, cancelled, or failed and why."""
    _show(call(WakeList()), as_json)


@wake.command()
@click.argument("wake_id", metavar="ID")
@json_option
def cancel(wake_id: str, as_json: bool) -> None:
    """Take back a wake that is still pending."""
    _show(call(WakeCancel(wake_id)), as_json)


def _show(result: WakeListResult, as_json: bool) -> None:
    exit_if_json(result, as_json)
    if wakes := result["wakes"]:
        rows = [
            (x["wake_id"], x["status"], x["session_id"], x["expires_at"], x.get("reason"))
            for x in wakes
        ]
        say("\n".join(table(_HEADER, rows)))
    else:
        say("There is no wake. An agent sets one with `ccwatch wake set CURSOR` or request_wake.")
