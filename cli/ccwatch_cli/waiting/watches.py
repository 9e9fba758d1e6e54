"""``ccwatch wait list`` and ``ccwatch wait close``."""

from collections.abc import Iterator

import click

from ccwatch_cli.display import age_of
from ccwatch_cli.options import json_option
from ccwatch_cli.output import emit, exit_if_json, plain, say, table
from ccwatch_cli.views.watch_text import NOBODY, Party, WatchText
from ccwatch_cli.wiring import call
from watchd.api.watches import WaitClose, WaitList, WatchInfo

_HEADER = ("NAME", "STATUS", "UNTIL", "TARGETS", "CURSOR")
_HEADINGS = {
    "open": "Open watch",
    "unknown": "Watch that could not be checked",
    "over": "Watch whose work is over (its cursor gives the result)",
}
_NOTHING = (
    "Nobody is waiting. No watch is remembered. "
    "One is, for 7 days, if an agent arms it or it has a --name."
)
_whose_option = click.option(
    "--session", metavar="SESSION", help="Whose; by default your own, or else everyone's."
)


@click.command("list")
@_whose_option
@json_option
def list_watches(session: str | None, as_json: bool) -> None:
    """Show who waits for what, the open watches first, each with a cursor to go on from."""
    listed = call(WaitList(session=session))
    exit_if_json(listed, as_json)
    if not (watches := listed["watches"]):
        say(_NOTHING)
        return
    header, *rows = table(_HEADER, list(map(_cells, watches)))
    say(header)
    for row, watch in zip(rows, watches, strict=True):
        notes = _notes_on(WatchText.of(watch, listed["labels"]))
        say("\n  ".join([row, *map(plain, notes)]))


def _cells(watch: WatchInfo) -> tuple[object, ...]:
    until = ",".join(watch["until"])
    return watch.get("name"), watch["status"], until, _targets_of(watch), watch["cursor"]


def _notes_on(watch: WatchText) -> Iterator[str]:
    waiter = _with_state(watch.waiter) if watch.waiter else NOBODY
    targets = ", ".join(map(_with_state, watch.targets))
    age = f", for {age_of(watch.since)}" if watch.since else ""
    yield f"{waiter} {watch.verb} {watch.conditions} {watch.preposition} {targets}{age}"
    if watch.message:
        yield watch.message
    if watch.deadlock:
        yield f"Deadlock: {watch.deadlock}"


def _with_state(party: Party) -> str:
    return f"{party} ({party.state})" if party.state else str(party)


@click.command()
@click.argument("watch", metavar="CURSOR|NAME")
@_whose_option
@json_option
def close(watch: str, session: str | None, as_json: bool) -> None:
    """Forget a remembered watch. Its cursors go on working."""
    result = call(WaitClose(watch, session=session))
    emit(result) if as_json else say(plain(f"Closed {_summary(result['closed'][0])}."))


def describe_watch(watch: WatchInfo) -> str:
    return f"{_HEADINGS[watch['status']]}: {_summary(watch)}, cursor {watch['cursor']}"


def _summary(watch: WatchInfo) -> str:
    name = f"{watch['name']}: " if "name" in watch else ""
    return f"{name}{','.join(watch['until'])} on {_targets_of(watch)}"


def _targets_of(watch: WatchInfo) -> str:
    names = (x.get("session_id") or x.get("message_id") or x["channel"] for x in watch["targets"])
    first, *others = names
    return f"{first} and {len(others)} more" if others else first
