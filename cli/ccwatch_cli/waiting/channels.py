"""``ccwatch channels``."""

import click

from ccwatch_cli.display import age_of, counted, say_caveats, say_next_offset
from ccwatch_cli.options import json_option, limit_option, offset_option, reveal_option
from ccwatch_cli.output import clipped, exit_if_json, say, table
from ccwatch_cli.wiring import call
from watchd.api.signals import ChannelInfo, ListChannels

_HEADER = ("CHANNEL", "SIGNALS", "LAST", "WAITING", "BODY")
_NAMED = 3


@click.command()
@limit_option(ListChannels.limit)
@offset_option
@reveal_option
@json_option
def channels(limit: int, offset: int, reveal: bool, as_json: bool) -> None:
    """Show channels: their kept signals, and who waits on them now."""
    listed = call(ListChannels(limit=limit, offset=offset, reveal=reveal))
    exit_if_json(listed, as_json)
    rows = [_row(each) for each in listed["channels"]]
    nothing = "No channel has a kept signal or a waiter."
    say("\n".join(clipped(table(_HEADER, rows))) if rows else nothing)
    if "incomplete" in listed:
        say_caveats({"incomplete": listed["incomplete"]})
    say_next_offset(listed.get("next_offset"))


def _row(info: ChannelInfo) -> tuple[str, ...]:
    last = info.get("last_signal")
    age, body = (age_of(last["at"]), last["excerpt"]) if last else ("", "")
    return info["channel"], str(info["count"]), age, _waiting(info), body


def _waiting(info: ChannelInfo) -> str:
    if "waiters" not in info:
        return "unknown"
    if len(waiters := info["waiters"]) > _NAMED:
        return counted(len(waiters), "wait")
    return ", ".join(each.get("session_id", "a script") for each in waiters)
