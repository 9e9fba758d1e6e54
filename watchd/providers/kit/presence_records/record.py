"""The presence record, and its writer for hooks. Hooks must start fast, so this imports little."""

import os
import re
import time
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from watchd.settings.paths import Home
from watchd.system import kernel
from watchd.util.times import Time

RECORD_NAME = re.compile(r"(?P<session>\w[\w.-]{0,199})\.[0-9]{1,9}\.json", re.ASCII)
_MOST_BYTES = 1 << 20
_MOST_ASKED = 100_000
_CUT_MARK = " [The rest is cut. The agent's own terminal shows it.]"


class PresenceRecord(Struct, frozen=True, omit_defaults=True):
    """What one process has last said of one session. specs/presence.md describes the fields."""

    session: str
    pid: int
    at: Time
    since: Time
    held_since: Time
    state: Literal["open", "idle", "busy", "blocked", "closed"] = "open"
    start_ticks: int | None = None
    pid_namespace: int | None = None
    path: str | None = None
    cwd: str | None = None
    headless: bool = False
    reason: Literal["permission", "question", "dialog"] | None = None
    asks: str | None = None
    mode: str | None = None
    extra: dict[str, Any] = {}
    successor: str | None = None
    socket: str | None = None


def folder_of(agent: str) -> str:
    return os.path.join(Home.locate().folder, "presence", agent)


def read(path: str) -> PresenceRecord | None:
    """None if it is gone or damaged."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        record = _decode(file.read(_MOST_BYTES))
        if os.path.basename(path) == f"{record.session}.{record.pid}.json":
            return record
    return None


def _decode(data: bytes) -> PresenceRecord:
    with suppress(ValueError, RecursionError):
        if b"\\u0000" not in data:
            return msgspec.json.decode(data, type=PresenceRecord)
    from watchd.tail.records import object_in  # For a NUL or half a character, as in a command.

    return msgspec.convert(object_in(data), PresenceRecord)


def update(agent: str, session: str, pid: int, **changes: Any) -> None:
    """Changes those fields of the record that the process has for the session, or starts one.

    Raises OSError, or ValueError for an id that cannot be a file's name.
    """
    if not RECORD_NAME.fullmatch(name := f"{session}.{pid}.json"):
        raise ValueError(f"{session!r} is no session id")
    Home.locate().create()
    os.makedirs(folder := folder_of(agent), mode=0o700, exist_ok=True)
    path, now = os.path.join(folder, name), time.time()
    ticks, old = kernel.start_ticks(pid), read(path)
    is_reopened = old and old.state == "closed" and changes.get("state", "closed") != "closed"
    if old is None or is_reopened or (ticks is not None and old.start_ticks != ticks):
        old = PresenceRecord(session, pid, now, now, now, "open", ticks, kernel.pid_namespace())
    new = replace(old, at=now, **changes)
    if new.state != "blocked":
        new = replace(new, reason=None, asks=None)
    elif new.asks and len(new.asks) > _MOST_ASKED:  # Half a secret could not be masked.
        kept = new.asks[: _MOST_ASKED - len(_CUT_MARK)].rpartition(" ")[0]
        new = replace(new, asks=kept + _CUT_MARK)
    if new.state != old.state or changes.get("state") == "blocked":
        new = replace(new, since=now)
    with open(temporary := f"{path}.{os.getpid()}.tmp", "wb") as file:
        file.write(msgspec.json.encode(new))
    os.replace(temporary, path)
