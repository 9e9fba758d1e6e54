"""Limits on a chain of messages, so that agents cannot talk for ever unattended.

    depth = await limits.depth_of_next(store, sender, own_session, receiver)

Call it before a new message is stored, and not for a repeat of one. A person has no limit.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from anyio import to_thread

from watchd.discovery.registry import SessionRef
from watchd.errors import NotAllowed
from watchd.messages.senders import Sender
from watchd.model import Prompt
from watchd.providers.reading import read_entries
from watchd.store.messages import MessageKind, MessageStatus, MessageStore, StoredMessage
from watchd.tail.marks import Gap

#: Messages in a row, each sent by the work that took the one before.
MAX_DEPTH = 8
#: From one sender, to any receivers.
MAX_IN_A_MINUTE = 30
#: From one sender to one receiver, since a person last prompted either. A loop in one turn, or
#: one that goes through wakes, never gets deeper, and may be slow.
MAX_UNATTENDED = 100
_INSTEAD = "Nothing was sent. End your turn, and tell your user how far the work has come."


async def depth_of_next(
    store: MessageStore, sender: Sender, own: SessionRef | None, receiver: SessionRef
) -> int:
    """The depth to store with the sender's next message. Raises ``NotAllowed`` past a limit."""
    if sender.is_person:
        return 1
    asks = [x for x in await store.of_session(sender.session_id) if x.kind == MessageKind.ASK]
    # The work may have begun before the daemon has seen that in the transcript.
    taken = (x for x in asks if x.is_open and x.sent_at and x.status != MessageStatus.HELD)
    depth = 1 + max((x.depth for x in taken if sender.is_session(x.receiver_id)), default=0)
    if depth > MAX_DEPTH:
        raise NotAllowed(
            f"This would be message {depth} of a chain in which each led to the next, and the "
            f"limit is {MAX_DEPTH}. {_INSTEAD}"
        )
    sent = [x for x in asks if _is_from(x, sender)]
    if sum(x.created_at > time.time() - 60 for x in sent) >= MAX_IN_A_MINUTE:
        raise NotAllowed(
            f"This sender has sent {MAX_IN_A_MINUTE} messages within a minute, which is the limit. "
            "Nothing was sent. Put several requests in one message, or wait for a minute."
        )
    times = [x.created_at for x in sent if x.receiver_id == receiver.id]
    if len(times) >= MAX_UNATTENDED:
        sessions = [receiver, own] if own and sender.is_session(own.id) else [receiver]
        if not await to_thread.run_sync(_is_attended, sessions, times[-MAX_UNATTENDED]):
            raise NotAllowed(
                f"This sender has sent that session {MAX_UNATTENDED} messages since a person last "
                f"prompted either, which is the limit. {_INSTEAD}"
            )
    return depth


def _is_from(message: StoredMessage, sender: Sender) -> bool:
    """All unknown senders count as one."""
    if sender.session_id:
        return message.sender_id == sender.session_id
    return Sender.from_json(message.sender_rights).kind is sender.kind


def _is_attended(sessions: Sequence[SessionRef], since: float) -> bool:
    """Whether a person has prompted one of them since then. Blocks."""
    for session in sessions:
        with suppress(Gap, OSError):
            reader = session.provider.reader(session.id)
            starts = reader.seek_turn_starts(since)
            reader.seek(starts[0].position if starts else b"", with_jobs=False)
            if any(x.by_user and (x.at or 0) > since for x in read_entries(reader, Prompt)):
                return True
    return False
