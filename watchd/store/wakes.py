"""Requests to have a session prompted, and how far each has come."""

import json
import time
from enum import StrEnum
from typing import NamedTuple

from watchd.store.database import Database


class Status(StrEnum):
    PENDING = "pending"
    #: Stored before the prompt goes out, so that a restart does not send it blindly again.
    SENDING = "sending"
    SENT = "sent"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN = (Status.PENDING, Status.SENDING, Status.SENT)


class Wake(NamedTuple):
    id: str
    provider: str
    session_id: str
    cursor: str
    #: As JSON. It may hold the session's token, which is erased once the prompt has gone.
    caller: str
    created_at: float
    deadline: float
    status: str = Status.PENDING
    changed_at: float = 0.0
    reason: str | None = None
    #: Where the session's transcript ended just before the prompt was sent.
    position: bytes | None = None


_COLUMNS = ", ".join(Wake._fields)


class WakeStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of_session(self, session_id: str | None) -> list[Wake]:
        """One session's, or everybody's. The newest comes first."""
        rows = await self._database.query(
            f"""SELECT {_COLUMNS} FROM wakes WHERE coalesce(?, session_id) = session_id
               ORDER BY created_at DESC""",
            session_id,
        )
        return [Wake(*row) for row in rows]

    async def put(self, wake: Wake) -> Wake:
        wake = wake._replace(changed_at=time.time())
        marks = ", ".join("?" * len(wake))
        await self._database.change(f"REPLACE INTO wakes ({_COLUMNS}) VALUES ({marks})", *wake)
        return wake

    async def move(
        self,
        wake: Wake,
        status: Status,
        reason: str | None = None,
        position: bytes | None = None,
    ) -> Wake | None:
        """None if another has changed the wake since it was read."""
        moved = wake._replace(
            status=status,
            changed_at=time.time(),
            reason=reason,
            position=wake.position if position is None else position,
            caller=wake.caller if status is Status.SENDING else _without_secrets(wake.caller),
        )
        changed = await self._database.change(
            """UPDATE wakes SET status = ?, changed_at = ?, reason = ?, position = ?, caller = ?
               WHERE id = ? AND changed_at = ?""",
            *(status, moved.changed_at, reason, moved.position, moved.caller),
            *(wake.id, wake.changed_at),
        )
        return moved if changed else None


def _without_secrets(caller: str) -> str:
    return json.dumps(json.loads(caller) | {"env": {}})
