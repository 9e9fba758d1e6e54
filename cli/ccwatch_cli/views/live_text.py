"""The words in which `ps` and both UIs describe a row of `ps`."""

import os

from ccwatch_cli.display import when
from ccwatch_cli.views.failures import cause_in
from watchd.api.live import LiveSession, LiveSummary, SessionLabel, TurnSpan
from watchd.util.display.headlines import joined_title


def headline_of(session: LiveSession | SessionLabel) -> str | None:
    """Its name and its task."""
    return joined_title(session.get("name"), session.get("task"))


def branch_of(session: LiveSession) -> str | None:
    """A worktree that is on no branch goes by its folder."""
    return session.get("branch") or os.path.basename(session.get("worktree", "")) or None


def failure_of(turn: LiveSummary | TurnSpan) -> str | None:
    if not (failure := turn.get("failure")):
        return None
    retry = f" (retry at {when(failure['retry_at'])})" if "retry_at" in failure else ""
    return (cause_in(failure["message"]) or failure["kind"]) + retry
