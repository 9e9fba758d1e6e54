"""``ccwatch tail``."""

import os
from collections import deque
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from ccwatch_cli.display import asked_lines
from ccwatch_cli.options import project_option, provider_option, reveal_option
from ccwatch_cli.output import Exit, emit, leave_quietly, leave_with_reader, plain, say
from ccwatch_cli.views.failures import cause_in
from ccwatch_cli.waiting.deadlocks import excerpt_of
from ccwatch_cli.waiting.wait_output import left_running
from ccwatch_cli.wiring import call
from watchd.api.events import TailEvent
from watchd.api.live import Tail
from watchd.api.progress import Progress

_REMEMBERED_EVENTS = 4096
_TEXT_CHARACTERS = 200


@click.command()
@click.option(
    "--until",
    metavar="COND,...",
    multiple=True,
    help="Any of turn_end and blocked (the default), done, message, phrase, idle, stalled, exit.",
)
@click.option("--phrase", metavar="TEXT", help="Show messages that contain this.")
@click.option("--stalled", metavar="TIME", help="Show silences this long during work.")
@project_option
@provider_option
@reveal_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one event a line.")
def tail(until: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show every session's events as they happen, new sessions included."""
    if not (until or options["phrase"] or options["stalled"]):
        until = ("turn_end", "blocked")
    show = emit if as_json else lambda event: say(describe(event))
    leave_with_reader(Exit.EVENT)
    try:
        follow(Tail(until=until, **options), show)
    except BrokenPipeError:
        leave_quietly(Exit.EVENT)


def follow(
    request: Tail,
    show: Callable[[TailEvent], None],
    only: Callable[[TailEvent], bool] | None = None,
) -> None:
    """Shows each event once, though a restarted daemon goes back a little so as to skip nothing."""
    shown: deque[str] = deque(maxlen=_REMEMBERED_EVENTS)

    def show_new(progress: Progress) -> None:
        assert "events" in progress
        for event in filter(only, progress["events"]):
            if event.get("event_id") not in shown:
                shown.append(event.get("event_id", ""))
                show(event)

    call(request, show_new)


def describe(event: TailEvent) -> str:
    """An event on one line, for a person. What is asked keeps its lines."""
    at = datetime.fromisoformat(event["at"]).astimezone() if "at" in event else datetime.now()
    detail = event.get("outcome") or event.get("reason") or event.get("gap_reason")
    message = (
        cause_in(event["failure"]["message"]) if "failure" in event else event.get("message", "")
    )
    text = excerpt_of(event) or message
    first, *rest = asked_lines(text) if event["kind"] == "blocked" else [_start_of(text)]
    if event["kind"] == "blocked" and event.get("truncated"):
        rest.append("… The rest is cut. `ccwatch ps` shows the whole.")
    left = left_running(event)
    cells = (
        f"{at:%H:%M:%S}",
        event["provider"],
        ("↳ " if "parent_id" in event else "") + (event["session_id"] or ""),
        os.path.basename(event.get("project", "")),
        f"{event['kind']} ({detail})" if detail else event["kind"],
        first,
        left and f"[still running: {_start_of(left)}]",
    )
    return "\n  │ ".join([plain("  ".join(filter(None, cells))), *rest])


def _start_of(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else f"{text[:_TEXT_CHARACTERS]}…"
