"""Messages from one session, or a person, to another session, and how far each has come."""

import time
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from watchd.errors import IdempotencyConflict, quoted
from watchd.store.database import StoreDatabase
from watchd.store.state import MESSAGE_SECONDS


class MessageKind(StrEnum):
    """How a message reaches its receiver."""

    #: It is put into the receiver's conversation, and the work that takes it is its answer.
    ASK = "ask"
    #: The receiver is waiting on the sender, and gets it from that wait. It prompts nobody.
    QUESTION = "question"
    #: It was never accepted. Its text is kept only to be withheld from its receiver.
    REFUSED = "refused"


class MessageStatus(StrEnum):
    """How far a message has come."""

    QUEUED = "queued"
    #: The receiver's agent keeps it from its model until its user approves.
    HELD = "held"
    DELIVERED = "delivered"
    ANSWERED = "answered"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN = (MessageStatus.QUEUED, MessageStatus.HELD, MessageStatus.DELIVERED)


class StoredMessage(NamedTuple):
    """A message. The fields are the table's columns."""

    id: str
    kind: str
    #: Empty for a person.
    sender_id: str
    #: How the receiver is told who sent it.
    sender_name: str
    #: The receiver's agent.
    provider: str
    receiver_id: str
    text: str
    created_at: float
    key: str | None = None
    #: How many messages led to this one, itself included.
    depth: int = 1
    #: As JSON, the ``Caller`` that sent it, which says where the receiver's files lie.
    caller: str = "{}"
    #: As JSON, what the sender was seen to be allowed, for the check at delivery.
    sender_rights: str = "{}"
    #: Waits for the answer, from before the message was sent.
    cursor: str = ""
    status: str = MessageStatus.QUEUED
    #: Why it is held or has failed, or what it is queued behind.
    reason: str | None = None
    changed_at: float = 0.0
    #: Stored before it goes out, so that a restart never sends it again.
    sent_at: float | None = None
    #: Where the receiver's transcript ended then. Once delivered, where the turn that took it
    #: starts.
    position: bytes | None = None
    delivered_at: float | None = None
    answer: str | None = None

    @property
    def is_open(self) -> bool:
        return self.status in OPEN


_COLUMNS, _MARKS = ", ".join(StoredMessage._fields), ", ".join("?" * len(StoredMessage._fields))


class MessageStore:
    """The table ``messages``. An update applies only to a row that is still as it was read."""

    def __init__(self, database: StoreDatabase) -> None:
        self._database = database
        #: Changes when another process writes a message.
        self.path = str(database.path)
        #: Each is called with every message that this process adds or changes.
        self.listeners: set[Callable[[StoredMessage], None]] = set()

    def version(self) -> object:
        """It changes when a message does. None if that cannot be told."""
        return self._database.version()

    async def add(self, message: StoredMessage) -> StoredMessage:
        """Returns the first message instead, if the id or the sender's key has been used."""
        message = message._replace(changed_at=message.created_at)
        sql = f"INSERT OR IGNORE INTO messages ({_COLUMNS}) VALUES ({_MARKS}) RETURNING id"
        while not await self._database.change(sql, *message):
            if first := await self.repeated_by(message):
                return first
        return self._announce(message)

    async def repeated_by(self, message: StoredMessage) -> StoredMessage | None:
        """The stored message that has its id, or its sender, receiver and key."""
        condition = "id = ? OR (receiver_id = ? AND sender_id = ? AND key = ?)"
        values = message.id, message.receiver_id, message.sender_id, message.key
        first = next(iter(await self._select(condition, *values)), None)
        if first and first.text != message.text:
            raise IdempotencyConflict(
                f"The key {quoted(message.key)} was already used for that session with another "
                "text. Send the same text to repeat that message, or use a new key.",
                message_id=first.id,
            )
        return first

    async def named(self, message_id: str) -> StoredMessage | None:
        return next(iter(await self._select("id = ?", message_id)), None)

    async def of_session(self, session_id: str | None) -> list[StoredMessage]:
        """Those to and from one session, or everybody's. The oldest comes first."""
        condition = "(?1 IS NULL OR ?1 IN (receiver_id, sender_id)) AND changed_at >= ?2"
        found = await self._select(condition, session_id, time.time() - MESSAGE_SECONDS)
        return [each for each in found if each.kind != MessageKind.REFUSED]

    async def undelivered(self) -> list[StoredMessage]:
        """Those whose receivers have not been given their texts, then or by another message."""
        condition = """status IN ('queued', 'held', 'failed', 'cancelled') AND delivered_at IS NULL
            AND NOT EXISTS (SELECT 1 FROM messages AS other WHERE other.delivered_at IS NOT NULL
                AND (other.receiver_id, other.text) = (messages.receiver_id, messages.text))"""
        return await self._select(condition)

    async def open(self, kind: MessageKind, receiver_id: str | None = None) -> list[StoredMessage]:
        """Those that are not over, for one receiver or for all. The oldest comes first."""
        condition = "status IN (?, ?, ?) AND kind = ? AND coalesce(?, receiver_id) = receiver_id"
        return await self._select(condition, *OPEN, kind, receiver_id)

    async def update(self, message: StoredMessage, changed: StoredMessage) -> StoredMessage | None:
        """Stores ``changed`` in its place. None if it has changed since it was read."""
        changed = changed._replace(changed_at=max(time.time(), message.changed_at + 1e-6))
        sql = f"""UPDATE messages SET ({_COLUMNS}) = ({_MARKS})
                  WHERE id = ? AND changed_at = ? RETURNING id"""
        rows = await self._database.change(sql, *changed, message.id, message.changed_at)
        return self._announce(changed) if rows else None

    async def move(
        self, message: StoredMessage, status: MessageStatus, reason: str | None = None
    ) -> StoredMessage | None:
        """Gives it another status. None if it has changed since it was read."""
        return await self.update(message, message._replace(status=status, reason=reason))

    async def _select(self, condition: str, *values: object) -> list[StoredMessage]:
        sql = f"SELECT {_COLUMNS} FROM messages WHERE {condition} ORDER BY rowid"
        return [StoredMessage(*row) for row in await self._database.query(sql, *values)]

    def _announce(self, message: StoredMessage) -> StoredMessage:
        for listener in list(self.listeners):
            listener(message)
        return message
