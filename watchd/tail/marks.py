"""A place in a file, known by content and never by path or inode."""

from typing import Any
from zlib import crc32

import msgspec

from watchd.errors import CursorInvalid
from watchd.model import GapReason
from watchd.tail.blobs import Blob
from watchd.tail.records import JsonRecord

HEAD_BYTES = 32 << 10  # Covers a first line, which is over 20 KB in a Codex rollout.
_LEAD_BYTES = 256  # Holds an id or a time, so it tells another file from an edited one.
_OVERSIZE_SAMPLE_BYTES = 4096


class Mark(msgspec.Struct, frozen=True, array_like=True):
    """The end of the last record consumed. Cursors hold this, so fields are only ever added."""

    part: int = 0
    offset: int = 0
    last_length: int = 0
    last_crc: int = 0
    lead_crc: int = 0
    head_crc: int = 0
    #: The newest time in any record consumed, in milliseconds; 0 if it does not matter.
    newest: int = 0

    @classmethod
    def after(
        cls, record: JsonRecord[Any], blob: Blob, head: bytes, part: int, newest: int
    ) -> "Mark":
        last = record.data or blob.read(record.end - _OVERSIZE_SAMPLE_BYTES, _OVERSIZE_SAMPLE_BYTES)
        head = head[: record.end]
        return cls(part, record.end, len(last), crc32(last), _lead_crc(head), crc32(head), newest)

    @classmethod
    def unpack(cls, position: bytes) -> "Mark":
        try:
            mark = msgspec.msgpack.decode(position, type=cls) if position else cls()
        except msgspec.DecodeError:
            mark = None
        if mark is None or not 0 <= mark.last_length <= mark.offset:
            raise CursorInvalid("This cursor was not made by ccwatch. Arm a new one.")
        return mark

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self) if self.offset else b""

    def mismatch(self, blob: Blob) -> GapReason | None:
        """Why the blob is not the file that was marked; None if it is."""
        head = blob.read(0, min(self.offset, HEAD_BYTES))
        same_lead = _lead_crc(head) == self.lead_crc
        if blob.size < self.offset:
            can_tell = len(head) >= min(self.offset, _LEAD_BYTES)
            return GapReason.REPLACED if can_tell and not same_lead else GapReason.TRUNCATED
        last = blob.read(self.offset - self.last_length, self.last_length)
        same_last = crc32(last) == self.last_crc
        if same_last and crc32(head) == self.head_crc:
            return None
        return GapReason.REWRITTEN if same_lead or same_last else GapReason.REPLACED


def _lead_crc(head: bytes) -> int:
    return crc32(head[:_LEAD_BYTES]) & 0xFFFF


class Gap(Exception):
    """What a mark points at is no longer there."""

    def __init__(self, reason: GapReason, size: int = 0, *, others_remain: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        #: How long a file that is too short is now. While it grows, a copy may be under way.
        self.size = size if reason is GapReason.TRUNCATED else 0
        #: The marked file is gone, but the session has another.
        self.others_remain = others_remain
