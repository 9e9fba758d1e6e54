"""Reading zstd data at any offset, although it can only be decompressed from its start."""

import os
import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DAMAGE = (zstd.ZstdError, EOFError)
_HEAD_BYTES = 1 << 20
_WINDOW_BYTES = 9 << 20  # Arming looks no further back, so it decompresses only once.
_STEP_BYTES = 1 << 20


class _Source:
    """The compressed bytes, through whichever descriptor the present reader has open."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.offset = 0

    def read(self, length: int, /) -> bytes:
        data = os.pread(self.descriptor, length, self.offset)
        self.offset += len(data)
        return data


class Inflated:
    """One version of a compressed file. It keeps both ends, and its last place in between."""

    def __init__(self, descriptor: int) -> None:
        self._guard = threading.Lock()
        self._source = _Source(descriptor)
        self._rewind()
        self._head = self._read_on(0, _HEAD_BYTES)
        while self._step(keep_from=self._reached):
            pass
        self.size, self._tail = self._reached, bytes(self._window)
        self._rewind()

    def read(self, descriptor: int, offset: int, length: int) -> bytes:
        if offset + length <= len(self._head):
            return self._head[offset : offset + length]
        if (start := offset - (self.size - len(self._tail))) >= 0:
            return self._tail[start : start + length]
        with self._guard:
            self._source.descriptor = descriptor
            return self._read_on(offset, length)

    def _read_on(self, offset: int, length: int) -> bytes:
        if offset < self._reached - len(self._window):
            self._rewind()
        while self._reached < offset + length and self._step(keep_from=offset):
            pass
        start = offset - (self._reached - len(self._window))
        return bytes(self._window[start : start + length])

    def _rewind(self) -> None:
        self._source.offset = 0
        self._stream = zstd.ZstdFile(self._source)  # type: ignore[call-overload]
        #: The bytes that come just before ``_reached``.
        self._window = bytearray()
        self._reached = 0

    def _step(self, keep_from: int) -> bool:
        keep = max(_WINDOW_BYTES, self._reached - keep_from)
        del self._window[:-keep]
        chunk = self._stream.read(_STEP_BYTES)
        self._window += chunk
        self._reached += len(chunk)
        return bool(chunk)
