"""Finding a message in its receiver's transcript. It all blocks."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from watchd.discovery.registry import SessionRef
from watchd.model import Event, Prompt, TurnEnd, TurnStart
from watchd.providers.reading import Reader, TurnPosition, read_entries, read_steps
from watchd.store.messages import MessageStatus, StoredMessage
from watchd.tail.marks import Gap
from watchd.util.times import parse_time


class Uptake(NamedTuple):
    """The turn that took a message."""

    turn: TurnPosition
    at: float | None


def pack(turn: TurnPosition) -> bytes:
    """For ``StoredMessage.position``."""
    return msgspec.msgpack.encode(turn)


def position_of(message: StoredMessage) -> TurnPosition:
    assert message.position is not None
    return msgspec.msgpack.decode(message.position, type=TurnPosition)


def end_of(session: SessionRef) -> TurnPosition:
    """Where a message that is sent now will lie, with the time at which the last turn began."""
    reader = session.provider.reader(session.id)
    with suppress(Gap):  # A session that has had no prompt has no transcript.
        reader.seek_end()
    started = reader.turns.started
    return TurnPosition(reader.position, started.at if started else None, None)


def find_uptake(message: StoredMessage, session: SessionRef) -> Uptake | None:
    """None unless the transcript has a prompt with the id of that message, which has been sent."""
    before, reader = position_of(message), session.provider.reader(session.id)
    with suppress(Gap):
        try:
            reader.seek(before.position)
        except Gap:  # It has been rewritten since, as by a rewind.
            reader.seek(b"")
        if prompt := _next_prompt(reader, message):
            turns = reader.seek_turn_starts(before.at or 0.0)
            begun = [x for x in turns if prompt.at is None or (x.at or 0.0) <= prompt.at]
            return Uptake(_turn_with(message, begun, reader), prompt.at) if begun else None
    return None


def _next_prompt(reader: Reader, message: StoredMessage) -> Prompt | None:
    return next((x for x in read_entries(reader, Prompt) if x.message_id == message.id), None)


def _turn_with(message: StoredMessage, begun: list[TurnPosition], reader: Reader) -> TurnPosition:
    """Of turns that have the same time, only the order of the records tells which took it."""
    # After a clock is put back, later turns also seem to have begun before it, but not as near.
    nearest = max(reversed(begun), key=lambda turn: turn.at or 0.0)
    first, *later = (x for x in begun if x.at == nearest.at)
    for turn in reversed(later):
        reader.seek(turn.position)
        if _next_prompt(reader, message):
            return turn
    return first


def find_earlier_uptake(message: StoredMessage, session: SessionRef) -> Uptake | None:
    """For one that is stored as unsent. A ``state.db`` that was restored may be wrong in that."""
    with suppress(Gap):
        for turn in session.provider.reader(session.id).seek_turn_starts(message.created_at)[:1]:
            return find_uptake(message._replace(position=pack(turn)), session)
    return None


def delivered(message: StoredMessage, uptake: Uptake) -> StoredMessage:
    return message._replace(
        status=MessageStatus.DELIVERED,
        reason=None,
        position=pack(uptake.turn),
        sent_at=message.sent_at or message.created_at,
        delivered_at=uptake.at or message.sent_at or message.created_at,
    )


def is_shared(message: StoredMessage, session: SessionRef, end: Event) -> bool:
    """Whether the work that took the message, and has that end, took anyone else's prompt."""
    reader, ended_at = session.provider.reader(session.id), parse_time(end.at)
    is_set_off = False
    with suppress(Gap):
        reader.seek(position_of(message).position)
        for step in read_steps(reader, Prompt, TurnStart, TurnEnd):
            # A turn's start may be reported after the prompt in the same record.
            for start in (x for x in step.entries if isinstance(x, TurnStart)):
                if ended_at and (start.at or 0) > ended_at:
                    return False
                is_set_off = start.trigger is not None
            for entry in step.entries:
                if isinstance(entry, TurnEnd) and entry.turn_id and entry.turn_id == end.turn_id:
                    return False
                if not isinstance(entry, Prompt) or entry.message_id == message.id:
                    continue
                if entry.by_user or not is_set_off:
                    return True
    return False
