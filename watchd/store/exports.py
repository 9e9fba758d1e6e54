"""Where each session that `bookmark export --new-id` made came from.

A hub files what was pruned under a session's id. The export writes these records and the hub's
sender reads them, so that text which was pruned in the hub does not return under the new id.
"""

import errno
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from watchd.settings.paths import Home
from watchd.util.digest import digest


class ExportRecord(Struct, frozen=True):
    """The origin of one exported session or subagent. It holds no text of the session."""

    #: The ids of the saved session and of its subagents.
    origins: list[str]
    #: The one whose title it has; None for a subagent.
    title_from: str | None
    #: For each text that the export rewrote, its ``hub_digest`` before and after.
    rewritten: dict[int, int]
    #: Identities that are made from offsets, and so may name another message in the copy.
    offsets: list[int]


def record_path(home: Home, session_id: str) -> Path:
    return home.exports / f"{digest(session_id, size=16).hex()}.json"


def load_record(home: Home, session_id: str) -> ExportRecord | None:
    """Raises OSError if it is damaged, since to send the session might bring pruned text back."""
    path = record_path(home, session_id)
    try:
        return msgspec.json.decode(path.read_bytes(), type=ExportRecord)
    except FileNotFoundError:
        return None
    except ValueError:
        reason = "it says where an export came from, and is damaged: restore it, or delete it"
        raise OSError(errno.EBADMSG, reason, str(path)) from None


def hub_digest(text: str) -> int:
    """The same as `digest_of` in the hub's schema."""
    return int.from_bytes(sha256(text.encode(errors="replace")).digest()[:8], signed=True)
