"""A deadlock's event as a person reads it."""

from contextlib import suppress

from ccwatch_cli.views.watch_text import named_circle
from ccwatch_cli.wiring import call
from watchd.api.events import EventFields
from watchd.api.live import Ps
from watchd.errors import WatchError


def excerpt_of(event: EventFields) -> str:
    """A deadlock's has the titles of `ps` in place of ids."""
    excerpt = event.get("excerpt", "")
    if excerpt and event.get("reason") == "deadlock":
        with suppress(WatchError):  # The ids will do.
            return named_circle(excerpt, call(Ps(hub="host" in event))["sessions"])
    return excerpt
