"""The words in which `ps` and both UIs describe a row of `ps`."""

import json
import os
import re
from contextlib import suppress

from ccwatch_cli.display import when
from watchd.api.live import LiveSession, LiveSummary, SessionLabel, TurnSpan

_QUOTED_REPLY = re.compile(
    r'(?P<lead>[^{"]*)\{[^\[]*?"(?:message|detail)":\s*(?P<words>"(?:[^"\\]|\\.)+")'
)


def headline_of(session: LiveSession | SessionLabel) -> str | None:
    """Its name and its task."""
    parts = session.get("name"), session.get("task")
    return " · ".join(dict.fromkeys(filter(None, parts))) or None


def branch_of(session: LiveSession) -> str | None:
    """A worktree that is on no branch goes by its folder."""
    return session.get("branch") or os.path.basename(session.get("worktree", "")) or None


def failure_of(turn: LiveSummary | TurnSpan) -> str | None:
    if not (failure := turn.get("failure")):
        return None
    retry = f" (retry at {when(failure['retry_at'])})" if "retry_at" in failure else ""
    return (cause_in(failure["message"]) or failure["kind"]) + retry


def cause_in(message: str) -> str:
    """An agent may quote an API's whole reply. Its one sentence is enough for a person."""
    if found := _QUOTED_REPLY.match(message):
        with suppress(ValueError):
            words = json.loads(found["words"]).encode(errors="replace").decode()
            return f"{found['lead']}{words}"
    return message
