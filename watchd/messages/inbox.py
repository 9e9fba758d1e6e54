"""Messages as results show them. No I/O."""

from watchd.api.messages import InboxEntry
from watchd.masking import mask
from watchd.messages.senders import Sender
from watchd.providers.peer_message import PeerMessage
from watchd.store.messages import StoredMessage
from watchd.util.times import format_time
from watchd.watch.truncate import cut, masked_cut

_OVERVIEW_BYTES = 500


def may_read(message: StoredMessage, reader: Sender) -> bool:
    """Until its receiver's consent has let a text through, only its sender or a person sees it."""
    is_sender = reader.is_session(message.sender_id)
    return message.delivered_at is not None or is_sender or reader.is_person


def status_of(message: StoredMessage) -> InboxEntry:
    """All but its texts."""
    entry: InboxEntry = {
        "message_id": message.id,
        "kind": message.kind,
        "status": message.status,
        "sender": message.sender_name,
        "session_id": message.receiver_id,
        "provider": message.provider,
        "created_at": format_time(message.created_at),
    }
    if message.sender_id:
        entry["from_session_id"] = message.sender_id
    if message.reason:
        entry["reason"] = message.reason
    if message.delivered_at is not None:
        entry["delivered_at"] = format_time(message.delivered_at)
    if message.cursor:
        entry["cursor"] = message.cursor
    return entry


def overview_of(message: StoredMessage, reader: Sender, *, masks: bool) -> InboxEntry:
    entry, shorten = status_of(message), masked_cut if masks else cut
    text = message.text if may_read(message, reader) else None
    if text is not None:
        entry["text"] = shorten(text, _OVERVIEW_BYTES)
    if message.answer is not None:
        entry["answer"] = shorten(message.answer, _OVERVIEW_BYTES)
    if any(each and cut(each, _OVERVIEW_BYTES) != each for each in (text, message.answer)):
        entry["truncated"] = True
    return entry


def whole_of(message: StoredMessage, *, is_exact: bool) -> InboxEntry:
    entry = status_of(message)
    entry["text"] = text = message.text if is_exact else mask(message.text)
    entry["framed"] = PeerMessage(message.id, message.sender_name, text).framed
    if message.answer is not None:
        entry["answer"] = message.answer
    return entry
