"""Why a turn failed, as a person reads it. Output in JSON keeps the agent's own words."""

import json
import re
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Waits load this module, and start without that one.
    from watchd.api.history import MessageInfo

_QUOTED_REPLY = re.compile(
    r'(?P<lead>[^{"]*)\{[^\[]*?"(?:message|detail)":\s*(?P<words>"(?:[^"\\]|\\.)+")'
)


def cause_in(message: str) -> str:
    """An agent may quote an API's whole reply. Its one sentence is enough for a person."""
    if found := _QUOTED_REPLY.match(message):
        with suppress(ValueError):
            words = json.loads(found["words"]).encode(errors="replace").decode()
            return f"{found['lead']}{words}{_after_reply(message, found.end('lead'))}"
    return message


def shown_text(message: "MessageInfo") -> str:
    """Only a turn's end is unwrapped. JSON that somebody has said stays as it is."""
    return cause_in(message["text"]) if "outcome" in message else message["text"]


def _after_reply(message: str, start: int) -> str:
    """The agent may add what to do next. Nothing follows a reply that was cut short."""
    with suppress(ValueError, RecursionError):
        return message[json.JSONDecoder().raw_decode(message, start)[1] :]
    return ""
