"""A peer's message in a Claude Code inbox: posting it, and seeing that it is held."""

import json
import socket

from watchd.errors import is_shortage
from watchd.providers.claude.records import uuid_of_message
from watchd.providers.kit.decoding import dig, text_of
from watchd.providers.parts.delivery import Undeliverable
from watchd.providers.peer_message import PeerMessage
from watchd.tail.records import embedded_json
from watchd.util.times import parse_time

_PATIENCE_SECONDS = 5.0
_MODES = {True: ' from-mode="bypass"', False: ' from-mode="prompting"', None: ""}
_HOLD = "Held peer message"
_TIME_STEP_SECONDS = 0.001


def post_message(inbox: str, session_id: str, message: PeerMessage) -> None:
    """It goes with no token, and from no child of the session, so the session's consent applies."""
    attributes = f'from-name="{message.sender_name}"{_MODES[message.sender_bypasses]}'
    content = (
        f"<cross-session-message {attributes}>\n{message.framed_for_envelope}\n"
        "</cross-session-message>"
    )
    line = {
        "type": "user",
        "msg_id": uuid_of_message(message.id),
        "from": "ccwatch",
        "priority": "later",  # It neither joins nor abandons a turn that has just begun.
        "session_id": session_id,  # It is dropped if the terminal has moved on.
        "message": {"role": "user", "content": content},
    }
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_PATIENCE_SECONDS)
            connection.connect(inbox)
            connection.sendall(f"{json.dumps(line)}\n".encode())
    except OSError as error:
        what = "ccwatch has run out of file descriptors" if is_shortage(error) else error.strerror
        raise Undeliverable(f"its inbox cannot be reached ({what or error})") from error


def shows_hold(tail: bytes, sent_at: float) -> bool:
    """The record of a hold has no id. One that is newer than the message is taken for its own."""
    lines = (line for line in tail.splitlines() if _HOLD.encode() in line)
    return any(
        dig(record, "subtype") == "informational"
        and text_of(dig(record, "content")).startswith(_HOLD)
        and (parse_time(dig(record, "timestamp")) or 0) >= sent_at - _TIME_STEP_SECONDS
        for record in (embedded_json(line.decode(errors="replace")) for line in lines)
    )
