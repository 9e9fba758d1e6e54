"""``ccwatch notify``."""

from typing import Any

import click

from ccwatch_cli.display import project_label, with_escapes_shown
from ccwatch_cli.options import flag, project_option, provider_option
from ccwatch_cli.output import plain, say_warnings
from ccwatch_cli.views.failures import cause_in
from ccwatch_cli.waiting.deadlocks import excerpt_of
from ccwatch_cli.waiting.tail import follow
from watchd.api.events import TailEvent
from watchd.api.live import Tail
from watchd.errors import Unavailable
from watchd.system.desktop import DesktopNotifier, NotifierError

_NAME_CHARACTERS, _BODY_CHARACTERS = 60, 300
_NEEDS = {
    "permission": "needs your permission",
    "question": "has a question",
    "deadlock": "is in a deadlock",
}
_FAILURES = {"failed": "failed", "refused": "refused its task"}


@click.command()
@project_option
@provider_option
@flag("--test", "Raise one notification, and exit.")
def notify(test: bool, **filters: Any) -> None:
    """Raise a desktop notification when an agent needs you or fails.

    It runs until you end it, and covers sessions that are blocked already and those that start
    later.
    """
    try:
        notifier = DesktopNotifier()
        if test:
            notifier.show("ccwatch", "Notifications work.")
        else:
            _notify_of(Tail(until=("turn_end", "blocked"), **filters), notifier)
    except NotifierError as error:
        raise Unavailable(f"{error} With no desktop, use `ccwatch tail`.") from None


def _notify_of(request: Tail, notifier: DesktopNotifier) -> None:
    has_worked = False

    def show(event: TailEvent) -> None:
        nonlocal has_worked
        if (news := _news_in(event)) is None:
            say_warnings([_trouble_in(event)])
            return
        try:
            notifier.show(f"{_name_of(event)} {news}", _body_of(event))
            has_worked = True
        except NotifierError as error:
            if not has_worked:
                raise
            say_warnings([f"{_name_of(event)} {news}, but {error}"])  # The desktop may come back.

    follow(request, show, only=lambda x: x["kind"] in ("gap", "error") or bool(_news_in(x)))


def _news_in(event: TailEvent) -> str | None:
    """What to say of the session. None if the event is no reason to disturb anybody."""
    if event["kind"] == "blocked":
        return _NEEDS.get(event["reason"], "needs you")
    if "parent_id" in event:  # A subagent's failure is its parent's to deal with.
        return None
    if event.get("outcome") == "interrupted" and event.get("reason") == "agent_gone":
        return "ended in mid-turn"
    return _FAILURES.get(event.get("outcome", ""))


def _trouble_in(notice: TailEvent) -> str:
    why = notice.get("message") or notice.get("gap_reason")
    return f"Something may have been missed in {notice['session_id'] or notice['provider']}: {why}"


def _name_of(event: TailEvent) -> str:
    name = _shortened(event.get("name") or event["provider"], _NAME_CHARACTERS)
    project = _shortened(project_label(event.get("project")), _NAME_CHARACTERS)
    return f"{name} in {project}" if project else name


def _body_of(event: TailEvent) -> str:
    text = cause_in(event["failure"]["message"]) if "failure" in event else excerpt_of(event)
    # On one line, two commands would look like one.
    shown = _shortened(" ⏎ ".join(with_escapes_shown(text).strip().splitlines()), _BODY_CHARACTERS)
    verb = "attach" if event["kind"] == "blocked" else "show"
    return "\n".join(filter(None, (shown, plain(f"ccwatch {verb} {event['session_id']}"))))


def _shortened(text: str, limit: int) -> str:
    text = plain(text)
    return f"{text[:limit]}…" if len(text) > limit else text
