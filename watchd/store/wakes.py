"""Requests to have a session prompted, and how far each has come."""

import json
import time
from enum import StrEnum
from typing import NamedTuple

from watchd.store.database import StoreDatabase


class WakeStatus(StrEnum):
    """How far a wake has come."""

    PENDING = "pending"
    #: Stored before the prompt goes out, so that a restart does not send it blindly again.
    SENDING = "sending"
    SENT = "sent"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELLED = "cancelled"


_UNSENT = (WakeStatus.PENDING, WakeStatus.SENDING)
OPEN = (*_UNSENT, WakeStatus.SENT)


class Wake(NamedTuple):
    """A request to prompt a session. The fields are the table's columns."""

    id: str
    provider: str
    session_id: str
    cursor: str
    #: As JSON, with ``terminal``, ``asked_at`` and ``left``. It may hold the session's token,
    #: which is erased once the prompt has gone.
    caller: str
    created_at: float
    deadline: float
    status: str = WakeStatus.PENDING
    changed_at: float = 0.0
    reason: str | None = None
    #: Where the session's transcript ended just before the prompt was sent.
    position: bytes | None = None

    @property
    def is_due(self) -> bool:
        """Whether it would be sent now if its session were open. ``reason`` then says so."""
        return self.status == WakeStatus.PENDING and self.reason is not None

    @property
    def terminal(self) -> str | None:
        terminal: str | None = json.loads(self.caller).get("terminal")
        return terminal

    @property
    def asked_at(self) -> float:
        """When it was last asked for. A later request for the same watch keeps ``created_at``."""
        return float(json.loads(self.caller).get("asked_at", self.created_at))

    @property
    def left(self) -> dict[str, float]:
        """The sessions that it was for before this one, and when it left each."""
        return dict(json.loads(self.caller).get("left", {}))


_COLUMNS, _MARKS = ", ".join(Wake._fields), ", ".join("?" * len(Wake._fields))


class WakeStore:
    """The table ``wakes``. An update applies only to a row that is still as it was read."""

    def __init__(self, database: StoreDatabase) -> None:
        self._database = database

    def version(self) -> object:
        """It changes when a wake does. None if that cannot be told."""
        return self._database.version()

    async def of_session(self, session_id: str | None) -> list[Wake]:
        """One session's, or everybody's. The newest comes first."""
        return await self._select("coalesce(?, session_id) = session_id", session_id)

    async def named(self, wake_id: str) -> Wake | None:
        return next(iter(await self._select("id = ?", wake_id)), None)

    async def follow(self, wake: Wake, session_id: str) -> Wake | None:
        """Gives it to another session. None if it has changed since it was read."""
        left = wake.left | {wake.session_id: (now := time.time())}
        left.pop(session_id, None)
        moved = wake._replace(
            session_id=session_id,
            caller=json.dumps(json.loads(wake.caller) | {"left": left}),
            changed_at=now,
            # A prompt that went just before the move may lie anywhere in the new transcript.
            position=None if wake.position is None else b"",
        )
        return await self._replace(wake, moved)

    async def put(self, wake: Wake) -> Wake:
        wake = wake._replace(changed_at=time.time())
        await self._database.change(f"REPLACE INTO wakes ({_COLUMNS}) VALUES ({_MARKS})", *wake)
        return wake

    async def move(
        self,
        wake: Wake,
        status: WakeStatus,
        reason: str | None = None,
        position: bytes | None = None,
    ) -> Wake | None:
        """Gives it another status. None if it has changed since it was read."""
        moved = wake._replace(
            status=status,
            changed_at=time.time(),
            reason=reason,
            position=wake.position if position is None else position,
            caller=wake.caller if status in _UNSENT else _without_secrets(wake.caller),
        )
        return await self._replace(wake, moved)

    async def _select(self, condition: str, value: str | None) -> list[Wake]:
        sql = f"SELECT {_COLUMNS} FROM wakes WHERE {condition} ORDER BY created_at DESC"
        return [Wake(*row) for row in await self._database.query(sql, value)]

    async def _replace(self, wake: Wake, moved: Wake) -> Wake | None:
        sql = f"""UPDATE wakes SET ({_COLUMNS}) = ({_MARKS})
                  WHERE id = ? AND changed_at = ? RETURNING id"""
        return moved if await self._database.change(sql, *moved, wake.id, wake.changed_at) else None


def _without_secrets(caller: str) -> str:
    return json.dumps(json.loads(caller) | {"env": {}})
